// One phase of gradient descent. docs/training.md explains the options and results.
#pragma once

#include "warmstart/hessian.hpp"
#include "warmstart/history.hpp"

namespace warmstart {

struct Descent {
  std::int64_t steps = 1000;
  std::optional<double> step_size = {};  ///< absent: from the curvature
  /// On the gradient's norm. Absent: from the problem's scale, and the noise floor also ends the
  /// descent. 0: take every step.
  std::optional<double> tolerance = {};
  double means_rate = 1;               ///< multiplies the means' steps
  bool fresh_samples = true;           ///< false: the same samples at every step
  std::int64_t eigenvalues_every = 0;  ///< steps between extreme eigenvalues in the history
  bool predict_rate = true;            ///< from a Hessian at the end, where that is small
  std::optional<Data> held_out = {};   ///< default: the mixture behind a finite draw
  Optimizer optimizer = {};
  std::optional<double> target_error = {};  ///< for TrainResult::steps_to_target
  std::int64_t keep_every = 0;              ///< steps between parameters in the history

  /// Called with each row of the history and its model. True ends the descent.
  std::function<bool(const HistoryRow&, const Model&)> callback = {};

  std::vector<Eigen::Index> frozen_subspaces = {};  ///< of a mixture, numbered from 0
  double anchor = 0;            ///< adds anchor |parameters - start|^2 / 2, for a mixture
  Eigen::Index rank = 0;        ///< above 0, a mixture's basis moves by a LowRank alone
  bool early_stopping = false;  ///< end at TrainResult::best
};

/// The basis is its start plus BC.
struct LowRank {
  Matrix b;  ///< D x rank
  Matrix c;  ///< rank x d
};

/// The model of one step, measured as the last one is in TrainResult.
struct Baseline {
  std::int64_t step = 0;
  Measured loss = {};
  std::optional<Measured> held_out = {};
  std::optional<Measured> excess = {};
};

struct TrainResult {
  std::string backend;
  std::string device;
  Method method = Method::kAuto;           ///< as run
  Precision precision = Precision::kAuto;  ///< at the end
  double seconds = 0;

  Model model;  ///< after divergence, the last sound one
  Stop stop = Stop::kSteps;
  std::string divergence;  ///< the step and the cause, if that is why it stopped
  double tolerance = 0;    ///< as used
  Measured loss;           ///< on samples that the training did not see
  std::optional<Measured> held_out;
  Rate rate;
  std::vector<HistoryRow> history;  ///< every step; for random features, steps on a log scale
  std::vector<std::string> warnings;
  std::optional<Measured> excess =
      {};  ///< the score loss against the true mixture, if that is known
  std::optional<std::int64_t> steps_to_target = {};
  bool controlled = false;    ///< the last steps took the control variate
  bool importance = false;    ///< as in HessianResult
  std::uint64_t samples = 0;  ///< a step, or for random features in all
  std::optional<Baseline> untuned = {};
  std::optional<Baseline> best = {};  ///< chosen and measured on different samples
  Vector angles = {};                 ///< between the model's subspaces and the data's, in degrees
  LowRank low_rank = {};

  [[nodiscard]] bool converged() const { return stop < Stop::kSteps; }
  [[nodiscard]] std::int64_t steps() const { return history.back().step; }
};

/// Starts at `problem.model` and moves what is free there. `estimate.samples` is per step, or
/// for random features the total. Throws as hessian() does; divergence is a result, not an
/// exception.
TrainResult train(const Problem& problem, const Descent& descent, const EstimateOptions& estimate,
                  const RunOptions& run = {});

}  // namespace warmstart
