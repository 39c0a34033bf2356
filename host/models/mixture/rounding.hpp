// How far the arithmetic may have moved a result. More samples do not shrink these errors.
#pragma once

#include "host/models/mixture/reduction.hpp"

namespace warmstart {

struct Rounding {
  double loss = 0;
  double gradient = 0;  // in the Euclidean norm
  double hessian = 0;   // in the spectral norm, so of every eigenvalue
};

/// The error model of docs/methods.md, which tests/rounding_test.cpp checks by measurement.
Rounding rounding_errors(const SampledProblem& small, const Vector& moments, double hessian_norm);

}  // namespace warmstart
