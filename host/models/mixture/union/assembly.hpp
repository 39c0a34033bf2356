// A union's derivatives by its means, factors and weights, from those by the natural parameters of
// kernels::ModeLayout. All are halves of the loss's, over SampledProblem::mode_parameters.
#pragma once

#include "host/models/mixture/reduction.hpp"

namespace warmstart {

Vector mode_gradient(const SampledProblem& sampled, const Vector& moments);

/// Their rows of the core, with a column for each of the core's parameters.
Matrix mode_hessian(const SampledProblem& sampled, const Vector& moments);

/// Their part of kernels::Job::direction.
std::vector<double> natural_direction(const SampledProblem& sampled, const Vector& v);

/// A covariance is quadratic in its factor, so the gradient adds this to a Hessian's product with
/// v. It is the one term that the kernels' tangent lacks.
Vector factor_curvature(const SampledProblem& sampled, const Vector& moments, const Vector& v);

}  // namespace warmstart
