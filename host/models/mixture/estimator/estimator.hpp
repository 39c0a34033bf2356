// Chooses the control and the laws of the draws, from a pilot's variances and a model of cost. The
// clock has no part in it, so a seed always gives the same choice.
#pragma once

#include "host/models/mixture/sums.hpp"

namespace warmstart {

enum class Use {
  kHessian,     // the loss, the gradient and the Hessian each get their own coefficient
  kFreshSteps,  // the Hessian shares the gradient's
  kOneFunction  // all share one, so that on fixed samples each is the derivative of the one before
};

struct Estimator {
  kernels::Control control;
  kernels::Importance importance;
  double gain = 1;  // as FittedControl::gain
};

/// For the problem's point. What the options leave open, it takes where that pays.
Estimator choose_estimator(kernels::Backend& backend, SampledProblem sampled,
                           const EstimateOptions& estimate, Use use);

/// Sets the result's `control` and `importance`.
void report(const Estimator& estimator, const EstimateOptions& estimate, HessianResult& result);

}  // namespace warmstart
