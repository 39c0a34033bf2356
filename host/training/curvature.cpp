#include "host/training/curvature.hpp"

#include "host/estimate/batches.hpp"
#include "host/estimate/lanczos.hpp"

namespace warmstart {
namespace {

Matrix fixed_directions_at(Objective& objective, const Vector& point) {
  return beside(objective.normals(point), objective.symmetries(point));
}

}  // namespace

Eigenpairs MovingHessian::modes() const {
  Eigenpairs pairs = eigenpairs(hessian);
  pairs.vectors = times(directions, pairs.vectors);
  return pairs;
}

std::optional<MovingHessian> moving_hessian(Objective& objective, const Vector& point,
                                            const Draws& draws) {
  if (point.size() > kCheapHessian) return std::nullopt;
  const std::optional<Matrix> whole = objective.whole_hessian(point, draws);
  if (!whole || !whole->allFinite()) return std::nullopt;
  constexpr double kDependent = 1e-10;
  const Matrix moving = complement(column_space(fixed_directions_at(objective, point), kDependent));
  return MovingHessian{.directions = moving, .hessian = inner(moving, times(*whole, moving))};
}

bool has_negative_curvature(const DescentContext& context, const Vector& point) {
  constexpr double kResolution = 1e-6;  // of the largest curvature
  constexpr double kResidual = 1e-3;
  constexpr Index kRoughProducts = 26;
  Objective& objective = context.objective;
  Vector direction;
  double norm = 0;
  if (const auto moving = moving_hessian(objective, point, context.draws(kUnseen))) {
    const Eigenpairs modes = moving->modes();
    if (modes.values.size() == 0) return false;
    norm = modes.values.cwiseAbs().maxCoeff();
    if (modes.values(0) >= -kResolution * norm) return false;
    if (context.guide.exact) return true;
    direction = modes.vectors.col(0);
  } else {
    const Objective::Products hessian = objective.products(point, context.draws(kUnseen));
    const Matrix fixed = fixed_directions_at(objective, point);
    if (fixed.cols() >= point.size()) return false;
    const Eigenpairs ends = both_ends([&](const Vector& v) { return hessian(v).mean; }, fixed, 1,
                                      kResidual, kRoughProducts);
    norm = ends.values.cwiseAbs().maxCoeff();
    if (!(norm > 0)) return false;
    direction = ends.vectors.col(0);
  }

  const Precision before = objective.precision();
  objective.set_precision(Precision::kDouble);
  const Draws others = context.draws(kUnseen + context.estimate.samples);
  const Matrix along = objective.products(point, others)(direction).quotients.transpose();
  objective.set_precision(before);
  return along.mean() + 4 * standard_errors(along)(0) < -kResolution * norm;
}

}  // namespace warmstart
