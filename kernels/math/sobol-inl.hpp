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

/// The highest power comes first.
template <class T, class Real, class... Rest>
WS_INLINE Real horner(Real x, double leading, Rest... rest) {
  Real sum = static_cast<T>(leading);
  ((sum = mul_add(sum, x, Real(static_cast<T>(rest)))), ...);
  return sum;
}

/// The normal quantile by Wichura's algorithm AS 241, whose last branch 32 bits never reach.
/// Box-Muller would mix two coordinates, and so waste much of the points' evenness.
template <class T, class Column>
WS_INLINE typename Column::Real normal_quantile(const Column& col, typename Column::Word word) {
  using Real = typename Column::Real;
  const Real below = col.uniform(word);
  const Real above = col.uniform(word ^ typename Column::Word(0xFFFFFFFFU));
  const Real q = (below - above) * Real(0.5);
  const Real inner = Real(static_cast<T>(0.180625)) - q * q;
  const Real outer = sqrt(Real(0) - log(if_negative(q, below, above))) - Real(static_cast<T>(1.6));
  const Real top = if_negative(
      inner,
      if_negative(q, Real(-1), Real(1)) *
          horner<T>(outer, 7.7454501427834140764e-4, 2.27238449892691845833e-2,
                    2.4178072517745061177e-1, 1.27045825245236838258, 3.64784832476320460504,
                    5.7694972214606914055, 4.6303378461565452959, 1.42343711074968357734),
      q * horner<T>(inner, 2.5090809287301226727e3, 3.3430575583588128105e4,
                    6.7265770927008700853e4, 4.5921953931549871457e4, 1.3731693765509461125e4,
                    1.9715909503065514427e3, 1.3314166789178437745e2, 3.387132872796366608));
  return top / if_negative(inner,
                           horner<T>(outer, 1.05075007164441684324e-9, 5.475938084995344946e-4,
                                     1.51986665636164571966e-2, 1.4810397642748007459e-1,
                                     6.8976733498510000455e-1, 1.6763848301838038494,
                                     2.05319162663775882187, 1.0),
                           horner<T>(inner, 5.226495278852854561e3, 2.8729085735721942674e4,
                                     3.930789580009271061e4, 2.1213794301586595867e4,
                                     5.3941960214247511077e3, 6.871870074920579083e2,
                                     4.2313330701600911252e1, 1.0));
}

/// Fills the same rows as draw().
template <class T, class Column>
WS_INLINE void draw_sobol(const Context<T>& in, Column& col) {
  using Real = typename Column::Real;
  const Settings<T>& set = in.settings;
  const Rows& r = in.plan.rows;
  const int count = in.plan.shape.latent + in.plan.shape.dim;
  if (count > kSobolNormals) draw(in, col);
  // Another coordinate's key is independent of this one's scramble, so the word stays uniform.
  const typename Column::Word shift(sobol_keys(in, col, 1)[0] & set.sobol_shift);
  pick_centre(in, col, sobol_word(in, col, 0) + shift);
  col.set(r.time, set.time_varies ? mul_add(col.uniform(sobol_word(in, col, 1)), Real(set.t_width),
                                            Real(set.t_low))
                                  : Real(set.t_low));
  col.set(r.weight, col.live());
  const int first = set.time_varies ? 2 : 1;
  WS_UNROLL
  for (int i = 0; i < (count < kSobolNormals ? count : kSobolNormals); ++i)
    col.set(r.normals + i, normal_quantile<T>(col, sobol_word(in, col, first + i)));
}
