// The factors of the Hessian by the basis. Each function makes one row of a matrix, so that a GPU
// can give the rows to different threads. See math-inl.hpp.

/// Row a, up to the diagonal, of J = sum omega_k u_k u_k' + c I and of sum omega_k h_k u_k u_k'.
/// The second waits in the rows of S. The u_k are formed explicitly: E[m m'] - E[m] E[m]' would
/// cancel to noise under a sharp posterior.
template <class T, class Column>
WS_INLINE void posterior_spread(const Context<T>& in, Column& col, int a) {
  using Real = typename Column::Real;
  const int d = in.plan.shape.latent;
  const Rows& r = in.plan.rows;
  const T* means = in.table + in.plan.slots.model.means;
  const Real decay_sq = col.get(r.decay) * col.get(r.decay);
  const Real own_mean = col.get(r.mean + a);

  for_tiles<4>(a + 1, [&](auto width, int first) WS_LAMBDA {
    constexpr int kWidth = decltype(width)::value;
    Real mean[kWidth];
    Real second[kWidth];
    Real third[kWidth];
    WS_UNROLL_TILE
    for (int o = 0; o < kWidth; ++o) {
      mean[o] = col.get(r.mean + first + o);
      second[o] = third[o] = 0;
    }
    WS_UNROLL
    for (int k = 0; k < in.plan.shape.modes; ++k) {
      const T* mode = means + k * d;
      const Real own = Real(mode[a]) - own_mean;
      const Real plain = col.get(r.omega + k) * own;
      const Real tilted = col.get(r.omega_h + k) * own;
      WS_UNROLL_TILE
      for (int o = 0; o < kWidth; ++o) {
        const Real other = Real((mode + first)[o]) - mean[o];
        second[o] = mul_add(plain, other, second[o]);
        third[o] = mul_add(tilted, other, third[o]);
      }
    }
    WS_UNROLL_TILE
    for (int o = 0; o < kWidth; ++o) {
      const int b = first + o;
      const Real entry = decay_sq * second[o];
      col.set(r.j + a * d + b, entry);
      col.set(r.j + b * d + a, entry);
      col.set(r.w_s + tri(a) + b, decay_sq * third[o]);
    }
  });
  col.set(r.j + a * d + a, col.get(r.j + a * d + a) + col.get(r.c));
}

/// Row a of JG, and of the right factors J and S = JGJ + sum omega_k h_k u_k u_k'. Needs all of J.
/// A control takes beta c I from J and beta c^2 G from S.
template <class T, class Column>
WS_INLINE void curvature(const Context<T>& in, Column& col, int a) {
  using Real = typename Column::Real;
  const int d = in.plan.shape.latent;
  const Rows& r = in.plan.rows;
  const Real weight = col.get(r.weight);
  const bool subtracts = in.plan.shape.control && in.plan.shape.simple();

  apply(transposed(in.table + in.plan.slots.gram, d, d), col, r.j + a * d,
        [&](int b, Real value) WS_LAMBDA { col.set(r.jg + a * d + b, value); });

  for_tiles<8>(a + 1, [&](auto width, int first) WS_LAMBDA {
    constexpr int kWidth = decltype(width)::value;
    Real sum[kWidth];
    WS_UNROLL_TILE
    for (int o = 0; o < kWidth; ++o) sum[o] = col.get(r.w_s + tri(a) + first + o);
    WS_UNROLL
    for (int e = 0; e < d; ++e) {
      const Real jg = col.get(r.jg + a * d + e);
      WS_UNROLL_TILE
      for (int o = 0; o < kWidth; ++o) {
        sum[o] = mul_add(jg, col.get(r.j + e * d + first + o), sum[o]);
      }
    }
    if (subtracts) {
      const Real fixed =
          minus_beta(in, col, in.settings.control_curvature) * col.get(r.c) * col.get(r.c);
      const T* gram = in.table + in.plan.slots.gram + a * d + first;
      WS_UNROLL_TILE
      for (int o = 0; o < kWidth; ++o) sum[o] = mul_add(fixed, Real(gram[o]), sum[o]);
    }
    WS_UNROLL_TILE
    for (int o = 0; o < kWidth; ++o) {
      col.set_operand(r.w_s + tri(a) + first + o, weight * sum[o]);
      col.set_operand(r.w_j + tri(a) + first + o, weight * col.get(r.j + a * d + first + o));
    }
  });
  if (!subtracts) return;
  const Real rest = mul_add(minus_beta(in, col, in.settings.control_curvature), col.get(r.c),
                            col.get(r.j + a * d + a));
  col.set_operand(r.w_j + tri(a) + a, weight * rest);
}

/// The first row of xx_s in a window that starts at coordinate `first`.
constexpr int xx_window(int first) { return first == 0 ? 0 : SumLayout::xx_row(first); }

/// The left factors of coordinate i, in a window that starts at coordinate `first`.
/// cuda/factors.cuh lists the same ones.
template <class T, class Column>
WS_INLINE void expand(const Context<T>& in, Column& col, int first, int i) {
  using Real = typename Column::Real;
  const int d = in.plan.shape.latent;
  const Rows& r = in.plan.rows;
  const int xx = r.xx + SumLayout::xx_row(i) - xx_window(first);
  const int yx = r.yx + SumLayout::yx_row(i, d) - SumLayout::yx_row(first, d);
  const Real x = col.get(r.x + i);
  const Real y = col.get(r.y + i);

  if (i == 0) col.set_operand(r.xx, col.get(r.outside) * col.get(r.outside));
  WS_UNROLL
  for (int j = 0; j <= i; ++j) {
    const Real other = col.get(r.x + j);
    col.set_operand(xx + j, x * other);
    col.set_operand(yx + j, mul_add(y, other, x * col.get(r.y + j)));
  }
  WS_UNROLL
  for (int a = 0; a < d; ++a) col.set_operand(yx + i + 1 + a, x * col.get(r.g + a));
}
