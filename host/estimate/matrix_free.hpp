// The ends of the spectrum, the trace and the density of a Hessian, from its products alone.
#pragma once

#include "host/estimate/doubts.hpp"

namespace warmstart {

/// What the caller needs for its warnings.
struct MatrixFreeFindings {
  FirstOrder at;
  RoundingDoubts doubts;
  Vector lowest, highest;  // the two extreme eigenvectors
};

/// Fills the result's precision, samples, seconds and parameters, and what it computes from `loss`
/// on. Gives nothing if a value is not finite.
std::optional<MatrixFreeFindings> analyze_matrix_free(Objective& objective, const Vector& point,
                                                      const EstimateOptions& estimate,
                                                      const RunOptions& run, HessianResult& result);

}  // namespace warmstart
