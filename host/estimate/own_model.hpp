// Checks of a user's own model, before any result rests on it.
#pragma once

#include "warmstart/objective.hpp"

namespace warmstart {

/// Sets the model's precision. Throws std::invalid_argument for what is certainly wrong, and
/// returns warnings of what may be.
std::vector<std::string> prepare_own_model(Objective& objective, const Vector& point,
                                           const EstimateOptions& estimate);

}  // namespace warmstart
