// Checks of the options that every model shares. They throw std::invalid_argument.
#pragma once

#include "host/estimate/batches.hpp"
#include "warmstart/estimate.hpp"

namespace warmstart {

void validate_options(const EstimateOptions& estimate,
                      std::uint64_t fewest_samples = kFewestSamples);

}  // namespace warmstart
