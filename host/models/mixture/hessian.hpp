// hessian() for a mixture.
#pragma once

#include "host/runtime/backends.hpp"
#include "warmstart/hessian.hpp"

namespace warmstart {

/// Ignores `run.backend`. The exact method runs on the CPU whatever the back end.
HessianResult hessian_on(const Workers& given, const Problem& problem,
                         const EstimateOptions& estimate, const RunOptions& run = {});

}  // namespace warmstart
