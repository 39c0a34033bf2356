#include "host/training/optimizer.hpp"

#include <complex>

namespace warmstart {
namespace {

constexpr double kAdamEpsilon = 1e-8;

Vector or_ones(const Vector& values, Index size) {
  return values.size() > 0 ? values : Vector::Ones(size);
}

/// The part of a pull towards zero that the model's constraint allows.
Vector allowed(Objective& objective, const DescentGuide& guide, const Vector& point,
               const Vector& pull) {
  return guide.decays.size() > 0 ? Vector(pull.cwiseProduct(guide.decays))
                                 : without(objective.normals(point), pull);
}

Move adam_move(const DescentContext& context, Inertia inertia, std::int64_t step,
               const Vector& point, const Vector& gradient, double step_size) {
  const Optimizer& optimizer = context.descent.optimizer;
  const auto [first, second] = optimizer.betas;
  const Vector scales = or_ones(context.guide.scales, point.size());
  const Vector own = gradient.cwiseQuotient(scales);  // by the parameters
  if (inertia.squares.size() == 0) inertia = {Vector::Zero(own.size()), Vector::Zero(own.size())};
  inertia.velocity = first * inertia.velocity + (1 - first) * own;
  inertia.squares = second * inertia.squares + (1 - second) * own.cwiseAbs2();
  const auto steps = static_cast<double>(step);
  Vector direction =
      inertia.velocity.array() / (1 - std::pow(first, steps)) /
      ((inertia.squares.array() / (1 - std::pow(second, steps))).sqrt() + kAdamEpsilon);
  if (optimizer.weight_decay > 0)
    direction += allowed(context.objective, context.guide, point,
                         optimizer.weight_decay * point.cwiseProduct(scales));
  return {-step_size * direction.cwiseProduct(scales), std::move(inertia)};
}

}  // namespace

void Inertia::keep(Archive& archive) {
  archive.if_present("velocity", velocity);
  archive.if_present("squares", squares);
}

Move next_move(const DescentContext& context, Inertia inertia, std::int64_t step,
               const Vector& point, const Vector& gradient, double step_size) {
  const Optimizer& optimizer = context.descent.optimizer;
  if (optimizer.kind == OptimizerKind::kGd) return {-step_size * gradient, {}};
  if (optimizer.kind == OptimizerKind::kAdam)
    return adam_move(context, std::move(inertia), step, point, gradient, step_size);
  Vector velocity = gradient;
  if (inertia.velocity.size() > 0) velocity += optimizer.momentum * inertia.velocity;
  return {-step_size * velocity, {velocity, {}}};
}

double steady_gain(const Optimizer& optimizer) {
  return optimizer.kind == OptimizerKind::kMomentum ? 1 / (1 - optimizer.momentum) : 1;
}

double stability_limit(const Optimizer& optimizer) {
  if (optimizer.kind == OptimizerKind::kAdam) return INFINITY;
  return 2 * (1 + (optimizer.kind == OptimizerKind::kMomentum ? optimizer.momentum : 0));
}

/// With momentum b, that is the larger root of z^2 - (1 + b - step_size curvature) z + b.
double contraction(const Optimizer& optimizer, double step_size, double curvature) {
  if (optimizer.kind == OptimizerKind::kGd) return std::abs(1 - step_size * curvature);
  const double half = std::abs(1 + optimizer.momentum - step_size * curvature) / 2;
  return std::abs(half + std::sqrt(std::complex(half * half - optimizer.momentum)));
}

DecayedObjective::DecayedObjective(Objective& plain, const DescentGuide& guide, double weight_decay,
                                   Index size)
    : plain_(plain),
      guide_(guide),
      curvatures_(
          weight_decay *
          or_ones(guide.scales, size).cwiseAbs2().cwiseProduct(or_ones(guide.decays, size))) {}

double DecayedObjective::penalty(const Vector& point) const {
  return point.cwiseAbs2().dot(curvatures_) / 2;
}

FirstOrder DecayedObjective::evaluate(const Vector& point, const Draws& draws) {
  FirstOrder at = plain_.evaluate(point, draws);
  at.loss += penalty(point);
  at.gradient += allowed(plain_, guide_, point, point.cwiseProduct(curvatures_));
  return at;
}

Objective::Products DecayedObjective::products(const Vector& point, const Draws& draws) {
  return [plain = plain_.products(point, draws), curvatures = curvatures_](const Vector& v) {
    HessianProduct product = plain(v);
    product.mean += v.cwiseProduct(curvatures);
    product.quotients.array() += v.cwiseAbs2().dot(curvatures);
    return product;
  };
}

std::optional<Matrix> DecayedObjective::whole_hessian(const Vector& point, const Draws& draws) {
  std::optional<Matrix> whole = plain_.whole_hessian(point, draws);
  if (whole) whole->diagonal() += curvatures_;
  return whole;
}

/// Only those along which the penalty is level too, as it is along rotations.
Matrix DecayedObjective::symmetries(const Vector& point) {
  const Matrix plain = plain_.symmetries(point);
  const Vector pull = point.cwiseProduct(curvatures_);
  const Vector slopes = plain.transpose() * pull;
  constexpr double kNegligibleSlope = 1e-8;
  return slopes.norm() <= kNegligibleSlope * pull.norm()
             ? plain
             : times(plain, complement(slopes.normalized()));
}

Rounding DecayedObjective::rounding(const Vector& point, const FirstOrder& at,
                                    double hessian_norm) {
  Rounding errors = plain_.rounding(point, at, hessian_norm);
  errors.loss += 1e-15 * penalty(point);
  return errors;
}

}  // namespace warmstart
