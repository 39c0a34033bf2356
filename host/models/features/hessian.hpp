// The whole Hessian of random features.
#pragma once

#include "host/runtime/backends.hpp"
#include "warmstart/hessian.hpp"

namespace warmstart {

/// Ignores `run.backend`.
HessianResult feature_hessian(const Workers& workers, const Problem& problem,
                              const EstimateOptions& estimate, const RunOptions& run = {});

}  // namespace warmstart
