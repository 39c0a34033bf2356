// The mean of a union's control. With the posteriors fixed, every derivative is a quadratic in the
// centre and the normals, so a few records of draws for each time give its mean exactly.
#pragma once

#include "host/models/mixture/control/control.hpp"

namespace warmstart {

std::shared_ptr<const ControlMean> union_control_mean(const SampledProblem& sampled);

}  // namespace warmstart
