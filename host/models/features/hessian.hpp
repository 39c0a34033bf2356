// hessian() for random features.
#pragma once

#include "host/runtime/backends.hpp"
#include "warmstart/hessian.hpp"

namespace warmstart {

/// Ignores `run.backend`.
HessianResult feature_hessian(const Workers& workers, const Problem& problem,
                              const EstimateOptions& estimate, const RunOptions& run = {});

/// v -> H v for a matrix-free result, on its samples again. Threads may share it.
std::function<Vector(const Vector&)> replayed_feature_product(const HessianResult& result,
                                                              Problem problem,
                                                              const EstimateOptions& estimate,
                                                              int threads);

}  // namespace warmstart
