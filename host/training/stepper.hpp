// Gradient descent as a state and a step: the step size, the guard and the stopping rule.
#pragma once

#include "host/training/ending.hpp"
#include "host/training/optimizer.hpp"

namespace warmstart {

/// Everything that changes from step to step.
struct DescentState {
  std::int64_t step = 0;
  Vector point;
  Evaluation at;  // the point's
  double step_size = 0;
  double first_loss = 0;
  double tolerance = 0;
  std::optional<Stop> stop;
  std::string divergence;

  Vector stiffest;  // the power iteration's vector
  double curvature = 0;
  double damping = 1;  // the share of 1 / curvature that the guard allows
  Rounding rounding;

  Inertia inertia;
  Vector adapted_at;  // where the guide last tuned the estimates; empty for the start
  bool in_double = false;
  NoiseFloor floor;

  /// Between steps of a descent that has not stopped.
  void keep(Archive& archive);
};

class Stepper {
 public:
  /// Throws std::runtime_error if the loss at the start overflows.
  Stepper(const DescentContext& context, Vector start);

  /// Moves once, or stays and either sets `stop` or changes to float64.
  void step();

  [[nodiscard]] const DescentState& state() const { return state_; }

  /// The guide's scale of the loss.
  [[nodiscard]] double scale() const { return scale_; }

  /// The largest curvature at the last point, in size. It takes a dozen gradients.
  double final_curvature();

  void interrupt() { state_.stop = Stop::kCallback; }

  /// Ends the descent at an earlier step, which `step_size` led to.
  void return_to(const BestStep& best, double step_size);

  /// Goes on from a state that a checkpoint held.
  void restore(DescentState state);

 private:
  [[nodiscard]] std::uint64_t samples_of(std::int64_t step) const;
  bool move_to_double();
  void measure_curvature(int iterations);
  void guarded_step();
  void fixed_step(double step_size);
  [[nodiscard]] Move move_of(double step_size) const;
  void accept(Vector point, Inertia inertia, Evaluation at, double step_size);
  void check_stop();

  const DescentContext& context_;
  Objective& objective_;
  const DescentOptions& descent_;
  double scale_ = 0;
  double start_size_ = 0;  // of the loss, against which divergence is judged
  DescentState state_;
};

}  // namespace warmstart
