// A `finetune` file, checked and with its teachers made.
#pragma once

#include "host/commands/finetune/labels.hpp"
#include "host/commands/finetune/task_config.hpp"
#include "host/finetune/descent.hpp"

namespace warmstart {

enum class NetworkKind { kLinear, kDeepLinear, kRelu };
inline Names names_of(NetworkKind /*tag*/) { return {"linear", "deep-linear", "relu"}; }

enum class Init { kBalanced, kGaussian };
inline Names names_of(Init /*tag*/) { return {"balanced", "gaussian"}; }

enum class Dynamics { kAuto, kLayers, kRecursion, kFlow };
inline Names names_of(Dynamics /*tag*/) { return {"auto", "layers", "recursion", "flow"}; }

using finetune::Schedule;

struct LinearSettings {
  double depth = 1;  // whole, or infinite
  Index frozen = 0;
  Init init = Init::kBalanced;
  Dynamics dynamics = Dynamics::kAuto;  // resolved
  std::vector<double> depths;           // whose limits to report; ascending
  double c = 1;                         // of Theorem 4.2's g
  double delta = 1;
};

/// Inputs beside the training sample: the user's own, spare rows of task.inputs, or fresh draws.
struct OtherInputs {
  Index count = 0;
  std::shared_ptr<const Matrix> given;
  std::shared_ptr<const finetune::Distribution> distribution;
  Index first_spare = 0;  // without either, where they start in a draw's order of the rows

  /// Those from `skip` on, `taken` in number.
  [[nodiscard]] Matrix rows(const finetune::Task& task, const finetune::Draw& draw,
                            kernels::Purpose purpose, Index skip, Index taken) const;
};

/// Fewer left-over rows of task.inputs than this measure no risk.
inline constexpr Index kFewestRiskRows = 32;

/// Unless it is told how many to take, pretraining needs this many rows to be left over.
inline constexpr Index kFewestSpareRows = 2 * kFewestRiskRows;

struct FinetuneExperiment : TaskSettings {
  NetworkKind kind = NetworkKind::kLinear;
  LinearSettings linear;
  Index width = 0;
  double init_scale = 0;
  std::shared_ptr<const Matrix> weights;  // of a ReLU network that is pretrained already
  Vector signs;
  bool unit_inputs = false;  // as most bounds on a ReLU network assume
  bool scratch = false;      // also train a ReLU network from its random start

  Schedule descent, pretrain;
  OtherInputs pretraining, held_out;
  std::optional<Vector> pretraining_labels;  // of a ReLU network; by default the source's
  std::optional<HeldOutLabels> held_out_labels;
  bool shares_rows = false;  // some that would measure the risk may also be trained on
  Precision precision = Precision::kAuto;
  std::uint64_t seed = 0;
  std::vector<std::string> warnings;

  /// The rows of one draw's sample, and those that it was pretrained on.
  [[nodiscard]] finetune::RowKeys trained_rows(const Matrix& sample,
                                               const finetune::Draw& draw) const;
};

Keys finetune_keys();
FinetuneExperiment load_finetune_experiment(Config& config);

}  // namespace warmstart
