// Every descent that a `train` file asks for.
#pragma once

#include "host/commands/train/config.hpp"
#include "host/models/score/generate.hpp"

namespace warmstart {

struct TrainRun {
  Index start;
  std::string model;   // "good", "underfit" or "overfit"
  std::string phase;   // "pretrain" or "fewshot"
  TrainResult result;  // keeps its matrices for the first start alone
  std::optional<Generated> generated;
};

using Runs = std::vector<TrainRun>;

/// A row of history.csv, by its columns.
Json history_json(const TrainRun& run, const HistoryRow& row, const Descent& descent);

/// In the order in which they ran. A run that diverges or is abandoned is the last.
Runs run_training(const TrainExperiment& experiment, const RunOptions& run,
                  std::vector<std::string>& warnings);

}  // namespace warmstart
