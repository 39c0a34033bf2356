// What a descent records, for every model. docs/training.md explains each part.
#pragma once

#include <cstdint>
#include <optional>

namespace warmstart {

/// The state after `step` steps.
struct HistoryRow {
  std::int64_t step = 0;
  double loss = 0;
  double loss_error = 0;
  double gradient_norm = 0;
  double gradient_error = 0;
  std::optional<double> step_size;  ///< of the step that led here
  std::optional<double> held_out;
  std::optional<double> subspace_error;
  std::optional<double> means_error;
  std::optional<double> smallest;
  std::optional<double> largest;
};

/// The first three count as converged.
enum class Stop { kTolerance, kNoise, kRounding, kSteps, kDiverged };

/// Factors by which the gradient shrinks each step near the end.
struct Rate {
  std::optional<double> fitted;
  std::optional<double> predicted;  ///< by the Hessian, at the last step size
  std::optional<double> condition_number;
};

}  // namespace warmstart
