#include "host/models/open_loss.hpp"

#include "host/bad_input.hpp"
#include "host/models/features/model.hpp"
#include "host/models/features/objective.hpp"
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
  if (!free_blocks(model).basis) return {};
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
  return objective_within(free_blocks(problem.model).basis ? Matrix() : problem.model.basis,
                          workers, problem, estimate, 1, threads);
}

}  // namespace

OpenLoss::OpenLoss(const Workers& workers, const Problem& problem, const EstimateOptions& estimate,
                   int threads)
    : model_(problem.model), estimate_(estimate) {
  if (model_.features) {
    validate_feature_problem(problem, estimate, false);
    objective_ = std::make_unique<FeatureObjective>(workers, problem, estimate);
    start_ = parameters_of(model_);
    return;
  }
  validate(problem, estimate);
  start_ = parameters_of(model_);
  span_ = span_to_keep(problem, estimate);
  auto mixture =
      std::make_unique<MixtureObjective>(objective_for(workers, problem, span_, estimate, threads));
  mixture_ = mixture.get();
  objective_ = std::move(mixture);
  mixture_->choose_estimator(split(start_).small, Use::kOneFunction);
}

void OpenLoss::check(const Vector& values, const char* name) const {
  if (values.size() != start_.size()) {
    throw bad_input("{} has {} entries; give the {} free parameters, as `point` has them", name,
                    values.size(), start_.size());
  }
  if (!values.allFinite()) throw bad_input("{} holds NaN or an infinity", name);
}

void OpenLoss::check(const Draws& draws) const {
  const bool sobol = sampler_for(estimate_.sampler, estimate_.samples) == Sampler::kSobol;
  if (draws.count < 1 || draws.count > (sobol ? kMostSobolSamples : std::uint64_t{1} << 59))
    throw bad_input("samples is {}; give 1 or more{}", draws.count,
                    sobol ? ", and no more than the Sobol sequences have" : "");
}

Model OpenLoss::model_at(const Vector& point) const {
  check(point, "the point");
  return with_parameters(model_, point);
}

OpenLoss::Split OpenLoss::split(const Vector& point) const {
  const Model model = model_at(point);
  if (span_.size() == 0) return {point, {}};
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
std::pair<double, Vector> OpenLoss::loss_and_gradient(const Vector& point, const Draws& draws) {
  check(draws);
  const auto [small, outside] = split(point);
  FirstOrder at = objective_->evaluate(small, draws);
  if (!at.finite())
    throw std::runtime_error(
        "the loss overflows at this point; scale it down, or use estimate.precision = \"double\"");
  if (span_.size() == 0) return {at.loss, std::move(at.gradient)};

  const Index d = model_.basis.cols();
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
  return {at.loss, std::move(gradient)};
}

/// The sampled rows of S lie along the columns of U Z'. Along the rest of Z, which S does not
/// reach, the spare block stands for them.
std::function<Vector(const Vector&)> OpenLoss::products(const Vector& point, const Draws& draws) {
  const auto [small, outside] = split(point);
  if (span_.size() == 0 && estimate_.method == Method::kExact) {
    return [whole = mixture_->hessian_blocks(small, draws)[0]](const Vector& v) -> Vector {
      return whole * v;
    };
  }
  if (span_.size() == 0) {
    return [all = objective_->products(small, draws)](const Vector& v) { return all(v).mean; };
  }
  const Index d = model_.basis.cols();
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
  const Blocks blocks = mixture_->hessian_blocks(small, draws);
  return [frame = rank > 0 ? beside(span_, outside.u) : span_,
          hessian = Curvature{.core = inner(kept, times(blocks[0], kept)),
                              .spare = blocks[1],
                              .eigenvalues = {},
                              .smallest = {}}](const Vector& v) {
    return reduced_product(frame, hessian, v);
  };
}

Vector OpenLoss::product(const Vector& point, const Vector& v, const Draws& draws) {
  check(point, "the point");
  check(v, "the vector");
  check(draws);
  if (!product_ || prepared_ != std::tie(point, draws.seed, draws.count)) {
    product_ = products(point, draws);
    prepared_ = {point, draws.seed, draws.count};
  }
  Vector result = product_(v);
  if (!result.allFinite())
    throw std::runtime_error("the product overflows; scale the point or the vector down");
  return result;
}

}  // namespace warmstart
