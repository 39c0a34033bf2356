// The settings of a fine-tuning experiment. Symbols and names follow docs/finetuning.md.
#pragma once

#include <set>

#include "host/finetune/descent.hpp"
#include "host/finetune/held_out.hpp"
#include "host/finetune/task.hpp"

namespace warmstart::finetune {

enum class NetworkKind { kLinear, kDeepLinear, kRelu };
enum class Init { kBalanced, kGaussian };
enum class Dynamics { kAuto, kLayers, kRecursion, kFlow };

struct LinearSettings {
  double depth = 1;  // whole, or infinite
  Index frozen = 0;
  Init init = Init::kBalanced;
  Dynamics dynamics = Dynamics::kRecursion;  // never kAuto
  std::set<double> depths;                   // whose limits to report
  Concentration concentration;
  std::optional<double> ridge;  // absent: by cross-validation
};

/// Fewer left-over rows of the task than this measure no risk.
inline constexpr Index kFewestRiskRows = 32;

/// Unless it is told how many to take, pretraining needs this many, and takes at most half.
inline constexpr Index kFewestSpareRows = 2 * kFewestRiskRows;

inline constexpr const char* kNoRowsLeft =
    "too few rows are left that the network was not trained on, so they give no risk or test "
    "error; give other rows as task.held_out";

struct Experiment {
  Task task;
  Index dim = 0;
  std::vector<Index> counts;  // ascending
  Index repeats = 1;
  std::uint64_t seed = 0;

  NetworkKind kind = NetworkKind::kLinear;
  LinearSettings linear;
  Index width = 1;
  double init_scale = 0;
  std::optional<Neurons> neurons;  // of a ReLU network that is pretrained already
  bool scratch = false;            // also train a ReLU network from its random start
  Precision precision = Precision::kAuto;

  Schedule descent, pretrain;
  OtherInputs pretraining, held_out;
  bool shares_rows = false;  // some rows that would measure the risk may also be trained on
};

/// Measures the risk on `count` fresh inputs, or on as many of the task's rows as training leaves.
void hold_out(Experiment& experiment, Index count);

/// Sets `shares_rows`. Throws std::invalid_argument if held-out labels are among the rows that the
/// source was fitted to.
void find_shared_rows(Experiment& experiment, const RowKeys& source_rows);

/// One repeat of an experiment: a network is pretrained, then fine-tuned at each count.
struct Repeat {
  Draw draw;
  int threads = 1;
  Progress progress = {};
  Checkpoints* checkpoints = nullptr;

  /// Only the first repeat at the last count keeps its history and its weights.
  [[nodiscard]] bool shows(const Experiment& experiment, Index count) const {
    return draw.repeat == 0 && count == experiment.counts.back();
  }
};

}  // namespace warmstart::finetune
