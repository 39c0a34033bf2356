#include "host/models/mixture/open_loss.hpp"

#include "host/bad_input.hpp"
#include "host/models/mixture/objective.hpp"
#include "host/models/mixture/validate.hpp"
#include "host/numerics/random.hpp"

namespace warmstart {
namespace {

/// An optimiser's rounding moves a basis out of the span by less than this share of its length.
constexpr double kDrift = 1e-10;

/// Products in a span need the Hessian there, so a span that makes it larger than this is not used.
constexpr Index kMostCore = 4096;

Matrix span_to_keep(const Problem& problem, const EstimateOptions& estimate) {
  const Model& model = problem.model;
  if (!model.free.basis) return {};
  if (model.constraint != Constraint::kNone)
    throw bad_input("an objective's points are free to go anywhere; remove model.constraint");
  const Index d = model.basis.cols();
  const bool direct = estimate.method == Method::kDirect ||
                      estimate.method == Method::kMatrixFree ||
                      problem.data.points.rows() >= model.basis.rows();
  Matrix span = direct ? Matrix() : relevant_span(model.basis, problem.data);
  const Index core = (span.cols() + d) * d + size_of(problem).mode_parameters();
  if (span.size() > 0 && span.cols() + d < span.rows() &&
      (core <= kMostCore || span.rows() > kMostSampledDim))
    return span;
  if (model.basis.rows() > kMostSampledDim) {
    throw bad_input(
        R"(this objective samples {} dimensions, over the limit of {}; use estimate.method = "auto")",
        model.basis.rows(), kMostSampledDim);
  }
  return {};
}

MixtureObjective objective_for(const Workers& workers, const Problem& problem, const Matrix& span,
                               const EstimateOptions& estimate, int threads) {
  if (span.size() > 0)
    return {workers,  problem, beside(span, random_beside(span, problem.model.basis.cols())),
            estimate, 1,       threads};
  return objective_within(problem.model.free.basis ? Matrix() : problem.model.basis, workers,
                          problem, estimate, 1, threads);
}

class OpenMixture final : public OpenLoss {
 public:
  OpenMixture(MixtureObjective& mixture, std::unique_ptr<Objective> owner, const Model& model,
              Matrix span, const EstimateOptions& estimate)
      : OpenLoss(
            std::move(owner), parameters_of(model),
            [model](const Vector& point) { return with_parameters(model, point); }, estimate),
        mixture_(mixture),
        span_(std::move(span)),
        latent_(model.basis.cols()),
        exact_(estimate.method == Method::kExact) {
    mixture_.choose_estimator(split(start()).small, Use::kOneFunction);
  }

 private:
  struct Split {
    Vector small;  // the point of `mixture_`
    Svd outside;   // of E, with no columns if that is within rounding of zero
  };

  [[nodiscard]] Split split(const Vector& point) const {
    if (span_.size() == 0) return {point, {}};
    const Model model = model_at(point);
    const Index d = model.basis.cols();
    const Matrix inside = inner(span_, model.basis);
    Matrix rest = model.basis - times(span_, inside);
    const double drift = kDrift * model.basis.norm();
    Svd outside;
    Matrix root = Matrix::Zero(d, d);
    if (rest.norm() > drift) {
      outside = svd(rest - times(span_, inner(span_, rest)));
      const Index rank = (outside.values.array() > drift / std::sqrt(real(d))).count();
      outside = {outside.u.leftCols(rank), outside.values.head(rank), outside.v.leftCols(rank)};
      root = outside.v * outside.values.asDiagonal() * outside.v.transpose();
    }
    const Index others = point.size() - model.basis.size();
    Vector small(inside.size() + root.size() + others);
    small << inside.transpose().reshaped(), root.transpose().reshaped(), point.tail(others);
    return {std::move(small), std::move(outside)};
  }

  /// With E = U diag(s) Z', a gradient G by S pulls back to U F Z', where F_ij is entry (i, j) of
  /// Z'(G + G')Z times s_i / (s_i + s_j). A direction that E lacks has s = 0.
  FirstOrder evaluate(const Vector& point, const Draws& draws) override {
    const auto [small, outside] = split(point);
    FirstOrder at = mixture_.evaluate(small, draws);
    if (span_.size() == 0 || !at.finite()) return at;

    const Index d = latent_;
    const Matrix by_small = unflatten(at.gradient.data(), span_.cols() + d, d);
    Matrix by_basis = times(span_, by_small.topRows(span_.cols()));
    if (const Index rank = outside.values.size(); rank > 0) {
      const Matrix axes = beside(outside.v, complement(outside.v));
      const Matrix by_root = by_small.bottomRows(d);
      Matrix pulled = outside.v.transpose() * (by_root + by_root.transpose()) * axes;
      for (Index j = 0; j < rank; ++j)
        pulled.col(j).array() *=
            outside.values.array() / (outside.values.array() + outside.values(j));
      by_basis += times(outside.u, outer(pulled, axes));
    }
    Vector gradient(point.size());
    gradient << by_basis.transpose().reshaped(), at.gradient.tail(point.size() - by_basis.size());
    at.gradient = std::move(gradient);
    return at;
  }

  /// The sampled rows of S lie along the columns of U Z'. Along the rest of Z, which S does not
  /// reach, the spare block stands for them.
  std::function<Vector(const Vector&)> products(const Vector& point, const Draws& draws) override {
    const auto [small, outside] = split(point);
    if (span_.size() == 0 && exact_) {
      return [whole = mixture_.hessian_blocks(small, draws)[0]](const Vector& v) -> Vector {
        return whole * v;
      };
    }
    if (span_.size() == 0) return OpenLoss::products(small, draws);
    const Index d = latent_;
    const Index rank = outside.values.size();
    const Index inside = span_.cols() * d;
    const Index others = small.size() - inside - d * d;
    Matrix kept = Matrix::Zero(small.size(), inside + rank * d + others);
    kept.topLeftCorner(inside, inside).setIdentity();
    kept.bottomRightCorner(others, others).setIdentity();
    for (Index k = 0; k < rank; ++k) {
      for (Index i = 0; i < d; ++i)
        kept.block(inside + i * d, inside + k * d, d, d).diagonal().setConstant(outside.v(i, k));
    }
    const Blocks blocks = mixture_.hessian_blocks(small, draws);
    return [frame = rank > 0 ? beside(span_, outside.u) : span_,
            hessian = Curvature{inner(kept, times(blocks[0], kept)), blocks[1], {}, {}}](
               const Vector& v) { return reduced_product(frame, hessian, v); };
  }

  MixtureObjective& mixture_;
  Matrix span_;  // Q; empty if the points of `mixture_` are whole ones
  Index latent_;
  bool exact_;
};

}  // namespace

std::unique_ptr<OpenLoss> open_mixture(const Workers& workers, const Problem& problem,
                                       const EstimateOptions& estimate, int threads) {
  validate(problem, estimate);
  Matrix span = span_to_keep(problem, estimate);
  auto owner =
      std::make_unique<MixtureObjective>(objective_for(workers, problem, span, estimate, threads));
  MixtureObjective& mixture = *owner;
  return std::make_unique<OpenMixture>(mixture, std::move(owner), problem.model, std::move(span),
                                       estimate);
}

}  // namespace warmstart
