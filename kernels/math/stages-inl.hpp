// The formulas as stages, each of which an executor runs for every sample and every item. See
// pipeline-inl.hpp.

/// Marks a long stage that has just one item.
struct OneItem {};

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

struct ResidualStage : OneItem {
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

struct TangentStage : OneItem {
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

struct ControlStage : OneItem {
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

struct UnionResidualStage : OneItem {
  bool held;  // the control's pass

  template <class T, class Column>
  WS_INLINE void operator()(const Context<T>& in, Column& col, int /*item*/) const {
    const Rows& r = in.plan.rows;
    if (in.plan.shape.control) col.set(r.parts.held, typename Column::Real(held ? 1 : 0));
    if (held)
      col.set(r.weight, col.get(r.weight) * minus_beta(in, col, in.settings.control_curvature));
    union_sample(in, col);
    union_potential(in, col, in.plan.slots.basis, in.plan.shape.latent, in.plan.slots.parts,
                    in.plan.rows.notes + NoteLayout::modes);
    subtract_target(in, col);
    union_back_propagate(in, col);
  }
};

struct UnionTangentStage : OneItem {
  template <class T, class Column>
  WS_INLINE void operator()(const Context<T>& in, Column& col, int /*item*/) const {
    union_tangent_score(in, col);
    union_tangent_residual(in, col);
  }
};

struct UnionSlopeStage {
  template <class T, class Column>
  WS_INLINE void operator()(const Context<T>& in, Column& col, int k) const {
    if (in.plan.shape.tangent) return union_tangent_mode(in, col, k);
    union_mode_gradient(in, col, k);
  }
};

struct UnionSpreadStage {
  template <class T, class Column>
  WS_INLINE void operator()(const Context<T>& in, Column& col, int a) const {
    union_spread(in, col, a);
  }
};

struct UnionModeStage {
  template <class T, class Column>
  WS_INLINE void operator()(const Context<T>& in, Column& col, int k) const {
    if (k == 0) weigh_links(in, col);
    union_mode_terms(in, col, k);
  }
};

struct FeatureInputStage : OneItem {
  template <class T, class Column>
  WS_INLINE void operator()(const Context<T>& in, Column& col, int /*item*/) const {
    feature_inputs(in, col);
  }
};

struct ActivationStage {
  double scale;
  template <class T, class Column>
  WS_INLINE void operator()(const Context<T>& in, Column& col, int n) const {
    activate(in, col, n, static_cast<T>(scale));
  }
};

struct FeatureResidualStage {
  template <class T, class Column>
  WS_INLINE void operator()(const Context<T>& in, Column& col, int readout) const {
    feature_residual(in, col, readout);
  }
};

struct FeatureWeightStage {
  template <class T, class Column>
  WS_INLINE void operator()(const Context<T>& in, Column& col, int n) const {
    weigh_feature(in, col, n);
  }
};
