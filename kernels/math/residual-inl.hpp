// The score model, its residual y, and the terms of the loss and gradient. See math-inl.hpp.

/// Turns logits into posterior weights, in place. Every density can underflow; the shift by the
/// greatest logit keeps one term at 1.
template <class Column>
WS_INLINE void normalize_logits(Column& col, int row, int count, typename Column::Real peak) {
  using Real = typename Column::Real;
  Real total = 0;
  WS_UNROLL
  for (int k = 0; k < count; ++k) {
    const Real density = exp(col.get(row + k) - peak);
    col.set(row + k, density);
    total = total + density;
  }
  const Real scale = Real(1) / total;
  WS_UNROLL
  for (int k = 0; k < count; ++k) col.set(row + k, col.get(row + k) * scale);
}

/// For the basis B and the mixture given, with m_k = a mu_k:
///   z = B'x,  omega = softmax(ln pi_k + m_k . z - |m_k|^2 / 2),  g = sum omega_k m_k + c z.
template <class T, class Column>
WS_INLINE void latent_score(const Context<T>& in, Column& col, int basis,
                            const MixtureSlots& mixture) {
  using Real = typename Column::Real;
  const Shape& s = in.plan.shape;
  const Rows& r = in.plan.rows;
  const T* means = in.table + mixture.means;
  const Real decay = col.get(r.decay);
  const Real c = col.get(r.c);

  apply(transposed(in.table + basis, s.dim, s.latent), col, r.x, [&](int a, Real z) WS_LAMBDA {
    const Real centre = decay * Real(in.table[mixture.centre + a]);
    col.set(r.z + a, z - centre);
    col.set(r.g + a, mul_add(c, z, centre));
  });

  Real peak = static_cast<T>(-3e38);
  apply(matrix(means, mixture.modes, s.latent), col, r.z, [&](int k, Real overlap) WS_LAMBDA {
    const Real gain = mul_add(Real(-in.table[mixture.half_norm + k]), decay, overlap);
    const Real logit = mul_add(decay, gain, Real(in.table[mixture.log_weight + k]));
    col.set(r.omega + k, logit);
    peak = maximum(peak, logit);
  });
  normalize_logits(col, r.omega, mixture.modes, peak);

  apply(transposed(means, mixture.modes, s.latent), col, r.omega, [&](int a, Real mean) WS_LAMBDA {
    col.set(r.mean + a, mean);
    col.set(r.g + a, mul_add(decay, mean, col.get(r.g + a)));
  });
}

/// y = V g - b, and the loss |y|^2, where the rows of y hold b. The two terms are formed apart, so
/// that y is exactly zero when the model is the data's.
template <class T, class Column>
WS_INLINE void subtract_target(const Context<T>& in, Column& col) {
  using Real = typename Column::Real;
  const Shape& s = in.plan.shape;
  const Rows& r = in.plan.rows;
  const Real keep = in.settings.drop_residual ? Real(0) : Real(1);
  Real loss = 0;
  apply(matrix(in.table + in.plan.slots.basis, s.dim, s.latent), col, r.g,
        [&](int i, Real vg) WS_LAMBDA {
          const Real y = vg - col.get(r.y + i);
          loss = mul_add(y, y, loss);
          col.set(r.y + i, keep * y);
        });
  col.set(r.totals + SumLayout::loss, loss);
}

template <class T, class Column>
WS_INLINE void residual(const Context<T>& in, Column& col) {
  using Real = typename Column::Real;
  const Shape& s = in.plan.shape;
  const Slots& slots = in.plan.slots;
  const Rows& r = in.plan.rows;

  if (!in.settings.denoising) {
    latent_score(in, col, slots.data_basis, slots.teacher);
    apply(matrix(in.table + slots.data_basis, s.dim, s.latent), col, r.g,
          [&](int i, Real target) WS_LAMBDA { col.set(r.y + i, target); });
    if (s.control) {  // the model's posterior takes the same rows
      WS_UNROLL
      for (int a = 0; a < s.latent; ++a) col.set(r.control.teacher_gap + a, col.get(r.mean + a));
    }
  }
  latent_score(in, col, slots.basis, slots.model);
  subtract_target(in, col);
}

/// q = V'y,  h_k = u_k . q,  Cq = sum omega_k h_k u_k, and the gradient's right factors g and Jq.
template <class T, class Column>
WS_INLINE void back_propagate(const Context<T>& in, Column& col) {
  using Real = typename Column::Real;
  const Shape& s = in.plan.shape;
  const Rows& r = in.plan.rows;
  const T* means = in.table + in.plan.slots.model.means;
  const Real decay = col.get(r.decay);

  apply(transposed(in.table + in.plan.slots.basis, s.dim, s.latent), col, r.y,
        [&](int a, Real q) WS_LAMBDA { col.set(r.q + a, q); });

  // `drift` would be zero in exact arithmetic. Taking it out cancels the rounding of `shift`.
  const Real shift = dot(col, r.mean, r.q, s.latent);
  Real drift = 0;
  apply(matrix(means, s.modes, s.latent), col, r.q, [&](int k, Real overlap) WS_LAMBDA {
    const Real h = decay * (overlap - shift);
    const Real omega_h = col.get(r.omega + k) * h;
    col.set(r.h + k, h);
    col.set(r.omega_h + k, omega_h);
    drift = drift - omega_h;
  });

  const Real weight = col.get(r.weight);
  const Real c = col.get(r.c);
  apply(transposed(means, s.modes, s.latent), col, r.omega_h, [&](int a, Real sum) WS_LAMBDA {
    const Real cq = decay * mul_add(drift, col.get(r.mean + a), sum);
    col.set(r.cq + a, cq);
    col.set(r.w_jq + a, weight * mul_add(c, col.get(r.q + a), cq));
    col.set(r.w_g + a, weight * col.get(r.g + a));
  });
}
