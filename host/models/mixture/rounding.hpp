// How far the arithmetic may have moved the mixture's results.
#pragma once

#include "host/models/mixture/reduction.hpp"
#include "warmstart/objective.hpp"

namespace warmstart {

/// The error model of docs/methods.md, which rounding_test.cpp checks by measurement.
/// With `dense`, the moments hold the whole Hessian, and what a control takes away before the sums
/// is rounded far less.
Rounding rounding_errors(const SampledProblem& sampled, const Vector& moments, double hessian_norm,
                         bool dense = false);

}  // namespace warmstart
