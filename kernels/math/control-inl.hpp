// The control variate: the same sample with each posterior fixed on one mode, 1_k. Then J = c I,
// and
//   g0 = a mu_k + c z      y0 = V g0 - b0      q0 = V'y0.
// Each is found from its gap to the sample's own value, so the two agree exactly where the
// posteriors are sharp. The host adds the control's exact mean back. See math-inl.hpp.

/// Writes 1_k, and calls sink(a, entry a of the posterior's mean at time t less the fixed one's).
template <class T, class Column, class Sink>
WS_INLINE void posterior_gap(const Context<T>& in, Column& col, const MixtureSlots& mixture,
                             int mode_row, int mean_row, const Sink& sink) {
  using Real = typename Column::Real;
  const Rows& r = in.plan.rows;
  const Real mode = col.get(mode_row);
  WS_UNROLL
  for (int k = 0; k < mixture.modes; ++k) {
    const Real apart = mode - Real(static_cast<T>(k));
    col.set(r.control.fixed + k, maximum(Real(1) - apart * apart, Real(0)));
  }
  const Real decay = col.get(r.decay);
  apply(transposed(in.table + mixture.means, mixture.modes, in.plan.shape.latent), col,
        r.control.fixed,
        [&](int a, Real fixed) WS_LAMBDA { sink(a, decay * (col.get(mean_row + a) - fixed)); });
}

/// Fills y0, g0 and the unweighted gaps, and takes the control from the loss.
template <class T, class Column>
WS_INLINE void fixed_residual(const Context<T>& in, Column& col) {
  using Real = typename Column::Real;
  const Shape& s = in.plan.shape;
  const Slots& slots = in.plan.slots;
  const Rows& r = in.plan.rows;
  const ControlRows& fixed = r.control;
  const bool teacher = !in.settings.denoising;

  if (teacher) {
    posterior_gap(in, col, slots.teacher, r.notes + NoteLayout::modes + 1, fixed.teacher_gap,
                  [&](int a, Real gap) WS_LAMBDA { col.set(fixed.teacher_gap + a, gap); });
    apply(matrix(in.table + slots.data_basis, s.dim, s.latent), col, fixed.teacher_gap,
          [&](int i, Real gap) WS_LAMBDA { col.set(fixed.w_gaps + i, gap); });
  }
  posterior_gap(in, col, slots.model, r.notes + NoteLayout::modes, r.mean,
                [&](int a, Real gap) WS_LAMBDA {
                  col.set(fixed.w_gaps + s.dim + a, gap);
                  col.set(fixed.g + a, col.get(r.g + a) - gap);
                });
  const Real keep = in.settings.drop_residual ? Real(0) : Real(1);
  Real loss = 0;
  apply(matrix(in.table + slots.basis, s.dim, s.latent), col, fixed.w_gaps + s.dim,
        [&](int i, Real own) WS_LAMBDA {
          const Real gap = keep * (teacher ? own - col.get(fixed.w_gaps + i) : own);
          const Real y = col.get(r.y + i) - gap;
          col.set(fixed.w_gaps + i, gap);
          col.set(fixed.y + i, y);
          loss = mul_add(y, y, loss);
        });
  const int total = r.totals + SumLayout::loss;
  col.set(total, mul_add(minus_beta(in, col, in.settings.control_loss), loss, col.get(total)));
}

/// The derivatives of g0, y0 and q0 along the direction. The last goes in the rows of q0.
template <class T, class Column>
WS_INLINE void fixed_tangent(const Context<T>& in, Column& col) {
  using Real = typename Column::Real;
  const Shape& s = in.plan.shape;
  const Rows& r = in.plan.rows;
  const ControlRows& fixed = r.control;
  const T* basis = in.table + in.plan.slots.basis;
  const T* direction = in.table + in.plan.slots.direction;

  apply(transposed(direction + s.dim * s.latent, s.modes, s.latent), col, fixed.fixed,
        [&](int a, Real shift) WS_LAMBDA {
          col.set(fixed.dg + a, mul_add(col.get(r.c), col.get(r.dz + a), col.get(r.decay) * shift));
        });
  apply(matrix(direction, s.dim, s.latent), col, fixed.g, store(col, fixed.dy));
  apply(matrix(basis, s.dim, s.latent), col, fixed.dg, add_to(col, fixed.dy));
  apply(transposed(direction, s.dim, s.latent), col, fixed.y, store(col, fixed.q));
  apply(transposed(basis, s.dim, s.latent), col, fixed.dy, add_to(col, fixed.q));
}

/// The coefficient in the gradient's sums, which hold curvature in a tangent job.
template <class T>
WS_INLINE T gradient_coefficient(const Context<T>& in) {
  return in.plan.shape.tangent ? in.settings.control_curvature : in.settings.control_gradient;
}

/// Takes the control from Jq, and fills the factors of its own products.
template <class T, class Column>
WS_INLINE void fixed_factors(const Context<T>& in, Column& col) {
  using Real = typename Column::Real;
  const Shape& s = in.plan.shape;
  const Rows& r = in.plan.rows;
  const ControlRows& fixed = r.control;
  if (s.tangent) {
    fixed_tangent(in, col);
  } else {
    apply(transposed(in.table + in.plan.slots.basis, s.dim, s.latent), col, fixed.y,
          [&](int a, Real q) WS_LAMBDA { col.set(fixed.q + a, q); });
  }

  const Real c = col.get(r.c);
  const Real first = minus_beta(in, col, gradient_coefficient(in)) * col.get(r.weight);
  const Real second = minus_beta(in, col, -in.settings.control_curvature) * col.get(r.weight);
  WS_UNROLL
  for (int a = 0; a < s.latent; ++a) {
    col.set(r.w_jq + a, mul_add(first, c * col.get(fixed.q + a), col.get(r.w_jq + a)));
    col.set(fixed.w_g + a, first * col.get((s.tangent ? fixed.dg : fixed.g) + a));
    col.set(fixed.w_gg + a, (Real(0) - second) * col.get(fixed.g + a));
  }
  if (!s.hessian) return;
  WS_UNROLL
  for (int i = 0; i < s.dim + s.latent; ++i)
    col.set(fixed.w_gaps + i, second * col.get(fixed.w_gaps + i));
  WS_UNROLL
  for (int i = 0; i < s.dim; ++i) col.set(fixed.levers + i, c * col.get(r.x + i));
  for (int k = 0; s.free_means && k < s.modes; ++k)
    col.set(fixed.levers + s.dim + k, col.get(r.decay) * col.get(fixed.fixed + k));
}

/// Takes beta a 1_k q0 from p, and beta a^2 1_k G from the terms with delta_kl.
template <class T, class Column>
WS_INLINE void fixed_mode(const Context<T>& in, Column& col, int k) {
  using Real = typename Column::Real;
  const Shape& s = in.plan.shape;
  const Rows& r = in.plan.rows;
  const Real share = col.get(r.decay) * col.get(r.control.fixed + k);
  const Real first = minus_beta(in, col, gradient_coefficient(in)) * share;
  const int p = r.totals + SumLayout::p + k * s.latent;
  WS_UNROLL
  for (int a = 0; a < s.latent; ++a)
    col.set(p + a, mul_add(first, col.get(r.control.q + a), col.get(p + a)));
  if (!s.hessian) return;

  const Real second = minus_beta(in, col, in.settings.control_curvature) * col.get(r.decay) * share;
  const T* gram = in.table + in.plan.slots.gram;
  int own = r.totals + SumLayout::p + s.modes * s.latent + k * tri(s.latent);
  WS_UNROLL
  for (int a = 0; a < s.latent; ++a) {
    for (int b = 0; b <= a; ++b, ++own)
      col.set(own, mul_add(second, Real(gram[a * s.latent + b]), col.get(own)));
  }
}
