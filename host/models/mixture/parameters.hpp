// A mixture's free parameters as one vector: the basis row by row, the means, the factors each row
// by row, and the logarithms of the weights.
#pragma once

#include "host/models/score/subspaces.hpp"
#include "warmstart/objective.hpp"

namespace warmstart {

/// The free ones, in order.
std::vector<Block> blocks_of(const Model& model);
Index parameter_count(const Model& model);

Vector parameters_of(const Model& model);
Model with_parameters(Model model, const Vector& parameters);

}  // namespace warmstart
