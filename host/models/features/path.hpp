// The readouts that an optimiser passes through on a quadratic loss.
#pragma once

#include "host/models/features/objective.hpp"
#include "host/training/optimizer.hpp"
#include "warmstart/train.hpp"

namespace warmstart {

/// Plain descent takes any number of steps at once. Momentum and Adam take them one by one, on the
/// same moments. Points are readouts row by row, as those of FeatureObjective.
class ReadoutPath {
 public:
  /// From the gradient at the start, and the eigenpairs of the Hessian's block. `report` is called
  /// with the share of the steps during a long walk. Keeps a reference to the objective.
  ReadoutPath(Objective& objective, const Descent& descent, Vector start, const Vector& gradient,
              Eigenpairs block, std::function<void(double)> report);

  /// Both may be asked for in any order, but a walk that has passed the step starts again.
  Vector point(std::int64_t step);
  double gradient_norm(std::int64_t step);  // with any weight decay that is part of the loss

  /// The first step in (after, last] at which the gradient's norm is within the tolerance.
  std::optional<std::int64_t> first_within(double tolerance, std::int64_t after, std::int64_t last);

  /// Where gradient flow is after as long a time, which takes no walk.
  [[nodiscard]] Vector flow(std::int64_t step) const;

  /// About how many directions of each row the steps have fitted.
  [[nodiscard]] double fitted_directions(std::int64_t step) const;

  [[nodiscard]] double step_size() const { return step_size_; }

  /// The step size from which the steps grow without bound. Adam has none.
  [[nodiscard]] double stable_below() const;

  [[nodiscard]] Rate rate() const;

  /// Of the walk.
  void keep(Archive& archive);

 private:
  [[nodiscard]] bool walks() const { return options_.optimizer.kind != OptimizerKind::kGd; }
  [[nodiscard]] bool adam() const { return options_.optimizer.kind == OptimizerKind::kAdam; }
  [[nodiscard]] Vector gains(std::int64_t step) const;
  [[nodiscard]] Matrix columns(const Vector& point) const;
  void walk_to(std::int64_t step);
  [[nodiscard]] Vector walk_gradient() const;

  Objective& objective_;
  DescentOptions options_;
  Vector start_;
  Eigenpairs block_;
  Vector curvatures_;  // the eigenvalues with the weight decay
  Matrix slopes_;      // the first gradient along the eigenvectors, m x D
  double step_size_;
  std::function<void(double)> report_;

  // Adam's walk is in the parameters, and momentum's is its move along the eigenvectors.
  std::int64_t step_ = 0;
  Vector walked_;
  Inertia inertia_;
};

}  // namespace warmstart
