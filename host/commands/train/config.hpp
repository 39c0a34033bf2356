// The tables of a `train` file.
#pragma once

#include "host/commands/problem_config.hpp"
#include "host/commands/sample_config.hpp"
#include "host/run/watcher.hpp"
#include "warmstart/objective.hpp"
#include "warmstart/train.hpp"

namespace warmstart {

struct Phase {
  std::string table;  // of its data
  Data data;
  Loss loss;
  std::function<void(Model&)> prepare;  // changes a model for this phase; may be empty
  Descent descent;
  std::function<Data(Index start)> redraw = {};  // if each start has its own data
};

/// [starts]: the whole run repeated, and from models that were pretrained badly on purpose.
struct Starts {
  Index count = 1;
  std::uint64_t underfit_steps = 0;  // 0 leaves that model out
  std::uint64_t overfit_count = 0;
  bool data = false;  // each start draws the finite data anew
};

struct TrainExperiment {
  std::optional<Phase> pretrain;
  std::optional<Phase> fewshot;
  EstimateOptions estimate;
  const FamilyKeys* keys = nullptr;
  std::optional<Starts> starts;
  std::optional<SampleOptions> sample;
  Data source;    // without pretraining, the mixture that the model starts from; may be empty
  Vector offset;  // what `center` took from every point; empty if nothing
  Watcher* watcher = nullptr;

  /// The starting model of a start, from its draw_of(). May add warnings.
  std::function<Model(Index start, std::uint64_t draw, std::vector<std::string>& warnings)> model;

  [[nodiscard]] const Phase& phase(const std::string& name) const {
    return name == "pretrain" ? *pretrain : *fewshot;
  }
  /// What a start's random values depend on, beside the data's seed. With [starts], another
  /// estimate.seed gives other starts.
  [[nodiscard]] std::uint64_t draw_of(Index start) const {
    return starts && estimate.seed != 0
               ? Draws{estimate.seed, static_cast<std::uint64_t>(start)}.key()
               : start;
  }
  [[nodiscard]] bool abandoned() const { return watcher != nullptr && watcher->abandoned; }
};

Keys train_keys();
TrainExperiment load_train_experiment(Config& config, int threads);

}  // namespace warmstart
