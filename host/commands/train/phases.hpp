// Every descent that a `train` file asks for.
#pragma once

#include "host/commands/train/config.hpp"

namespace warmstart {

/// Samples from a trained model, and how near they lie to what it was trained on.
struct Generated {
  Matrix samples;
  std::optional<double> distance;           // mean, to the nearest training point
  std::optional<double> held_out_distance;  // the same for real points that it never saw
};

struct TrainRun {
  Index start;
  std::string model;   // "good", "underfit" or "overfit"
  std::string phase;   // "pretrain" or "fewshot"
  TrainResult result;  // keeps its matrices for the first start alone
  std::optional<Generated> generated;
};

/// A row of history.csv, by its columns.
Json history_json(const TrainRun& run, const HistoryRow& row);

/// In the order in which they ran. A run that diverges or is abandoned is the last.
std::vector<TrainRun> run_training(const TrainExperiment& experiment, const RunOptions& run,
                                   std::vector<std::string>& warnings);

}  // namespace warmstart
