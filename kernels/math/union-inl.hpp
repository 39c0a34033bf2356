// The potential F of a union of subspaces, with its first three derivatives. See math-inl.hpp.
//
// Each mode works along the eigenvectors of its covariance, whose eigenvalues are lambda. There:
//   p = 1 / (a^2 lambda + sigma^2)     b = 1 / sigma^2 - p     v = p (z - a mu)
//   logit = ln pi + |z|^2 / (2 sigma^2) - (z - a mu) . v / 2 - sum ln(1 + c lambda) / 2
//   g_k = b z + a p mu, the logit's gradient        B_k = diag(b), its Hessian
// With omega = softmax(logit), g = sum omega_k g_k, u_k = g_k - g and h_k = u_k . q:
//   J = sum omega_k (B_k + u_k u_k')                Jq = sum omega_k (B_k q + h_k u_k)
//   F'''[q] = sum (t_k u_k' + u_k t_k' + omega_k h_k B_k),  t_k = omega_k (B_k q + h_k u_k / 2)

/// One mode's constants.
template <class T>
struct Mode {
  WS_INLINE Mode(const Context<T>& in, const UnionSlots& slots, int k)
      : values(in.table + slots.first + k * slots.stride),
        inside(values + UnionSlots::inside),
        variances(values + slots.variances),
        mean(values + slots.mean),
        frame(values + slots.frame),
        width(slots.width),
        window(static_cast<int>(values[UnionSlots::window])),
        rows(k * slots.width) {}

  /// From the latent's coordinates to the frame's, and back.
  [[nodiscard]] WS_INLINE Linear<T> into_frame() const { return transposed(frame, width, width); }
  [[nodiscard]] WS_INLINE Linear<T> out_of_frame() const { return matrix(frame, width, width); }

  const T *values, *inside, *variances, *mean, *frame;
  int width;
  int window;  // its first latent coordinate
  int rows;    // where it starts in the rows that have a window for each mode
};

template <class Column>
WS_INLINE void clear(Column& col, int row, int count) {
  for (int i = 0; i < count; ++i) col.set(row + i, typename Column::Real(0));
}

/// Adds `factor` times `count` rows from `from` on to as many from `to` on.
template <class Column>
WS_INLINE void add_scaled(Column& col, int to, typename Column::Real factor, int from, int count) {
  for (int i = 0; i < count; ++i)
    col.set(to + i, mul_add(factor, col.get(from + i), col.get(to + i)));
}

/// diffuse() for a union. Lanes draw different modes, so each passes through them all. The normals
/// are multiplied by the covariance's symmetric root, which no choice of eigenvectors changes.
template <class T, class Column>
WS_INLINE void diffuse_union(const Context<T>& in, Column& col) {
  using Real = typename Column::Real;
  const DataShape& data = in.plan.shape.data;
  const Rows& r = in.plan.rows;
  diffuse(in, col, data.latent, [&](Real early, Real inner) WS_LAMBDA {
    if (!data.by_mode) return false;
    clear(col, r.z, data.latent);
    for (int k = 0; k < data.modes; ++k) {
      const Mode<T> mode(in, in.plan.slots.data, k);
      const Real apart = col.get(r.centre) - Real(static_cast<T>(k));
      const Real chosen = if_negative(mul_add(apart, apart, Real(-0.25)), Real(1), Real(0));
      multiply(mode.into_frame(), col, r.normals + mode.window, r.parts.work);
      for (int i = 0; i < mode.width; ++i) {
        const Real variance = mul_add(early * early, Real(mode.variances[i]), inner * inner);
        const Real z =
            mul_add(sqrt(variance), col.get(r.parts.work + i), early * Real(mode.mean[i]));
        col.set(r.parts.work + i, chosen * z);
      }
      multiply(mode.out_of_frame(), col, r.parts.work, r.z + mode.window, true);
    }
    return true;
  });
}

/// Fills the rows of z, p, b, v, g_k, omega and g for the basis and the modes given. In the
/// control's pass, all the posterior's weight goes to the mode in the row `fixed`.
template <class T, class Column>
WS_SHARED void union_potential(const Context<T>& in, Column col, int basis, int latent,
                               const UnionSlots& slots, int fixed) {
  using Real = typename Column::Real;
  const Rows& r = in.plan.rows;
  const UnionRows& own = r.parts;
  const Real decay = col.get(r.decay);
  const Real c = col.get(r.c);
  const Real sharpness = c + Real(1);  // 1 / sigma^2
  multiply(transposed(in.table + basis, in.plan.shape.dim, latent), col, r.x, r.z);

  // |z|^2 / sigma^2 is large. Less its greatest value, it drops out within the nearest subspace.
  Real longest = 0;
  for (int k = 0; k < slots.modes; ++k) {
    const Mode<T> mode(in, slots, k);
    Real square = 0;
    for (int a = 0; a < mode.width; ++a) {
      const Real z = Real(mode.inside[a]) * col.get(r.z + mode.window + a);
      square = mul_add(z, z, square);
    }
    col.set(r.omega + k, square);
    longest = maximum(longest, square);
  }

  Real peak = static_cast<T>(-3e38);
  for (int k = 0; k < slots.modes; ++k) {
    const Mode<T> mode(in, slots, k);
    multiply(mode.into_frame(), col, r.z + mode.window, own.work);
    Real cost = sharpness * (longest - col.get(r.omega + k));
    for (int i = 0; i < mode.width; ++i) {
      const Real signal = c * Real(mode.variances[i]);
      const Real p = sharpness / (signal + Real(1));
      const Real z = col.get(own.work + i);
      const Real mean = decay * Real(mode.mean[i]);
      const Real v = p * (z - mean);
      cost = cost + mul_add(v, z - mean, log(signal + Real(1)));
      col.set(own.p + mode.rows + i, p);
      col.set(own.b + mode.rows + i, signal * p);
      col.set(own.v + mode.rows + i, v);
      col.set(own.work + i, p * mul_add(signal, z, mean));
    }
    multiply(mode.out_of_frame(), col, own.work, own.own_g + mode.rows);
    Real logit = mul_add(Real(-0.5), cost, Real(mode.values[UnionSlots::log_weight]));
    if (in.plan.shape.control) {
      const Real apart = col.get(fixed) - Real(static_cast<T>(k));
      logit = mul_add(col.get(own.held) * apart * apart, Real(static_cast<T>(-1e30)), logit);
    }
    col.set(r.omega + k, logit);
    peak = maximum(peak, logit);
  }
  normalize_logits(col, r.omega, slots.modes, peak);

  clear(col, r.g, latent);
  for (int k = 0; k < slots.modes; ++k) {
    const Mode<T> mode(in, slots, k);
    add_scaled(col, r.g + mode.window, col.get(r.omega + k), own.own_g + mode.rows, mode.width);
  }
}

/// Makes x, and leaves the target b in the rows of y.
template <class T, class Column>
WS_SHARED void union_sample(const Context<T>& in, Column col) {
  const Shape& s = in.plan.shape;
  const Slots& slots = in.plan.slots;
  diffuse_union(in, col);
  if (in.settings.denoising) return;
  union_potential(in, col, slots.data_basis, s.data.latent, slots.data,
                  in.plan.rows.notes + NoteLayout::modes + 1);
  multiply(matrix(in.table + slots.data_basis, s.dim, s.data.latent), col, in.plan.rows.g,
           in.plan.rows.y);
}

/// Fills the rows of q, u, h, p q, B q and t, and the gradient's right factors. Jq is also kept
/// without the weight, in the rows of Cq.
template <class T, class Column>
WS_INLINE void union_back_propagate(const Context<T>& in, Column& col) {
  using Real = typename Column::Real;
  const Shape& s = in.plan.shape;
  const int d = s.latent;
  const Rows& r = in.plan.rows;
  const UnionRows& own = r.parts;
  multiply(transposed(in.table + in.plan.slots.basis, s.dim, d), col, r.y, r.q);

  clear(col, r.cq, d);
  for (int k = 0; k < s.modes; ++k) {
    const Mode<T> mode(in, in.plan.slots.parts, k);
    const int u = own.u + k * d;
    for (int a = 0; a < d; ++a) col.set(u + a, Real(0) - col.get(r.g + a));
    add_scaled(col, u + mode.window, Real(1), own.own_g + mode.rows, mode.width);
    const Real omega = col.get(r.omega + k);
    const Real h = dot(col, u, r.q, d);
    col.set(r.h + k, h);
    col.set(r.omega_h + k, omega * h);

    multiply(mode.into_frame(), col, r.q + mode.window, own.work);
    for (int i = 0; i < mode.width; ++i) {
      const Real q = col.get(own.work + i);
      col.set(own.q_hat + mode.rows + i, col.get(own.p + mode.rows + i) * q);
      col.set(own.work + i, col.get(own.b + mode.rows + i) * q);
    }
    multiply(mode.out_of_frame(), col, own.work, own.bq + mode.rows);
    add_scaled(col, r.cq, omega * h, u, d);
    add_scaled(col, r.cq + mode.window, omega, own.bq + mode.rows, mode.width);
    if (!s.hessian) continue;
    for (int a = 0; a < d; ++a) col.set(own.t + k * d + a, Real(0.5) * omega * h * col.get(u + a));
    add_scaled(col, own.t + k * d + mode.window, omega, own.bq + mode.rows, mode.width);
  }
  for (int a = 0; a < d; ++a) {
    col.set(r.w_jq + a, col.get(r.weight) * col.get(r.cq + a));
    col.set(r.w_g + a, col.get(r.weight) * col.get(r.g + a));
  }
}

/// As posterior_spread(): row a, up to the diagonal, of J and of F'''[q].
template <class T, class Column>
WS_INLINE void union_spread(const Context<T>& in, Column& col, int a) {
  using Real = typename Column::Real;
  const int d = in.plan.shape.latent;
  const Rows& r = in.plan.rows;
  const UnionRows& own = r.parts;
  const int second = r.j + a * d;
  const int third = r.w_s + tri(a);
  clear(col, second, a + 1);
  clear(col, third, a + 1);
  for (int k = 0; k < in.plan.shape.modes; ++k) {
    const Real omega = col.get(r.omega + k);
    const Real u_a = col.get(own.u + k * d + a);
    const Real t_a = col.get(own.t + k * d + a);
    for (int b = 0; b <= a; ++b) {
      const Real u_b = col.get(own.u + k * d + b);
      col.set(second + b, mul_add(omega * u_a, u_b, col.get(second + b)));
      col.set(third + b,
              mul_add(t_a, u_b, mul_add(u_a, col.get(own.t + k * d + b), col.get(third + b))));
    }

    const Mode<T> mode(in, in.plan.slots.parts, k);
    if (a < mode.window || a >= mode.window + mode.width) continue;
    const T* left = mode.frame + (a - mode.window) * mode.width;
    for (int b = mode.window; b <= a; ++b) {
      const T* right = mode.frame + (b - mode.window) * mode.width;
      Real entry = 0;
      for (int i = 0; i < mode.width; ++i)
        entry = mul_add(Real(left[i] * right[i]), col.get(own.b + mode.rows + i), entry);
      col.set(second + b, mul_add(omega, entry, col.get(second + b)));
      col.set(third + b, mul_add(col.get(r.omega_h + k), entry, col.get(third + b)));
    }
  }
  for (int b = 0; b < a; ++b) col.set(r.j + b * d + a, col.get(second + b));
}
