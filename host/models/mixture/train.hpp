// train() for a mixture.
#pragma once

#include "host/models/mixture/validate.hpp"
#include "host/runtime/backends.hpp"
#include "warmstart/train.hpp"

namespace warmstart {

/// All the checks that need no matrix.
void check_training(const ProblemSize& size, const Descent& descent,
                    const EstimateOptions& estimate, int threads, const std::string& table);

/// Ignores `run.backend`.
TrainResult train_on(const Workers& workers, const Problem& problem, const Descent& descent,
                     const EstimateOptions& estimate, const RunOptions& run = {});

}  // namespace warmstart
