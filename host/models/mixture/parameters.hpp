// A model's free parameters as one vector: the basis row by row, the means, the factors each row by
// row, and the logarithms of the weights. Random features have their readout, row by row.
#pragma once

#include "host/models/score/subspaces.hpp"
#include "warmstart/objective.hpp"

namespace warmstart {

struct FreeBlocks {
  bool basis = false, means = false, factors = false, weights = false;
};

/// Of a mixture.
FreeBlocks free_blocks(const Model& model);
void set_free(Model& model, const FreeBlocks& free);

/// D.
Index dim_of(const Model& model);

/// The free ones, in order.
std::vector<Block> blocks_of(const Model& model);
Index parameter_count(const Model& model);

Vector parameters_of(const Model& model);
Model with_parameters(Model model, const Vector& parameters);

}  // namespace warmstart
