// The staged plan: the order of formulas and products for a chunk of samples. See math-inl.hpp.
//
// An executor runs launch(stage, n) as stage(context, column, item) for every sample and every
// item below n, in any order, and add(product) and multiply(layer) as plan.hpp describes. Its
// add_basis_moments() has the effect of launch_curvature() and then add_through_window().

template <class Executor>
void launch_curvature(const Plan& plan, Executor& executor) {
  if (plan.shape.simple()) {
    executor.launch(SpreadStage{}, plan.shape.latent);
  } else {
    executor.launch(UnionSpreadStage{}, plan.shape.latent);
  }
  executor.launch(CurvatureStage{}, plan.shape.latent);
}

/// Adds xx_s and yx_j. Their left factors grow as D^2, so they pass through a window of rows.
template <class Executor>
void add_through_window(const Plan& plan, Executor& executor) {
  const SumLayout sums(plan.shape);
  const int dim = plan.shape.dim;
  const int d = plan.shape.latent;
  const Rows& r = plan.rows;
  const std::int64_t width = tri(d);
  for (int first = 0, last = 0; first < dim; first = last) {
    const int xx = xx_window(first);
    const int yx = SumLayout::yx_row(first, d);
    while (last < dim && SumLayout::yx_row(last + 1, d) - yx <= r.block_rows) ++last;
    executor.launch(ExpandStage{first}, last - first);
    executor.add({r.xx, SumLayout::xx_row(last) - xx, r.w_s, tri(d), sums.xx_s + xx * width, true});
    executor.add(
        {r.yx, SumLayout::yx_row(last, d) - yx, r.w_j, tri(d), sums.yx_j + yx * width, true});
  }
}

/// Adds the control's own products, and takes it from the factors that are ready.
template <class Executor>
void add_control(const Plan& plan, Executor& executor) {
  const Shape& s = plan.shape;
  const SumLayout sums(s);
  const ControlRows& r = plan.rows.control;
  executor.launch(ControlStage{}, 1);
  executor.add({r.y, s.dim, r.w_g, s.latent, sums.gradient, false});
  if (s.tangent) executor.add({r.dy, s.dim, r.w_gg, s.latent, sums.gradient, false});
  executor.add({r.g, s.latent, r.w_gg, s.latent, sums.gg, false});
  if (!s.hessian) return;
  const int levers = s.dim + (s.free_means ? s.modes : 0);
  executor.add({r.levers, levers, r.w_gaps, s.dim + s.latent, sums.gaps, false});
}

/// Adds the gradient by the basis, or its tangent, and gg. Any control stands between them.
template <class Executor>
void add_first_order(const Plan& plan, Executor& executor) {
  const SumLayout sums(plan.shape);
  const int dim = plan.shape.dim;
  const int d = plan.shape.latent;
  const Rows& r = plan.rows;
  if (plan.shape.tangent) executor.add({r.dy, dim, r.w_g, d, sums.gradient, false});
  if (plan.shape.control && plan.shape.simple()) add_control(plan, executor);
  executor.add({r.y, dim, plan.shape.tangent ? r.w_dg : r.w_g, d, sums.gradient, false});
  executor.add({r.x, dim, r.w_jq, d, sums.gradient, false});
  executor.add({r.g, d, r.w_g, d, sums.gg, false});
}

template <class Executor>
void add_simple(const Plan& plan, Executor& executor) {
  const SumLayout sums(plan.shape);
  const int dim = plan.shape.dim;
  const int d = plan.shape.latent;
  const int k = plan.shape.modes;
  const Rows& r = plan.rows;

  executor.launch(ResidualStage{}, 1);
  if (plan.shape.tangent) executor.launch(TangentStage{}, 1);
  add_first_order(plan, executor);

  executor.add({r.totals + SumLayout::loss, 1, r.weight, 1, SumLayout::loss, false});
  if (plan.shape.hessian) executor.add_basis_moments();
  if (!plan.shape.free_means) return;

  if (plan.shape.hessian) {
    executor.launch(ModeStage{}, k);
  } else if (plan.shape.tangent) {
    executor.launch(TangentModeStage{}, k);
  } else {
    executor.launch(ModeGradientStage{}, k);
  }
  if (plan.shape.control) executor.launch(ControlModeStage{}, k);
  if (plan.shape.hessian) {
    executor.add({r.gamma, k * d * d, r.w_yg, dim + d, sums.gamma_yg, true});
    executor.add({r.t, k * d * d, r.w_x, dim, sums.t_x, true});
    executor.add({r.phi, k * (2 * d + 1), r.w_rho, k * (d + 1), sums.pairs, true});
  }
  const int by_modes = static_cast<int>(sums.gradient) - SumLayout::p;
  executor.add({r.totals + SumLayout::p, by_modes, r.weight, 1, SumLayout::p, false});
}

/// The Hessian's products that involve a union's means, factors or weights.
template <class Executor>
void add_union_modes(const Plan& plan, Executor& executor) {
  const Shape& s = plan.shape;
  const SumLayout sums(s);
  const ModeLayout mode(s);
  const Rows& r = plan.rows;
  const UnionRows& own = r.parts;
  const int n = s.modes * mode.curved;
  executor.launch(UnionModeStage{}, s.modes);
  if (s.parts.free_basis) {
    executor.add({own.gamma, s.latent * n, r.w_yg, s.dim + s.latent, sums.gamma_yg, true});
    executor.add({own.link, s.latent * n, r.w_x, s.dim, sums.t_x, true});
  }
  for (int a = 0; a < s.latent; ++a)
    executor.add({own.gamma + a * n, n, own.w_g_gamma + a * n, n, sums.pairs, true});
  executor.add({own.omega_p, n, own.w_omega_s, n, sums.shifts, true});

  std::int64_t offset = sums.by_mode;
  for (int k = 0; k < s.modes; ++k) {
    const int first = k * mode.curved;
    executor.add({own.own + first, mode.curved, own.w_omega_s + first, mode.curved, offset, false});
    offset += std::int64_t{mode.curved} * mode.curved;
    executor.add({own.w_p + k * mode.width, mode.width, r.totals + SumLayout::p + k * mode.totals,
                  mode.bends, offset, false});
    offset += std::int64_t{mode.width} * mode.bends;
  }
}

/// A union's control is a second pass over the same samples, with the posteriors `held`.
template <class Executor>
void add_union(const Plan& plan, Executor& executor, bool held) {
  const Shape& s = plan.shape;
  const Rows& r = plan.rows;
  const int by_modes = s.modes * ModeLayout(s).totals;

  executor.launch(UnionResidualStage{{}, held}, 1);
  if (s.tangent) executor.launch(UnionTangentStage{}, 1);
  add_first_order(plan, executor);
  if (by_modes > 0) executor.launch(UnionSlopeStage{}, s.modes);
  if (s.hessian) {
    if (s.parts.free_basis) executor.add_basis_moments();
    if (by_modes > 0) add_union_modes(plan, executor);
  }
  executor.add({r.totals + SumLayout::loss, 1, r.weight, 1, SumLayout::loss, false});
  if (by_modes > 0)
    executor.add({r.totals + SumLayout::p, by_modes, r.weight, 1, SumLayout::p, false});
}

template <class Executor>
void add_features(const Plan& plan, Executor& executor) {
  const Shape& s = plan.shape;
  const SumLayout sums(s);
  const Rows& r = plan.rows;
  const int m = s.features.width;
  const int readouts = s.features.readouts;

  executor.launch(FeatureInputStage{}, 1);
  executor.multiply({plan.slots.basis, m, s.inputs(), r.x, r.features});
  executor.launch(ActivationStage{1 / std::sqrt(m)}, m);
  executor.multiply({plan.slots.direction, readouts * s.dim, m, r.features, r.outputs});
  executor.launch(FeatureResidualStage{}, readouts);
  executor.add({r.totals, readouts, r.weight, 1, SumLayout::loss, false});
  if (!s.features.gradient) return;

  executor.launch(FeatureWeightStage{}, m + s.dim);
  executor.add({r.outputs, s.dim, r.features, m, sums.gradient, true});
  for (int first = 0; s.hessian && first < m; first += kBand) {
    const int left = r.features + first;
    executor.add({left, m - first, left, m - first < kBand ? m - first : kBand,
                  sums.pairs + band_offset(first, m), true});
  }
}

/// Adds every moment of the executor's current chunk.
template <class Executor>
void add_chunk(const Plan& plan, Executor& executor) {
  executor.launch(DrawStage{}, 1);
  switch (plan.shape.family) {
    case Family::kUnion:
      add_union(plan, executor, false);
      if (!plan.shape.control) return;
      executor.launch(DrawStage{}, 1);  // the first pass has multiplied the weight by w(t)
      return add_union(plan, executor, true);
    case Family::kFeatures:
      return add_features(plan, executor);
    default:
      return add_simple(plan, executor);
  }
}
