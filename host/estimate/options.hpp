// Checks of the options that every model shares. They throw std::invalid_argument.
#pragma once

#include "warmstart/estimate.hpp"

namespace warmstart {

void validate_options(const EstimateOptions& estimate);

}  // namespace warmstart
