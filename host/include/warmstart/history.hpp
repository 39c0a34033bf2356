// How a descent steps and what it records, for every model. docs/training.md explains each part.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "warmstart/interval.hpp"

namespace warmstart {

enum class OptimizerKind { kGd, kMomentum, kAdam };

/// How a gradient becomes a step, as in Optax's sgd and adamw.
struct Optimizer {
  OptimizerKind kind = OptimizerKind::kGd;
  double momentum = 0.9;                       ///< for OptimizerKind::kMomentum
  std::array<double, 2> betas = {0.9, 0.999};  ///< for OptimizerKind::kAdam
  double weight_decay = 0;
};

/// The state after `step` steps.
struct HistoryRow {
  std::int64_t step = 0;
  double loss = 0;
  double loss_error = 0;
  double gradient_norm = 0;
  double gradient_error = 0;
  std::optional<double> step_size = {};  ///< of the step that led here
  std::optional<double> held_out = {};
  std::optional<double> subspace_error = {};
  std::optional<double> means_error = {};
  std::optional<double> smallest = {};  ///< beside any symmetry directions
  std::optional<double> largest = {};
  std::optional<double> excess = {};
  SpectrumEnd lowest = {};  ///< at the steps that measure them
  SpectrumEnd highest = {};
  Vector parameters = {};                          ///< the free ones, at the steps that keep them
  std::optional<Interval> smallest_interval = {};  ///< in the rows that have `lowest`
};

/// The first three count as converged.
enum class Stop { kTolerance, kNoise, kRounding, kSteps, kDiverged, kCallback, kBest };

/// Factors by which the gradient shrinks each step near the end.
struct Rate {
  std::optional<double> fitted;
  std::optional<double> predicted;  ///< by the Hessian, at the last step size
  std::optional<double> condition_number;
};

}  // namespace warmstart
