// A two-layer ReLU network from scratch and after pretraining, beside its kernel's forecast.
#pragma once

#include "host/finetune/experiment.hpp"

namespace warmstart::finetune {

/// The loss of Theorem 6.1, at each held-out point.
inline Vector bounded_loss(const Vector& errors) { return errors.cwiseAbs().cwiseMin(1); }

struct ReluRun : Scores, Residuals {
  Score squared_risk = {};
  Score gain = {};                        // of fine-tuning over this run, if it is from scratch
  std::optional<double> risk_bound = {};  // absent unless the inputs have unit length
};

struct ReluTheory {
  double residual, residual_bound, unfittable, complexity;

  // Absent unless the inputs have unit length. The teachers' also need labels without noise.
  std::optional<double> move_bound = {}, teacher_bound = {};
  std::optional<double> sharp_teacher_bound = {}, scratch_teacher_bound = {};
};

struct KernelFigures {
  double smallest, largest;  // of H-infinity's positive eigenvalues
  Index rank;
  double start_gap, end_gap;  // |H(t) - H-infinity|
};

struct ReluArrays {
  Vector outputs;
  Neurons neurons;
  Matrix ntk, ntk_final;
};

/// The outcome of one draw.
struct ReluResult {
  ReluRun simulated;
  ReluRun untuned = {};  // its scores alone
  Index count = 0;
  Index samples = 0;  // the rows that measure the risk
  bool used_double = false;
  std::optional<Residuals> pretrain = {};  // absent if the weights were given
  std::optional<ReluRun> scratch = {};
  ReluTheory theory = {};
  KernelFigures kernel = {};
  Movement movement = {};
  std::optional<ReluArrays> arrays = {};
  std::string history = {};
  std::vector<std::string> warnings = {};
};

/// Host memory for one repeat.
double relu_repeat_bytes(const Experiment& experiment);

/// A result for each count.
std::vector<ReluResult> run_relu(const Experiment& experiment, const Repeat& repeat,
                                 kernels::Backend& backend);

}  // namespace warmstart::finetune
