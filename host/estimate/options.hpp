// Checks of the options that every model shares. They throw std::invalid_argument.
#pragma once

#include "warmstart/objective.hpp"

namespace warmstart {

void validate_options(const EstimateOptions& estimate);

/// The same for a user's own model at a point. It also sets the model's precision.
void prepare_own_model(Objective& objective, const Vector& point, const EstimateOptions& estimate);

}  // namespace warmstart
