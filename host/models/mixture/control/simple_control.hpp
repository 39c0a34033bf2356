// The mean of a simple mixture's control, in closed form.
#pragma once

#include "host/models/mixture/control/control.hpp"

namespace warmstart {

std::shared_ptr<const ControlMean> simple_control_mean(const SampledProblem& sampled);

/// From columns of sums with SumLayout::gaps to the layout of this shape, which has no control.
Matrix with_gaps_folded(const kernels::Shape& shape, const Matrix& sums);

}  // namespace warmstart
