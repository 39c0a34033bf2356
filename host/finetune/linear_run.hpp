// Linear and deep linear fine-tuning, simulated and in closed form.
#pragma once

#include "host/finetune/experiment.hpp"

namespace warmstart::finetune {

struct Predictor : Scores {
  Vector beta;
};

/// Where descent stands after its steps.
struct Simulated : Predictor {
  double step_size;
  bool converged;
  double gap;  // to the limit, over the larger of the limit's norm and the source's
};

struct LinearPretraining {
  double step_size;
  double error;  // the distance to the source, over its norm
};

/// The outcome of one draw.
struct LinearResult {
  Index count = 0;
  Index samples = 0;  // the rows that measure the risk or the test error
  Index rank = 0;
  std::optional<LinearPretraining> pretrain;  // of Gaussian layers
  std::optional<Simulated> simulated;         // at a finite depth
  Predictor theory, scratch;                  // the limits from the source, and from zero
  Predictor untuned, ridge;  // the network's start, and the ridge towards the source
  double ridge_penalty = 0;
  Score gain;                                         // the risk from scratch, less the theory's
  std::optional<double> scale;                        // of the source, with frozen layers
  std::map<double, std::optional<Predictor>> limits;  // by depth, with every layer free
  std::optional<RankBounds> rank_bounds;              // at depth 1
  std::optional<DepthBounds> depth_bounds;            // at any other
  bool bounds_apply = false;                          // they assume labels without noise
  std::string history;
  std::vector<std::string> warnings;
};

/// Host memory for one repeat.
double linear_repeat_bytes(const Experiment& experiment);

/// A result for each count.
std::vector<LinearResult> run_linear(const Experiment& experiment, const Repeat& repeat);

}  // namespace warmstart::finetune
