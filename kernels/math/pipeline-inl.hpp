// The staged plan: the order of formulas and products for a chunk of samples. See math-inl.hpp.
//
// An executor runs launch(stage, n) as stage(context, column, item) for every sample and every
// item below n, in any order, and add(product) as plan.hpp describes. Its add_basis_moments() has
// the effect of launch_curvature() and then add_through_window().

struct DrawStage {
  template <class T, class Column>
  WS_INLINE void operator()(const Context<T>& in, Column& col, int /*item*/) const {
    if (in.settings.draws != nullptr) {
      recall(in, col);
    } else if (in.settings.sobol != nullptr) {
      draw_sobol(in, col);
    } else {
      draw(in, col);
    }
  }
};

struct ResidualStage {
  template <class T, class Column>
  WS_INLINE void operator()(const Context<T>& in, Column& col, int /*item*/) const {
    diffuse(in, col);
    residual(in, col);
    back_propagate(in, col);
  }
};

struct ModeGradientStage {
  template <class T, class Column>
  WS_INLINE void operator()(const Context<T>& in, Column& col, int k) const {
    mode_gradient(in, col, k);
  }
};

struct TangentStage {
  template <class T, class Column>
  WS_INLINE void operator()(const Context<T>& in, Column& col, int /*item*/) const {
    tangent_score(in, col);
    tangent_residual(in, col);
  }
};

struct TangentModeStage {
  template <class T, class Column>
  WS_INLINE void operator()(const Context<T>& in, Column& col, int k) const {
    tangent_mode(in, col, k);
  }
};

struct ControlStage {
  template <class T, class Column>
  WS_INLINE void operator()(const Context<T>& in, Column& col, int /*item*/) const {
    fixed_residual(in, col);
    fixed_factors(in, col);
  }
};

struct ControlModeStage {
  template <class T, class Column>
  WS_INLINE void operator()(const Context<T>& in, Column& col, int k) const {
    fixed_mode(in, col, k);
  }
};

struct SpreadStage {
  template <class T, class Column>
  WS_INLINE void operator()(const Context<T>& in, Column& col, int a) const {
    posterior_spread(in, col, a);
  }
};

struct CurvatureStage {
  template <class T, class Column>
  WS_INLINE void operator()(const Context<T>& in, Column& col, int a) const {
    if (a == 0) influence(in, col);
    curvature(in, col, a);
  }
};

struct ExpandStage {
  int first;
  template <class T, class Column>
  WS_INLINE void operator()(const Context<T>& in, Column& col, int item) const {
    expand(in, col, first, first + item);
  }
};

struct ModeStage {
  template <class T, class Column>
  WS_INLINE void operator()(const Context<T>& in, Column& col, int k) const {
    if (k == 0) weigh_links(in, col);
    mode_terms(in, col, k);
  }
};

template <class Executor>
void launch_curvature(const Plan& plan, Executor& executor) {
  executor.launch(SpreadStage{}, plan.shape.latent);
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

/// Adds every moment of the executor's current chunk.
template <class Executor>
void add_chunk(const Plan& plan, Executor& executor) {
  const SumLayout sums(plan.shape);
  const int dim = plan.shape.dim;
  const int d = plan.shape.latent;
  const int k = plan.shape.modes;
  const Rows& r = plan.rows;

  executor.launch(DrawStage{}, 1);
  executor.launch(ResidualStage{}, 1);
  if (plan.shape.tangent) {
    executor.launch(TangentStage{}, 1);
    executor.add({r.dy, dim, r.w_g, d, sums.gradient, false});
  }
  if (plan.shape.control) add_control(plan, executor);
  executor.add({r.y, dim, plan.shape.tangent ? r.w_dg : r.w_g, d, sums.gradient, false});
  executor.add({r.x, dim, r.w_jq, d, sums.gradient, false});
  executor.add({r.g, d, r.w_g, d, sums.gg, false});

  if (!plan.shape.hessian) {
    executor.add({r.totals + SumLayout::loss, 1, r.weight, 1, SumLayout::loss, false});
    if (!plan.shape.free_means) return;
    if (plan.shape.tangent) {
      executor.launch(TangentModeStage{}, k);
    } else {
      executor.launch(ModeGradientStage{}, k);
    }
    if (plan.shape.control) executor.launch(ControlModeStage{}, k);
    executor.add({r.totals + SumLayout::p, k * d, r.weight, 1, SumLayout::p, false});
    return;
  }

  executor.add_basis_moments();
  if (plan.shape.free_means) {
    executor.launch(ModeStage{}, k);
    if (plan.shape.control) executor.launch(ControlModeStage{}, k);
    executor.add({r.gamma, k * d * d, r.w_yg, dim + d, sums.gamma_yg, true});
    executor.add({r.t, k * d * d, r.w_x, dim, sums.t_x, true});
    executor.add({r.phi, k * (2 * d + 1), r.w_rho, k * (d + 1), sums.pairs, true});
  }
  executor.add({r.totals, static_cast<int>(sums.gradient), r.weight, 1, 0, false});
}
