// Intervals that allow for the rare samples that a run may not have met.
#pragma once

#include <vector>

#include "warmstart/estimate.hpp"

namespace warmstart {

/// A standard error for each side: the truth may lie below an estimate, or above it.
struct Missed {
  double below = 0, above = 0;
};

/// With a standard error that allows for both sides.
Measured with_missed(Measured measured, const Missed& missed);

/// What may have been missed along some eigenvectors.
class MissedCurvature {
 public:
  explicit MissedCurvature(double t_quantile) : t_quantile_(t_quantile) {}

  void add(double eigenvalue, const Missed& missed) { along_.emplace_back(eigenvalue, missed); }

  /// Of one of those eigenvalues. It also allows for another that may in truth have passed it.
  [[nodiscard]] Interval widened(const Interval& interval) const;

 private:
  double t_quantile_;
  std::vector<std::pair<double, Missed>> along_;
};

}  // namespace warmstart
