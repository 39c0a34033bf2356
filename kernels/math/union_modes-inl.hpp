// A union's derivatives by the natural parameters of ModeLayout. See union-inl.hpp.
//
// For one parameter of mode k, let s be the derivative of the mode's logit, e the gradient of s by
// z, and E its Hessian. With 1_i for a column of the frame:
//   mean i       s = a v_i                     e = a p_i 1_i                         E = 0
//   log-weight   s = 1                         e = 0                                 E = 0
//   E_ij + E_ji  s = a^2 (v_i v_j - d_ij p_i)  e = a^2 (p_i v_j 1_i + p_j v_i 1_j)
//                Eq is e with p q in place of v
// The derivative of g is Gamma = omega (e + s u), and half that of the loss is omega times the
// slope q . e + h s.

/// Half the gradient by the parameters of mode k.
template <class T, class Column>
WS_INLINE void union_mode_gradient(const Context<T>& in, Column& col, int k) {
  using Real = typename Column::Real;
  const Shape& s = in.plan.shape;
  const Rows& r = in.plan.rows;
  const ModeLayout at(s);
  const int out = r.totals + SumLayout::p + k * at.totals;
  const int p = r.parts.p + k * at.width;
  const int v = r.parts.v + k * at.width;
  const int q_hat = r.parts.q_hat + k * at.width;
  const Real decay = col.get(r.decay);
  const Real omega = col.get(r.omega + k);
  const Real h = col.get(r.h + k);

  if (s.parts.free_weights) col.set(out + at.weight, omega * h);
  for (int j = 0; j < at.width; ++j) {
    const Real pull = mul_add(h, col.get(v + j), col.get(q_hat + j));
    if (s.free_means) col.set(out + j, decay * omega * pull);
    for (int i = j; s.parts.free_factors && i < at.width; ++i) {
      Real slope = mul_add(pull, col.get(v + i), col.get(q_hat + i) * col.get(v + j));
      if (i == j) slope = slope - h * col.get(p + j);
      col.set(out + at.entry(i, j), decay * decay * omega * slope);
    }
  }
}

/// s, with e and Eq along the frame's columns i and j.
template <class Real>
struct ParameterTerms {
  Real s;
  int i, j;
  Real e_i, e_j, eq_i, eq_j, q_e;
};

/// The factors of parameter n of mode k:
///   Gamma, G Gamma, and T = J G Gamma + omega (slope u + Eq + h e + s (Bq - Jq))
///   omega slope and omega s, whose product links two modes
///   2 (1 - omega) slope - h s, which stands for all such terms within one mode. Summed apart, they
///   would cancel to noise under a sharp posterior.
template <class T, class Column>
WS_INLINE void parameter_factors(const Context<T>& in, Column& col, int k, int n,
                                 const ParameterTerms<typename Column::Real>& terms) {
  using Real = typename Column::Real;
  const Shape& s = in.plan.shape;
  const int d = s.latent;
  const Rows& r = in.plan.rows;
  const UnionRows& own = r.parts;
  const Mode<T> mode(in, in.plan.slots.parts, k);
  const int curved = ModeLayout(s).curved;
  const int place = k * curved + n;
  const int count = s.modes * curved;
  const int u = own.u + k * d;
  const int gamma = own.exact + 2 * k * d;
  const int g_gamma = gamma + d;
  const Real weight = col.get(r.weight);
  const Real omega = col.get(r.omega + k);
  const Real h = col.get(r.h + k);
  const Real slope = mul_add(h, terms.s, terms.q_e);
  const Real omega_s = omega * terms.s;
  col.set_operand(own.omega_p + place, omega * slope);
  col.set_operand(own.w_omega_s + place, weight * omega_s);
  col.set(own.own + place, Real(2) * (Real(1) - omega) * slope - h * terms.s);

  const auto add_columns = [&](Real along_i, Real along_j) WS_LAMBDA {
    for (int a = 0; a < mode.width; ++a) {
      const T* row = mode.frame + a * mode.width;
      const Real sum = mul_add(along_i, Real(row[terms.i]), col.get(gamma + mode.window + a));
      col.set(gamma + mode.window + a, mul_add(along_j, Real(row[terms.j]), sum));
    }
  };
  for (int a = 0; a < d; ++a) col.set(gamma + a, omega_s * col.get(u + a));
  add_columns(omega * terms.e_i, omega * terms.e_j);
  multiply(matrix(in.table + in.plan.slots.gram, d, d), col, gamma, g_gamma);
  for (int a = 0; a < d; ++a) {
    col.set_operand(own.gamma + a * count + place, col.get(gamma + a));
    col.set_operand(own.w_g_gamma + a * count + place, weight * col.get(g_gamma + a));
  }
  if (!s.parts.free_basis) return;

  // T is built in the rows that held Gamma.
  for (int a = 0; a < d; ++a)
    col.set(gamma + a, omega * slope * col.get(u + a) - omega_s * col.get(r.cq + a));
  add_scaled(col, gamma + mode.window, omega_s, own.bq + mode.rows, mode.width);
  add_columns(omega * mul_add(h, terms.e_i, terms.eq_i), omega * mul_add(h, terms.e_j, terms.eq_j));
  for (int a = 0; a < d; ++a)
    col.set_operand(own.link + a * count + place,
                    col.get(gamma + a) + dot(col, r.j + a * d, g_gamma, d));
}

/// Every factor of the Hessian by the parameters of mode k. The second derivatives of the logit are
/// sums of a^2 p_i times a slope, times omega h, or times a^2 omega h p_j.
template <class T, class Column>
WS_INLINE void union_mode_terms(const Context<T>& in, Column& col, int k) {
  using Real = typename Column::Real;
  const Rows& r = in.plan.rows;
  const ModeLayout at(in.plan.shape);
  const int p = r.parts.p + k * at.width;
  const int v = r.parts.v + k * at.width;
  const int q_hat = r.parts.q_hat + k * at.width;
  const int out = r.totals + SumLayout::p + k * at.totals;
  const Real decay = col.get(r.decay);
  const Real square = decay * decay;

  col.set(out + at.all, col.get(r.omega_h + k));
  for (int i = 0; i < at.width; ++i) {
    col.set(out + at.all + 1 + i, square * col.get(p + i) * col.get(r.omega_h + k));
    col.set(r.parts.w_p + k * at.width + i, square * col.get(p + i) * col.get(r.weight));
  }
  clear(col, out + at.bends, at.totals - at.bends);

  for (int n = 0, i = 0, j = 0; n < at.curved; ++n) {
    ParameterTerms<Real> terms{Real(1), 0, 0, Real(0), Real(0), Real(0), Real(0), Real(0)};
    if (n < at.weight) {
      terms.s = decay * col.get(v + n);
      terms.i = n;
      terms.e_i = decay * col.get(p + n);
      terms.q_e = decay * col.get(q_hat + n);
    } else if (n >= at.covariance) {
      const Real p_i = square * col.get(p + i);
      const Real p_j = square * col.get(p + j);
      const Real v_i = col.get(v + i);
      const Real v_j = col.get(v + j);
      const Real q_i = col.get(q_hat + i);
      const Real q_j = col.get(q_hat + j);
      terms = {square * v_i * v_j - (i == j ? p_i : Real(0)),
               i,
               j,
               p_i * v_j,
               p_j * v_i,
               p_i * q_j,
               p_j * q_i,
               square * mul_add(q_i, v_j, q_j * v_i)};
      if (++i == at.width) i = ++j;
    }
    parameter_factors(in, col, k, n, terms);
  }
}
