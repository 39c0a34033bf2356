// The options that every model shares: their checks, and what their defaults stand for.
#pragma once

#include "host/estimate/batches.hpp"
#include "warmstart/estimate.hpp"

namespace warmstart {

/// Throws std::invalid_argument.
void validate_options(const EstimateOptions& estimate,
                      std::uint64_t fewest_samples = kFewestSamples);

/// With kDefaultSamples in place of kAutoSamples.
EstimateOptions with_count(EstimateOptions estimate);

/// With the plain estimator: independent draws from the problem's own laws, and no control.
EstimateOptions plain(EstimateOptions estimate);

/// By default always, but for the plain estimator.
bool draws_by_importance(const EstimateOptions& estimate);

}  // namespace warmstart
