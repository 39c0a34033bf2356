// From random bits to a sample x and its clean point x0. See math-inl.hpp.
//
// Word 0 of a sample's stream picks the centre and word 1 the time. Each later pair of words gives
// two normals: first the d latent ones, then the D ambient ones.

/// Box-Muller in the order of curand_normal4. Fills normals `first` and, if wanted, first + 1.
template <class T, class Column>
WS_INLINE void draw_normal_pair(const Context<T>& in, Column& col, int first,
                                typename Column::Word radial, typename Column::Word angular) {
  using Real = typename Column::Real;
  const int count = in.plan.shape.normals();
  if (first >= count) return;
  // An approximate logarithm may come out above zero near 1.
  const Real radius = sqrt(maximum(Real(-2) * log(col.uniform(radial)), Real(0)));
  Real sine;
  Real cosine;
  sin_cos(col.uniform(angular) * Real(static_cast<T>(6.283185307179586)), sine, cosine);
  col.set(in.plan.rows.normals + first, radius * sine);
  if (first + 1 < count) col.set(in.plan.rows.normals + first + 1, radius * cosine);
}

/// Also multiplies the sample's weight by the centre's ratio.
template <class T, class Column>
WS_INLINE void pick_centre(const Context<T>& in, Column& col, typename Column::Word word) {
  const int width = in.plan.shape.centre_width();
  col.fetch(in.plan.rows.centre, width, word, [&](std::uint32_t bits) WS_LAMBDA {
    const CentreTable<T>& table = in.settings.centres;
    return table.values + std::uint64_t{pick(bits, table.count, table.thresholds)} * width;
  });
  if (!in.plan.shape.control && in.settings.notes == nullptr) return;
  const Rows& r = in.plan.rows;
  const int noted = in.plan.shape.control ? NoteLayout::size : NoteLayout::modes;
  col.fetch(r.notes, noted, word, [&](std::uint32_t bits) WS_LAMBDA {
    const CentreTable<T>& table = in.settings.centres;
    return in.settings.notes +
           std::uint64_t{pick(bits, table.count, table.thresholds)} * NoteLayout::size;
  });
  col.set(r.weight, col.get(r.weight) * col.get(r.notes + NoteLayout::ratio));
}

/// Fills the weight, time, normals and centre from the random stream.
template <class T, class Column>
WS_INLINE void draw(const Context<T>& in, Column& col) {
  const Settings<T>& set = in.settings;
  const Rows& r = in.plan.rows;

  typename Column::Word words[4];
  col.random(set.seed, 0, words);
  col.set(r.weight, col.live());
  pick_centre(in, col, words[0]);
  pick_time(in, col, words[1]);
  draw_normal_pair(in, col, 0, words[2], words[3]);

  const int blocks = (in.plan.shape.normals() + 5) / 4;
  WS_UNROLL
  for (int block = 1; block < blocks; ++block) {
    col.random(set.seed, block, words);
    draw_normal_pair(in, col, 4 * block - 2, words[0], words[1]);
    draw_normal_pair(in, col, 4 * block, words[2], words[3]);
  }
}

/// Fills the same rows from the job's own records.
template <class T, class Column>
WS_INLINE void recall(const Context<T>& in, Column& col) {
  const Settings<T>& set = in.settings;
  const int weight = in.plan.rows.weight;
  const int width = in.plan.shape.draw_width();
  col.fetch(weight, width, col.position(), [&](std::uint32_t index) WS_LAMBDA {
    return set.draws + std::uint64_t{index < set.draw_count ? index : 0} * width;
  });
  col.set(weight, col.get(weight) * col.live());
}

/// Makes x, and leaves the denoising target (a / sigma^2) x0 in the rows of y.
///   forward:   x = a x0 + sigma eps,  x0 = a point, or A (centre + n)
///   subspace:  x = A (a (centre + n) + sigma xi), in which the two normals merge into one
/// A finite data set has no n. draw_latent(early, inner) may fill the `latent` rows of z instead,
/// with a latent times `early` plus noise of the deviation `inner`, and returns whether it did.
template <class T, class Column, class DrawLatent>
WS_INLINE void diffuse(const Context<T>& in, Column& col, int latent,
                       const DrawLatent& draw_latent) {
  using Real = typename Column::Real;
  const Settings<T>& set = in.settings;
  const Shape& s = in.plan.shape;
  const Rows& r = in.plan.rows;

  const Level<Real> level = weigh(in, col);
  const Real decay = level.decay;
  const Real sigma = level.sigma;
  const Real c = level.c;
  const Real ambient = set.subspace_law ? Real(0) : sigma;
  col.set(r.decay, decay);
  col.set(r.c, c);
  col.set(r.outside, ambient);

  const Real late_decay = set.subspace_law ? Real(1) : decay;
  const Real target_scale = mul_add(decay, c, decay);
  const auto add_noise = [&](int i, Real clean) WS_LAMBDA {
    col.set(r.x + i, mul_add(ambient, col.get(r.normals + latent + i), late_decay * clean));
    col.set(r.y + i, target_scale * clean);
  };
  if (s.points) {
    WS_UNROLL
    for (int i = 0; i < s.dim; ++i) add_noise(i, col.get(r.centre + i));
    return;
  }

  const Real early_decay = set.subspace_law ? decay : Real(1);
  if (!draw_latent(early_decay, sigma - ambient)) {
    const Real spread = set.finite ? sigma - ambient : Real(1);
    WS_UNROLL
    for (int a = 0; a < latent; ++a) {
      col.set(r.z + a,
              mul_add(spread, col.get(r.normals + a), early_decay * col.get(r.centre + a)));
    }
  }
  apply(matrix(in.table + in.plan.slots.data_basis, s.dim, latent), col, r.z, add_noise);
}

/// For a simple mixture.
template <class T, class Column>
WS_INLINE void diffuse(const Context<T>& in, Column& col) {
  diffuse(in, col, in.plan.shape.latent,
          [](auto /*early*/, auto /*inner*/) WS_LAMBDA { return false; });
}
