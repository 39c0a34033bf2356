// Checks a mixture at the door. Both throw std::invalid_argument with a key and a remedy.
#pragma once

#include "host/models/mixture/size.hpp"
#include "host/models/score/validate.hpp"

namespace warmstart {

void validate_model(const Model& model);

/// Settings, limits, and the matrices' shapes and values; not memory.
void validate(const Problem& problem, const EstimateOptions& estimate);

}  // namespace warmstart
