#include "host/finetune/descent.hpp"

#include "host/bad_input.hpp"
#include "host/estimate/lanczos.hpp"

namespace warmstart::finetune {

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
    // The loss at the start, with room for rounding.
    const double start = path.loss() * (1 + 1e-9) + 1e-20 * sample.y.squaredNorm();
    if (!std::isfinite(start)) break;
    take_steps(path, schedule, flow, 1e6 * start, row);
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

ReluDescent::ReluDescent(Relu& network, const Sample& sample, Schedule schedule, double curvature)
    : network(network),
      step_size(schedule.step_size.value_or(curvature > 0 ? 1 / curvature : 1)),
      start((sample.y - network.outputs()).norm()),
      labels_(sample.y),
      schedule_(std::move(schedule)),
      curvature_(curvature) {}

ReluDescent::ReluDescent(Relu& network, const Sample& sample, Schedule schedule)
    : ReluDescent(network, sample, std::move(schedule), std::pow(Fit(sample).norm(), 2) / 2) {}

ReluDescent::ReluDescent(Relu& network, const Sample& sample, Schedule schedule,
                         const Kernel& kernel, const Matrix& first_kernel)
    : ReluDescent(network, sample, std::move(schedule),
                  std::max(kernel.largest(), symmetric_norm(first_kernel) / 1.5)) {
  curvature_ = kernel.largest();
}

void ReluDescent::run_to(std::int64_t until, const std::function<void(double)>& seen,
                         const std::function<void()>& paused) {
  const auto after_step = [&](const Vector& outputs) {
    const double left = (labels_ - outputs).norm();
    if (!(left <= 1e3 * (start + labels_.norm()))) throw diverged();
    ++step;
    if (seen) seen(left);
  };
  network.descend(step_size, until - step, after_step, paused);
}

bool ReluDescent::check_growth() const {
  const bool grown = residual() > 1.001 * start + 1e-6 * labels_.norm();
  if (grown && step_size * curvature_ >= 2) throw diverged();
  return grown;
}

std::invalid_argument ReluDescent::diverged() const {
  return bad_input("{}.step_size = {:g} diverges; lower it{}", schedule_.table, step_size,
                   schedule_.step_size ? ", or set it to \"auto\"" : "");
}

}  // namespace warmstart::finetune
