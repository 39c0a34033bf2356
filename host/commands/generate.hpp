// Points that a model generates, and what they say of it. `sample` and `train` share this.
#pragma once

#include "host/commands/sample_config.hpp"

namespace warmstart {

struct Generated {
  Matrix samples;
  std::optional<double> distance = {};           // mean, to the nearest of the user's points
  std::optional<double> held_out_distance = {};  // the same for real points that it never saw
  std::optional<double> memorized = {};          // the share, if there are training points
  std::optional<double> chance = {};             // the same for real points that it never saw
  std::optional<double> same_mode = {};          // the share of the pairs of paths from one start
  double t_low = 0, t_high = 0;                  // of the reverse process
  Index starts = 0;                              // that differ
  std::vector<std::string> warnings = {};
};

void keep(Archive& archive, Generated& generated);

/// What the model was trained on, where that is known.
struct Training {
  const Data& data;  // may be empty; its points are centred
  const std::optional<Data>& held_out;
  Vector center;  // what was taken from them; may be empty
};

Generated generate(const Model& model, const Training& training, const SampleOptions& options,
                   std::uint64_t seed, const RunOptions& run);

/// Adds `memorized` and `same_mode` with their intervals, where they exist.
void add_shares(Json& json, const Generated& generated, const SampleOptions& options);

/// Throws std::invalid_argument for features that cannot follow the data through time.
void require_generative(bool has_embedding);

}  // namespace warmstart
