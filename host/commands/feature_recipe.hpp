// The keys of [model] for random features.
#pragma once

#include "host/commands/recipe.hpp"

namespace warmstart {

Keys feature_keys();

/// Whether the file's model has that family.
bool has_features(const Section& root);

class FeatureRecipe {
 public:
  FeatureRecipe(Section& root, Config& config, Dimensions& dimensions, std::uint64_t seed);

  /// `start` gives each start its own random values.
  [[nodiscard]] Features make(Index dim, std::uint64_t start) const;

  Index width = 0;

 private:
  std::uint64_t seed_;
  Activation activation_;
  Recipe projection_, readout_, embedding_;
};

}  // namespace warmstart
