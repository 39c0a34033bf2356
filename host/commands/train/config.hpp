// The tables of a `train` file.
#pragma once

#include "host/commands/problem_config.hpp"
#include "host/commands/sample_config.hpp"
#include "warmstart/train.hpp"

namespace warmstart {

struct Phase {
  std::string table;  // of its data
  Data data;
  Loss loss;
  Free free = Free::kBasis;
  Descent descent;
};

/// [starts]: the whole run repeated, and from models that were pretrained badly on purpose.
struct Starts {
  Index count = 1;
  std::uint64_t underfit_steps = 0;  // 0 leaves that model out
  std::uint64_t overfit_count = 0;
};

struct TrainExperiment {
  std::optional<Phase> pretrain;
  std::optional<Phase> fewshot;
  EstimateOptions estimate;
  std::optional<Starts> starts;
  std::optional<SampleOptions> sample;
  Vector offset;  // what `center` took from every point; empty if nothing

  /// The starting model of each start. May add warnings.
  std::function<Model(Index start, std::vector<std::string>& warnings)> model;
};

Keys train_keys();
TrainExperiment load_train_experiment(Config& config, int threads);

}  // namespace warmstart
