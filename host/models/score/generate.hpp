// Points that a model generates, and what they say of it. `sample` and `train` share this.
#pragma once

#include "host/models/score/family.hpp"

namespace warmstart {

struct SampleOptions {
  Index count = 0;
  Reverse reverse;
  bool own_times = false;            // else generate() chooses them
  std::optional<bool> denoise = {};  // absent: only if it chooses to end early
  Index height = 0;                  // of a sample as an image; 0 for no picture
  Index width = 0;
  std::shared_ptr<const Matrix> start = {};  // one point a row
  bool start_from_data = false;
  Index paths = 1;  // from each start, one after another
};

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
  std::optional<double> wasserstein = {}, wasserstein_floor = {};  // if the data is a mixture
  Matrix truth = {},
         training = {};  // a few real points of each kind, to be drawn beside the samples
};

void keep(Archive& archive, Generated& generated);

/// What the model was trained on, where that is known.
struct Training {
  const Data& data;  // may be empty; its points are centred
  const std::optional<Data>& held_out;
  const Loss& loss;
  Vector center;  // what was taken from them; may be empty
};

/// As the public function.
Matrix sample_model(const Family& family, const Model& model, const Reverse& reverse,
                    std::int64_t count, std::uint64_t seed, const RunOptions& run);

Generated generate(const Family& family, const Model& model, const Training& training,
                   const SampleOptions& options, std::uint64_t seed, const RunOptions& run);

}  // namespace warmstart
