// Random features as [model] asks for them.
#pragma once

#include "host/models/score/keys/family_keys.hpp"

namespace warmstart {

std::unique_ptr<ModelRecipe> read_features(Section& root, Config& config, Dimensions& dimensions,
                                           std::uint64_t seed);

}  // namespace warmstart
