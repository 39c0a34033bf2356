// Teachers that are fitted to labelled data by least squares.
#pragma once

#include "host/finetune/linear.hpp"

namespace warmstart::finetune {

struct NormalEquations {
  /// The teacher Sigma^+ E[x label], without the eigenvalues below `cutoff` of the largest.
  [[nodiscard]] Vector solve(double cutoff) const;

  Covariance sigma;
  Vector correlation;  // E[x label]
};

/// The teacher, and its cutoff. Without one, it takes the one that best predicts held-out rows.
std::pair<Vector, double> fitted_teacher(const Sample& sample, std::optional<double> cutoff);

}  // namespace warmstart::finetune
