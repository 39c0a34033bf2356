// The ends of the spectrum, the trace and the density of a Hessian that is too large to hold.
#pragma once

#include "host/models/mixture/reduction.hpp"
#include "host/runtime/backends.hpp"

namespace warmstart {

/// Fills the result's precision, samples, seconds and parameters, and what it computes from `loss`
/// on. `small` is not reduced.
void analyze_matrix_free(const Workers& backend, SampledProblem small,
                         const EstimateOptions& estimate, const RunOptions& run, int threads,
                         HessianResult& result);

}  // namespace warmstart
