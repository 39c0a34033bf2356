// The keys of [model] for random features.
#pragma once

#include "host/models/score/keys/recipe.hpp"

namespace warmstart {

Keys feature_keys();

/// Whether the file's model has that family.
bool has_features(const Section& root);

class FeatureRecipe {
 public:
  FeatureRecipe(Section& root, Config& config, Dimensions& dimensions, std::uint64_t seed);

  /// A random projection is scaled to `data`, which may be empty. `start` gives each start its own
  /// random values.
  [[nodiscard]] Features make(Index dim, const Data& data, std::uint64_t start) const;

  [[nodiscard]] bool has_embedding() const { return embedding_.kind != Recipe::kNone; }

  Index width = 0;

 private:
  std::uint64_t seed_;
  bool scales_projection_;
  Features known_;  // all but the three matrices below
  Recipe projection_, readout_, embedding_;
};

}  // namespace warmstart
