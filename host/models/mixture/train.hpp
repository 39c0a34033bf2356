// train() for callers that hold a back end.
#pragma once

#include "host/models/mixture/validate.hpp"
#include "host/runtime/backends.hpp"
#include "warmstart/train.hpp"

namespace warmstart {

/// The checks that need no matrix. `table` names the options in messages.
void check_training(const ProblemSize& size, const Descent& descent,
                    const EstimateOptions& estimate, int threads, const std::string& table);

/// Ignores `run.backend`.
TrainResult train_on(const Workers& workers, const Problem& problem, const Descent& descent,
                     const EstimateOptions& estimate, const RunOptions& run = {});

}  // namespace warmstart
