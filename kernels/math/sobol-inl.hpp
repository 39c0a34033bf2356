// Samples from scrambled Sobol points. See math-inl.hpp.
//
// The high word of a sample's index is its batch, and the low word its place in that batch's
// sequence. Coordinate 0 picks the centre, so the modes are stratified. The time follows if it
// varies, and then the normals. Coordinates past the table come from the sample's Philox stream.

/// A nested scramble, in which each digit is flipped by a function of the digits before it. It
/// takes them in reverse order, so that carries do that work (Laine and Karras's idea, with
/// Vegdahl's constants). Adding a random key makes every point uniform.
template <class Word>
WS_INLINE Word scramble(Word reversed, std::uint32_t key, std::uint32_t odd_key) {
  Word x = reversed ^ reversed * Word(0x3D20ADEAU);
  x = (x + Word(key)) * Word(odd_key);
  x = x ^ x * Word(0x05526C56U);
  return reverse_bits(x ^ x * Word(0x53A22864U));
}

template <class T, class Column>
WS_INLINE const std::uint32_t* sobol_keys(const Context<T>& in, const Column& col, int coordinate) {
  return in.settings.sobol + coordinate * SobolLayout::size + SobolLayout::keys +
         2 * (col.sequence() % kSobolSequences);
}

template <class T, class Column>
WS_INLINE typename Column::Word sobol_word(const Context<T>& in, const Column& col,
                                           int coordinate) {
  const std::uint32_t* table = in.settings.sobol + coordinate * SobolLayout::size;
  const std::uint32_t* keys = sobol_keys(in, col, coordinate);
  return scramble(col.sobol_point(table), keys[0], keys[1]);
}

/// Fills the same rows as draw().
template <class T, class Column>
WS_INLINE void draw_sobol(const Context<T>& in, Column& col) {
  const Settings<T>& set = in.settings;
  const Rows& r = in.plan.rows;
  const int count = in.plan.shape.normals();
  if (count > kSobolNormals) draw(in, col);
  // Another coordinate's key is independent of this one's scramble, so the word stays uniform.
  const typename Column::Word shift(sobol_keys(in, col, 1)[0] & set.sobol_shift);
  col.set(r.weight, col.live());
  pick_centre(in, col, sobol_word(in, col, 0) + shift);
  pick_time(in, col, set.time_varies ? sobol_word(in, col, 1) : shift);
  const int first = set.time_varies ? 2 : 1;
  WS_UNROLL
  for (int i = 0; i < (count < kSobolNormals ? count : kSobolNormals); ++i) {
    // Box-Muller would mix two coordinates, and so waste much of the points' evenness.
    const typename Column::Word word = sobol_word(in, col, first + i);
    col.set(r.normals + i,
            normal_quantile<T>(col.uniform(word),
                               col.uniform(word ^ typename Column::Word(0xFFFFFFFFU))));
  }
}
