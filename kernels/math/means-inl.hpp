// The factors of the derivatives by the time-0 means. See math-inl.hpp, and docs/methods.md for
// the symbols: nu_k = mu_k - sum omega_l mu_l, u_k = a nu_k and r_k = z - a mu_k.

/// Half the gradient by mean k: p = a omega_k (q + h r).
template <class T, class Column>
WS_INLINE void mode_gradient(const Context<T>& in, Column& col, int k) {
  using Real = typename Column::Real;
  const int d = in.plan.shape.latent;
  const Rows& r = in.plan.rows;
  const T* mean = in.table + in.plan.slots.model.means + k * d;
  const Real decay = col.get(r.decay);
  const Real w = decay * col.get(r.omega + k);
  const Real h = col.get(r.h + k);
  WS_UNROLL
  for (int a = 0; a < d; ++a) {
    const Real offset = col.get(r.z + a) - decay * Real(mean[a]);
    col.set(r.totals + SumLayout::p + k * d + a, w * mul_add(h, offset, col.get(r.q + a)));
  }
}

/// Weighted copies of x, y and g, the right factors of the block that links basis and means.
template <class T, class Column>
WS_INLINE void weigh_links(const Context<T>& in, Column& col) {
  const Shape& s = in.plan.shape;
  const Rows& r = in.plan.rows;
  const typename Column::Real weight = col.get(r.weight);
  for (int i = 0; i < s.dim; ++i) {
    col.set_operand(r.w_x + i, weight * col.get(r.x + i));
    col.set_operand(r.w_yg + i, weight * col.get(r.y + i));
  }
  for (int a = 0; a < s.latent; ++a) col.set_operand(r.w_yg + s.dim + a, col.get(r.w_g + a));
}

/// With w = a omega_k:
///   p     = w (q + h r)                  own = a w (q r' + r q' + h r r' - h I)
///   Gamma = w (I + u r')                 T   = w (JG + (JG u - Cq + h u) r' + u q' + h I)
///   rho   = a w r                        phi = w G nu + (nu' G nu / 2) rho - omega_k (q + h r)
/// A control takes beta a 1_k I from Gamma, and beta a 1_k c G from T.
template <class T, class Column>
WS_INLINE void mode_terms(const Context<T>& in, Column& col, int k) {
  using Real = typename Column::Real;
  const int d = in.plan.shape.latent;
  const int modes = in.plan.shape.modes;
  const Rows& r = in.plan.rows;
  const T* mean = in.table + in.plan.slots.model.means + k * d;
  const Real weight = col.get(r.weight);
  const Real decay = col.get(r.decay);
  const Real omega = col.get(r.omega + k);
  const Real w = decay * omega;
  const Real h = col.get(r.h + k);

  // Until the last loop, the rows of p hold r and those of rho hold nu.
  const int offset = r.totals + SumLayout::p + k * d;
  const int nu = r.rho + k * d;
  const int phi = r.phi + k * d;
  for (int a = 0; a < d; ++a) {
    col.set(offset + a, col.get(r.z + a) - decay * Real(mean[a]));
    col.set(nu + a, Real(mean[a]) - col.get(r.mean + a));
  }
  apply(transposed(in.table + in.plan.slots.gram, d, d), col, nu,
        [&](int a, Real value) WS_LAMBDA { col.set(phi + a, value); });
  const Real half_energy = Real(static_cast<T>(0.5)) * dot(col, nu, phi, d);

  const bool control = in.plan.shape.control;
  const Real fixed = control ? minus_beta(in, col, -in.settings.control_curvature) * decay *
                                   col.get(r.control.fixed + k)
                             : Real(0);
  const T* gram = in.table + in.plan.slots.gram;
  const int own = r.totals + SumLayout::p + modes * d + k * tri(d);
  for (int a = 0; a < d; ++a) {
    const int row = (k * d + a) * d;
    const Real u = decay * col.get(nu + a);
    const Real lever = mul_add(h, u, decay * dot(col, r.jg + a * d, nu, d) - col.get(r.cq + a));
    const Real r_a = col.get(offset + a);
    const Real p_a = mul_add(h, r_a, col.get(r.q + a));
    for (int b = 0; b < d; ++b) {
      const Real r_b = col.get(offset + b);
      const Real q_b = col.get(r.q + b);
      const Real one = a == b ? Real(1) : Real(0);
      const Real t = mul_add(lever, r_b, mul_add(u, q_b, col.get(r.jg + a * d + b)));
      Real gamma_entry = w * mul_add(u, r_b, one);
      Real t_entry = w * mul_add(h, one, t);
      if (control) {
        gamma_entry = gamma_entry - fixed * one;
        t_entry = t_entry - fixed * (col.get(r.c) * Real(gram[a * d + b]));
      }
      col.set_operand(r.gamma + row + b, gamma_entry);
      col.set_operand(r.t + row + b, t_entry);
      if (b <= a) col.set(own + tri(a) + b, decay * w * (mul_add(p_a, r_b, r_a * q_b) - h * one));
    }
  }

  for (int a = 0; a < d; ++a) {
    const Real r_a = col.get(offset + a);
    const Real p_a = omega * mul_add(h, r_a, col.get(r.q + a));
    const Real rho = decay * w * r_a;
    col.set(offset + a, decay * p_a);
    col.set_operand(phi + a, mul_add(w, col.get(phi + a), half_energy * rho) - p_a);
    col.set_operand(r.rho + k * d + a, rho);
    col.set_operand(r.w_rho + k * d + a, weight * rho);
  }
  col.set_operand(r.rho + modes * d + k, w);
  col.set_operand(r.w_rho + modes * d + k, weight * w);
}
