#include "host/finetune/descent.hpp"

#include "host/bad_input.hpp"
#include "host/estimate/lanczos.hpp"

namespace warmstart::finetune {
namespace {

/// A residual has diverged at this many times its start.
constexpr double kDiverged = 1e3;

}  // namespace

std::string history_cells(std::int64_t step, std::initializer_list<double> figures) {
  std::string cells = std::to_string(step);
  for (const double figure : figures)
    cells += std::isnan(figure) ? "," : fmt::format(",{}", figure);
  return cells;
}

void Descended::keep(Archive& archive) {
  archive("parameters", parameters);
  archive("predictor", predictor);
  archive("loss", loss);
  archive("step_size", step_size);
}

LinearDescents::LinearDescents(Checkpoints* checkpoints, Progress progress)
    : progress_(std::move(progress)), resumable_(checkpoints, "linear", [this](Archive& archive) {
        archive("finished", finished_);
        archive("step", step_);
        archive("size", size_);
        archive("place", place_);
        archive("history", history);
      }) {}

void LinearDescents::take_steps(Trajectory& path, const Schedule& schedule, bool flow,
                                double ceiling, const Row& row) {
  if (step_ > 0) {
    path.go_to(place_);
  } else if (row) {
    history = row(0, path);
  }
  while (step_ < schedule.steps && path.loss() <= ceiling) {
    if (progress_ && step_ % 64 == 63) {
      place_ = path.place();  // for any checkpoint that the report takes
      progress_(schedule.table, static_cast<double>(step_) / static_cast<double>(schedule.steps));
    }
    flow ? path.flow(size_) : path.step(size_);
    ++step_;
    if (row && in_history(step_, schedule.steps)) history += row(step_, path);
  }
  step_ = 0;
}

Descended LinearDescents::run(const Network& network, const Sample& sample,
                              const Schedule& schedule, double safe_step, bool flow,
                              const Row& row) {
  if (next_ < finished_.size()) return finished_[next_++];
  if (step_ == 0) size_ = schedule.step_size.value_or(safe_step);
  for (; size_ > 0; size_ /= 2) {
    Trajectory path(network, sample);
    constexpr double kLossRounding = 1e-9;
    constexpr double kLabelRounding = 1e-20;
    const double start =
        path.loss() * (1 + kLossRounding) + kLabelRounding * sample.y.squaredNorm();
    if (!std::isfinite(start)) break;
    take_steps(path, schedule, flow, kDiverged * kDiverged * start, row);
    if (path.loss() <= start) {
      finished_.push_back({.parameters = path.parameters(),
                           .predictor = path.predictor(),
                           .loss = path.loss(),
                           .step_size = size_});
      return finished_[next_++];
    }
    if (schedule.step_size) {
      throw bad_input(
          R"({0}.step_size = {1:g} diverges; lower it to about {2:.2g}, or set it to "auto")",
          schedule.table, size_, std::min(safe_step, size_ / 2));
    }
  }
  throw bad_input("the network's outputs overflow; lower network.init_scale or network.depth");
}

bool Residuals::grew(const Vector& labels) const {
  constexpr double kLeastGrowth = 1.001;
  constexpr double kFloatRounding = 1e-6;
  return residual > kLeastGrowth * start + kFloatRounding * labels.norm();
}

ReluDescent::ReluDescent(Relu& network, const Sample& sample, Schedule schedule,
                         const Kernel* kernel)
    : network(network), labels_(sample.y), schedule_(std::move(schedule)) {
  start = residual();
  // Pretraining's kernel is near X X' / 2 at most.
  curvature_ = kernel != nullptr ? kernel->largest() : std::pow(Fit(sample).norm(), 2) / 2;
  double steepest = curvature_;
  if (kernel != nullptr) {
    const Matrix own = network.kernel();  // a narrow network's can be far above its limit
    steepest = std::max(steepest, symmetric_norm(own) / 1.5);
    forecast = kernel->forecast(labels_ - network.outputs());
    start_gap = kernel->distance_to(own);
  }
  step_size = schedule_.step_size.value_or(steepest > 0 ? 1 / steepest : 1);
}

void ReluDescent::run_to(std::int64_t until, const std::function<void(double)>& seen,
                         const std::function<void()>& paused) {
  const auto after_step = [&](const Vector& outputs) {
    const double left = (labels_ - outputs).norm();
    if (!(left <= kDiverged * (start + labels_.norm()))) throw diverged();
    ++step;
    if (seen) seen(left);
  };
  network.descend(step_size, until - step, after_step, paused);
}

Residuals ReluDescent::end() const {
  const Residuals residuals{step_size, start, residual()};
  if (residuals.grew(labels_) && step_size * curvature_ >= 2) throw diverged();
  return residuals;
}

std::invalid_argument ReluDescent::diverged() const {
  return bad_input("{}.step_size = {:g} diverges; lower it{}", schedule_.table, step_size,
                   schedule_.step_size ? ", or set it to \"auto\"" : "");
}

}  // namespace warmstart::finetune
