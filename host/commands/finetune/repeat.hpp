// One repeat of a `finetune` experiment: a network is pretrained, then fine-tuned at each count.
#pragma once

#include "host/commands/finetune/config.hpp"
#include "host/run/finished_run.hpp"
#include "host/runtime/session.hpp"

namespace warmstart {

// NOLINTNEXTLINE(bugprone-exception-escape): the destructor of Json allocates
struct DrawOutcome {
  Json result;
  std::vector<std::string> warnings;  // the same words for every draw that has the cause

  /// What the learning curve takes in place of the result's figures of the same names.
  Json for_curve = Json::object();

  // Files by name, only for the draw that is shown.
  std::map<std::string, Matrix> matrices;
  std::map<std::string, Vector> vectors;
  std::string history;

  void keep(Archive& archive) {
    archive("result", result);
    archive("warnings", warnings);
    archive("history", history);
    archive.pairs("matrices", matrices);
    archive.pairs("vectors", vectors);
  }
};

inline constexpr const char* kNoRowsLeft =
    "too few rows are left that the network was not trained on, so they give no risk or test "
    "error; give other rows as task.held_out";

struct Repeat {
  finetune::Draw draw;
  int threads = 1;
  std::function<void(const std::string& stage, double share)> progress;
  Checkpoints* checkpoints = nullptr;

  /// The result's top level and the files describe the first repeat at the last count.
  [[nodiscard]] bool shows(const FinetuneExperiment& experiment, Index count) const {
    return draw.repeat == 0 && count == experiment.counts.back();
  }
};

/// Host memory for one repeat, and the repeat itself, with an outcome for each count.
double linear_repeat_bytes(const FinetuneExperiment& experiment);
std::vector<DrawOutcome> run_linear_repeat(const FinetuneExperiment& experiment,
                                           const Repeat& repeat);

double relu_repeat_bytes(const FinetuneExperiment& experiment);
std::vector<DrawOutcome> run_relu_repeat(const FinetuneExperiment& experiment, const Repeat& repeat,
                                         kernels::Backend& backend);

}  // namespace warmstart
