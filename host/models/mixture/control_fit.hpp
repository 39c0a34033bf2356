// The control's coefficients, from a short pilot run on samples that nothing else uses.
#pragma once

#include "host/models/mixture/integrand.hpp"

namespace warmstart {

enum class ControlFor {
  kHessian,     // the loss, the gradient and the Hessian each get their own coefficient
  kFreshSteps,  // the Hessian shares the gradient's
  kOneFunction  // all share one, so that on fixed samples each is the derivative of the one before
};

/// Fits a control at the problem's point, for runs of about so many samples, and gives it to the
/// problem. A coefficient is 0 where the control would not pay.
FittedControl fit_control(kernels::Backend& backend, SampledProblem& sampled, ControlFor use,
                          std::uint64_t samples);

/// The multiply-adds of fit_control() for a Hessian.
double pilot_work(const SampledProblem& sampled, std::uint64_t samples);

}  // namespace warmstart
