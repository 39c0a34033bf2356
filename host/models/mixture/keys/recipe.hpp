// A mixture as [model] asks for it.
#pragma once

#include "host/models/score/keys/family_keys.hpp"

namespace warmstart {

std::unique_ptr<ModelRecipe> read_mixture(Section table, Config& config, Dimensions& dimensions,
                                          const DataRecipe* data);

/// A word, or a list of blocks. The default is stored.
FreeBlocks read_free(Section& table, const FreeBlocks& otherwise);

/// Stores these as the table's `free`, unless it has one.
void ensure_free(toml::table& table, const FreeBlocks& free);

}  // namespace warmstart
