#include "host/models/features/path.hpp"

namespace warmstart {

ReadoutPath::ReadoutPath(Objective& objective, const Descent& descent, Vector start,
                         const Vector& gradient, Eigenpairs block,
                         std::function<void(double)> report)
    : objective_(objective),
      options_{.steps = descent.steps, .optimizer = descent.optimizer},
      start_(std::move(start)),
      block_(std::move(block)),
      report_(std::move(report)) {
  // Rounding may leave an eigenvalue below zero, which enough steps would blow up.
  block_.values = block_.values.cwiseMax(0);
  const double decay = adam() ? 0 : descent.optimizer.weight_decay;
  curvatures_ = block_.values.array() + decay;
  slopes_ = inner(block_.vectors, columns(gradient + decay * start_));
  const double largest = curvatures_.maxCoeff();
  const double automatic = largest > 0 ? 1 / largest : 1;
  step_size_ = descent.step_size.value_or(adam() ? kAdamStepSize : automatic);
}

Matrix ReadoutPath::columns(const Vector& point) const {
  return point.reshaped(block_.values.size(), Eigen::AutoSize);
}

/// (1 - (1 - x)^k) / x for each x = step size times curvature, without cancellation at small x.
Vector ReadoutPath::gains(std::int64_t step) const {
  const auto k = static_cast<double>(step);
  return (step_size_ * curvatures_).unaryExpr([k](double x) {
    if (x == 0) return k;
    return (x < 1 ? -std::expm1(k * std::log1p(-x)) : 1 - std::pow(1 - x, k)) / x;
  });
}

Vector ReadoutPath::walk_gradient() const {
  if (!adam()) return (slopes_ + curvatures_.asDiagonal() * columns(walked_)).reshaped();
  const Matrix moved = inner(block_.vectors, columns(walked_ - start_));
  return times(block_.vectors, slopes_ + curvatures_.asDiagonal() * moved).reshaped();
}

void ReadoutPath::walk_to(std::int64_t step) {
  if (step < step_ || walked_.size() == 0) {
    step_ = 0;
    walked_ = adam() ? start_ : Vector::Zero(start_.size());
    inertia_ = {};
  }
  DescentGuide guide;
  guide.decays = Vector::Ones(start_.size());
  const EstimateOptions unused;
  const DescentContext context{objective_, guide, options_, unused, {}};
  while (step_ < step) {
    if (step_ % 16 == 0) report_(static_cast<double>(step_) / static_cast<double>(options_.steps));
    Move move =
        next_move(context, std::move(inertia_), ++step_, walked_, walk_gradient(), step_size_);
    walked_ += move.by;
    inertia_ = std::move(move.after);
  }
}

Vector ReadoutPath::point(std::int64_t step) {
  if (step == 0) return start_;
  if (!walks())
    return start_ -
           step_size_ * times(block_.vectors, gains(step).asDiagonal() * slopes_).reshaped();
  walk_to(step);
  return adam() ? walked_ : Vector(start_ + times(block_.vectors, columns(walked_)).reshaped());
}

double ReadoutPath::gradient_norm(std::int64_t step) {
  if (walks()) {
    walk_to(step);
    return walk_gradient().blueNorm();
  }
  const Vector left =
      (step_size_ * curvatures_).unaryExpr([k = static_cast<double>(step)](double x) {
        return x < 1 ? std::exp(k * std::log1p(-x)) : std::pow(1 - x, k);
      });
  return (left.asDiagonal() * slopes_).blueNorm();
}

std::optional<std::int64_t> ReadoutPath::first_within(double tolerance, std::int64_t after,
                                                      std::int64_t last) {
  if (walks()) {
    while (++after <= last) {
      if (gradient_norm(after) <= tolerance) return after;
    }
    return std::nullopt;
  }
  if (!(gradient_norm(last) <= tolerance)) return std::nullopt;
  while (last - after > 1) {  // the norm only falls
    const std::int64_t middle = after + (last - after) / 2;
    (gradient_norm(middle) <= tolerance ? last : after) = middle;
  }
  return last;
}

Vector ReadoutPath::flow(std::int64_t step) const {
  // Adam moves the flat directions as fast as the steep ones, so its time is taken to be long.
  const auto k = static_cast<double>(step);
  const double time =
      adam() ? k * k / curvatures_.maxCoeff() : k * step_size_ * steady_gain(options_.optimizer);
  const Vector gains =
      curvatures_.unaryExpr([time](double c) { return c > 0 ? -std::expm1(-time * c) / c : time; });
  return start_ - times(block_.vectors, gains.asDiagonal() * slopes_).reshaped();
}

double ReadoutPath::fitted_directions(std::int64_t step) const {
  if (adam()) return static_cast<double>(curvatures_.size());
  const double steady = std::min(static_cast<double>(step) * steady_gain(options_.optimizer), 1e18);
  return (step_size_ * block_.values.cwiseProduct(gains(std::llround(steady))))
      .cwiseAbs()
      .cwiseMin(1)
      .squaredNorm();
}

double ReadoutPath::stable_below() const {
  return stability_limit(options_.optimizer) / curvatures_.maxCoeff();
}

Rate ReadoutPath::rate() const {
  Rate rate;
  const double least = curvatures_.minCoeff();
  const double most = curvatures_.maxCoeff();
  if (least <= kDoubleRounding * most) return rate;
  rate.condition_number = most / least;
  if (!adam()) {
    rate.predicted = std::max(contraction(options_.optimizer, step_size_, least),
                              contraction(options_.optimizer, step_size_, most));
  }
  return rate;
}

void ReadoutPath::keep(Archive& archive) {
  archive("step", step_);
  archive("walked", walked_);
  archive("inertia", inertia_);
}

}  // namespace warmstart
