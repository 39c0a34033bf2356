// The descents of fine-tuning, with their step sizes and their guards against divergence. Both the
// command and the claims run these. A step that diverges throws std::invalid_argument.
#pragma once

#include "host/finetune/networks.hpp"
#include "host/finetune/ntk.hpp"
#include "host/finetune/relu.hpp"
#include "host/runtime/session.hpp"

namespace warmstart::finetune {

struct Schedule {
  std::string table;  // for messages
  std::int64_t steps = 0;
  std::optional<double> step_size;  // absent for "auto"
};

/// Whether history.csv has a row for this step. Runs above 100,000 steps are thinned evenly.
inline bool in_history(std::int64_t step, std::int64_t steps) {
  return step == steps || step % ((steps - 1) / 100'000 + 1) == 0;
}

/// The cells of such a row. NaN is an empty one.
std::string history_cells(std::int64_t step, std::initializer_list<double> figures);

using Progress = std::function<void(const std::string& stage, double share)>;

struct Descended {
  Vector parameters;
  Vector predictor;
  double loss = 0;
  double step_size = 0;

  void keep(Archive& archive);
};

/// Descents of linear networks, one after another. A resumed run asks for them all again, and gets
/// the finished ones back.
class LinearDescents {
 public:
  using Row = std::function<std::string(std::int64_t step, const Trajectory&)>;

  explicit LinearDescents(Checkpoints* checkpoints = nullptr, Progress progress = {});

  /// The automatic step is `safe_step`. If that proves too long it is halved, and the descent
  /// starts over. With `flow`, a step follows gradient flow for its size in time.
  Descended run(const Network& network, const Sample& sample, const Schedule& schedule,
                double safe_step, bool flow, const Row& row = {});

  std::string history;  // the rows of the last descent that asked for them

 private:
  /// Goes on from `step_` to the schedule's end, unless the loss passes `ceiling` first.
  void take_steps(Trajectory& path, const Schedule& schedule, bool flow, double ceiling,
                  const Row& row);

  Progress progress_;
  std::vector<Descended> finished_;
  std::size_t next_ = 0;  // the place in finished_ of the next descent that is asked for

  // The descent under way, as a checkpoint holds it.
  std::int64_t step_ = 0;
  double size_ = 0;
  Vector place_;
  Resumable resumable_;
};

/// The norm of y - f(X) before and after a ReLU network's descent.
struct Residuals {
  double step_size = 0;
  double start = 0;
  double residual = 0;

  /// By more than rounding.
  [[nodiscard]] bool grew(const Vector& labels) const;
};

/// One descent of a ReLU network, from where it stands. The automatic step is 1 / curvature.
class ReluDescent {
 public:
  /// Pretraining gives no `kernel`, since its own is far too large to form.
  ReluDescent(Relu& network, const Sample& sample, Schedule schedule,
              const Kernel* kernel = nullptr);

  /// Takes the steps up to `until`. `seen` gets each one's residual; `paused` is as in Relu.
  void run_to(std::int64_t until, const std::function<void(double)>& seen = {},
              const std::function<void()>& paused = {});

  /// Throws if the residual has grown, and the step is too long for the curvature.
  [[nodiscard]] Residuals end() const;

  [[nodiscard]] double residual() const { return (labels_ - network.outputs()).norm(); }

  Relu& network;
  double step_size = 0;
  double start = 0;  // the first residual
  std::int64_t step = 0;

  // Given a kernel: what it predicts, and the network's own first distance from it.
  Kernel::Forecast forecast = {};
  double start_gap = 0;

 private:
  [[nodiscard]] std::invalid_argument diverged() const;

  const Vector& labels_;
  Schedule schedule_;
  double curvature_ = 0;  // that decides whether a step is stable
};

}  // namespace warmstart::finetune
