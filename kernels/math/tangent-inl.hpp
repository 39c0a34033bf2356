// The derivative of the gradient along a direction (W, M) of the basis and the time-0 means, which
// is the Hessian times that direction. A dot marks that derivative. See math-inl.hpp.
//
//   z. = W'x         s_k = u_k . z. + a M_k . r_k, less its mean under omega
//   m. = sum omega_k (s_k u_k + a M_k)         g. = m. + c z.
//   y. = W g + V g.                            q. = W'y + V'y.
//   kappa_k = omega_k (s_k h_k + (a M_k - m.) . q + u_k . q.), the derivative of omega_k h_k
//   (Jq). = sum (kappa_k u_k + a omega_k h_k M_k) + c q.

/// Fills the rows of z., omega s, m. and g.
template <class T, class Column>
WS_INLINE void tangent_score(const Context<T>& in, Column& col) {
  using Real = typename Column::Real;
  const Shape& s = in.plan.shape;
  const Slots& slots = in.plan.slots;
  const Rows& r = in.plan.rows;
  const T* means = in.table + slots.model.means;
  const T* shifts = in.table + slots.direction + s.dim * s.latent;
  const Real decay = col.get(r.decay);

  apply(transposed(in.table + slots.direction, s.dim, s.latent), col, r.x,
        [&](int a, Real value) WS_LAMBDA { col.set(r.dz + a, value); });
  const Real shift = dot(col, r.mean, r.dz, s.latent);
  apply(matrix(means, s.modes, s.latent), col, r.dz,
        [&](int k, Real overlap) WS_LAMBDA { col.set(r.omega_s + k, overlap - shift); });
  Real average = 0;
  apply(matrix(shifts, s.modes, s.latent), col, r.z, [&](int k, Real overlap) WS_LAMBDA {
    const Real own = overlap - decay * Real(in.table[slots.shift_by_mean + k]);
    const Real slope = decay * (col.get(r.omega_s + k) + own);
    col.set(r.omega_s + k, slope);
    average = mul_add(col.get(r.omega + k), slope, average);
  });
  // As in back_propagate(), `drift` is zero but for rounding.
  Real drift = 0;
  for (int k = 0; k < s.modes; ++k) {
    const Real omega_s = col.get(r.omega + k) * (col.get(r.omega_s + k) - average);
    col.set(r.omega_s + k, omega_s);
    drift = drift - omega_s;
  }
  apply(transposed(shifts, s.modes, s.latent), col, r.omega,
        [&](int a, Real sum) WS_LAMBDA { col.set(r.dm + a, sum); });
  apply(transposed(means, s.modes, s.latent), col, r.omega_s, [&](int a, Real sum) WS_LAMBDA {
    const Real dm = decay * (mul_add(drift, col.get(r.mean + a), sum) + col.get(r.dm + a));
    col.set(r.dm + a, dm);
    col.set(r.dg + a, mul_add(col.get(r.c), col.get(r.dz + a), dm));
    col.set(r.w_dg + a, col.get(r.weight) * col.get(r.dg + a));
  });
}

/// Fills the rows of y., q. and kappa, and puts (Jq). in place of Jq.
template <class T, class Column>
WS_INLINE void tangent_residual(const Context<T>& in, Column& col) {
  using Real = typename Column::Real;
  const Shape& s = in.plan.shape;
  const Slots& slots = in.plan.slots;
  const Rows& r = in.plan.rows;
  const T* means = in.table + slots.model.means;
  const T* shifts = in.table + slots.direction + s.dim * s.latent;
  const Real decay = col.get(r.decay);

  apply(matrix(in.table + slots.direction, s.dim, s.latent), col, r.g, store(col, r.dy));
  apply(matrix(in.table + slots.basis, s.dim, s.latent), col, r.dg, add_to(col, r.dy));
  apply(transposed(in.table + slots.direction, s.dim, s.latent), col, r.y, store(col, r.dq));
  apply(transposed(in.table + slots.basis, s.dim, s.latent), col, r.dy, add_to(col, r.dq));

  const Real shift = dot(col, r.mean, r.dq, s.latent);
  const Real common = dot(col, r.dm, r.q, s.latent);
  Real drift = 0;
  apply(matrix(shifts, s.modes, s.latent), col, r.q, store(col, r.kappa));
  apply(matrix(means, s.modes, s.latent), col, r.dq, [&](int k, Real overlap) WS_LAMBDA {
    const Real dh = decay * (col.get(r.kappa + k) + (overlap - shift)) - common;
    const Real kappa = mul_add(col.get(r.omega_s + k), col.get(r.h + k), col.get(r.omega + k) * dh);
    col.set(r.kappa + k, kappa);
    drift = drift - kappa;
  });
  apply(transposed(shifts, s.modes, s.latent), col, r.omega_h, store(col, r.w_jq));
  apply(transposed(means, s.modes, s.latent), col, r.kappa, [&](int a, Real sum) WS_LAMBDA {
    const Real spread = decay * (mul_add(drift, col.get(r.mean + a), sum) + col.get(r.w_jq + a));
    col.set(r.w_jq + a, col.get(r.weight) * mul_add(col.get(r.c), col.get(r.dq + a), spread));
  });
}

/// p. = a (omega_k (s q + q. + h (z. - a M_k)) + kappa r), in the rows of p.
template <class T, class Column>
WS_INLINE void tangent_mode(const Context<T>& in, Column& col, int k) {
  using Real = typename Column::Real;
  const int d = in.plan.shape.latent;
  const Rows& r = in.plan.rows;
  const T* mean = in.table + in.plan.slots.model.means + k * d;
  const T* shift = in.table + in.plan.slots.direction + (in.plan.shape.dim + k) * d;
  const Real decay = col.get(r.decay);
  for (int a = 0; a < d; ++a) {
    Real sum = col.get(r.omega_s + k) * col.get(r.q + a);
    sum = mul_add(col.get(r.omega + k), col.get(r.dq + a), sum);
    sum = mul_add(col.get(r.omega_h + k), col.get(r.dz + a) - decay * Real(shift[a]), sum);
    sum = mul_add(col.get(r.kappa + k), col.get(r.z + a) - decay * Real(mean[a]), sum);
    col.set(r.totals + SumLayout::p + k * d + a, decay * sum);
  }
}
