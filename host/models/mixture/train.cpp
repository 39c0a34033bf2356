// Runs the stepper to its end, and records what happens on the way.
#include "host/models/mixture/train.hpp"

#include <bit>

#include "host/bad_input.hpp"
#include "host/models/mixture/measures.hpp"
#include "host/models/mixture/warnings.hpp"
#include "host/runtime/backends.hpp"
#include "host/runtime/machine.hpp"
#include "host/runtime/session.hpp"
#include "host/training/saved.hpp"
#include "host/training/stepper.hpp"

namespace warmstart {
namespace {

/// Up to this many modes, the means are matched at every step. That costs their number cubed.
constexpr Index kFewModes = 16;

std::optional<Problem> held_out_problem(const Problem& problem, const Descent& descent) {
  if (descent.held_out) return Problem{*descent.held_out, problem.model, problem.loss};
  if (problem.data.latents.size() == 0) return std::nullopt;
  Problem population = problem;
  population.data.latents = Matrix();
  return population;
}

Measured measured_loss(Objective& objective, const Vector& point) {
  const Evaluation at = objective.evaluate(point, kUnseen);
  return {at.loss, at.loss_error, at.finite() ? objective.rounding(point, at, 0).loss : 0};
}

class Recorder {
 public:
  Recorder(const Workers& workers, const Problem& problem, const Descent& descent,
           const EstimateOptions& estimate, Objective& objective, int threads)
      : problem_(problem), descent_(descent), objective_(objective) {
    if (const std::optional<Problem> other = held_out_problem(problem, descent)) {
      with_data_called("held_out", [&] { validate(*other, estimate); });
      held_out_.emplace(workers, *other, objective.span(), estimate, 1, threads);
      held_out_->on_progress = objective.on_progress;
    }
  }

  void record(const DescentState& state, std::vector<HistoryRow>& history) {
    HistoryRow row;
    row.step = state.step;
    row.loss = state.at.loss;
    row.loss_error = state.at.loss_error;
    row.gradient_norm = state.at.gradient.norm();
    row.gradient_error = state.at.gradient_error;
    if (state.step > 0) row.step_size = state.step_size;
    if (held_out_) row.held_out = held_out_->evaluate(held_out_point(state), kUnseen).loss;

    const SampledProblem& small = objective_.small();
    if (small.data_basis.size() > 0) {
      const Matrix basis = objective_.basis_at(state.point);
      row.subspace_error = subspace_error(basis, small.data_basis);
      if (small.free_rows() == 0 && !history.empty()) {
        row.means_error = history.back().means_error;
      } else if (small.means.rows() == problem_.data.means.rows() &&
                 (small.means.rows() <= kFewModes || state.stop ||
                  std::popcount(static_cast<std::uint64_t>(state.step)) <= 1)) {
        row.means_error =
            means_error(with_both_signs(objective_.means_at(state.point), small.symmetric),
                        problem_.data.means, inner(basis, small.data_basis));
      }
    }
    if (const std::int64_t every = descent_.eigenvalues_every;
        every > 0 && (state.step % every == 0 || state.stop)) {
      if (const std::optional<Extremes> extremes = objective_.extremes(state.point, kUnseen)) {
        row.smallest = extremes->smallest;
        row.largest = extremes->largest;
      }
    }
    history.push_back(row);
  }

  void finish(const DescentState& state, TrainResult& result) {
    result.model = objective_.model_at(state.point);
    result.loss = measured_loss(objective_, state.point);
    if (held_out_) result.held_out = measured_loss(*held_out_, held_out_point(state));
    if (state.stop == Stop::kDiverged) return;

    result.rate.fitted = fitted_rate(result.history, descent_.fresh_samples && !objective_.exact());
    if (!descent_.predict_rate || state.step == 0 || state.point.size() > kCheapHessian) return;
    std::optional<Extremes> extremes;
    try {
      extremes = objective_.extremes(state.point, kUnseen);
    } catch (const std::invalid_argument&) {
      return;  // quadrature may afford every gradient and not the Hessian
    }
    if (!extremes || extremes->slowest <= 0) return;
    result.rate.condition_number = extremes->fastest / extremes->slowest;
    result.rate.predicted = std::max(std::abs(1 - state.step_size * extremes->slowest),
                                     std::abs(1 - state.step_size * extremes->fastest));
  }

 private:
  Vector held_out_point(const DescentState& state) {
    if (objective_.small().job.double_precision) held_out_->use_double();
    return held_out_->point_of(objective_.model_at(state.point));
  }

  const Problem& problem_;
  const Descent& descent_;
  Objective& objective_;
  std::optional<Objective> held_out_;
};

void add_ending_warnings(Objective& objective, const Stepper& stepper, const Descent& descent,
                         const EstimateOptions& estimate, std::vector<std::string>& warnings) {
  const DescentState& state = stepper.state();
  const bool at_floor =
      state.stop == Stop::kNoise || (state.stop == Stop::kSteps && state.floor.reached());
  if (at_floor) warnings.push_back(noise_warning(state.at, estimate.samples, descent.tolerance));
  if (state.stop == Stop::kRounding && !objective.small().job.double_precision) {
    warnings.emplace_back(
        "rounding stopped the descent above its tolerance; use estimate.precision = \"double\"");
  } else if (state.stop == Stop::kRounding &&
             state.at.gradient.norm() > descent.tolerance.value_or(INFINITY)) {
    warnings.emplace_back(
        "the descent stopped above its tolerance, which is finer than float64 or quadrature "
        "resolves");
  }
  if (state.stop >= Stop::kSteps && !at_floor) return;
  if (std::string text = saddle_warning(objective, state.point, state.at, stepper.scale());
      !text.empty())
    warnings.push_back(std::move(text));
}

}  // namespace

void check_training(const ProblemSize& size, const Descent& descent,
                    const EstimateOptions& estimate, int threads, const std::string& table) {
  check_limits(size);
  const auto require = [&](bool sound, const char* key, const char* wanted) {
    if (!sound) throw bad_input("{}.{} cannot be used; give {}", table, key, wanted);
  };
  const auto positive = [](double value) { return value > 0 && std::isfinite(value); };
  require(descent.steps >= 0 &&
              static_cast<double>(descent.steps) * static_cast<double>(estimate.samples) < 0x1p62,
          "steps", "0 or more, and fewer than 2^62 samples in all");
  require(positive(descent.step_size.value_or(1)), "step_size", "a number above 0 or \"auto\"");
  require(descent.tolerance == 0 || positive(descent.tolerance.value_or(1)), "tolerance",
          "a number of 0 or more, or \"auto\"");
  require(positive(descent.means_rate), "means_rate", "a number above 0");
  require(descent.eigenvalues_every >= 0, "eigenvalues_every", "0 or more");
  if (estimate.method == Method::kMatrixFree || estimate.stop.any()) {
    throw bad_input(
        R"(stopping rules and estimate.method = "matrix-free" are for Hessians; training stops by {}.tolerance)",
        table);
  }
  if (estimate.method != Method::kExact && estimate.samples < kFewestSamples) {
    throw bad_input("estimate.samples is {}; a step needs at least {} to know its noise",
                    estimate.samples, kFewestSamples);
  }
  if (descent.eigenvalues_every > 0) check_size(size, estimate, threads, false);
  const auto real = [](Index n) { return static_cast<double>(n); };
  require_memory(8 * (real(size.dim) * (10 * real(size.latent) + 3 * real(size.points)) +
                      4 * real(size.latents) * real(size.latent)),
                 "lower data.dim, or use fewer points");
}

TrainResult train_on(const Workers& workers, const Problem& problem, const Descent& descent,
                     const EstimateOptions& estimate, const RunOptions& run) {
  Stopwatch clock;
  const int threads = resolve_threads(run.threads);
  const kernels::SerialBlas serial;
  validate(problem, estimate);
  check_training(size_of(problem), descent, estimate, threads, "descent");

  Objective objective(workers, problem, problem.model.basis, estimate, descent.means_rate, threads);
  if (descent.eigenvalues_every > 0) {
    check_memory(size_of(problem), objective.small().basis.rows(), estimate, threads, 0);
  }
  // A step can take minutes, so progress is also reported within it.
  Stopwatch silent;
  std::int64_t steps_done = 0;
  const auto report = [&](double within) {
    silent = {};
    if (!run.progress) return;
    const auto steps = static_cast<double>(std::max<std::int64_t>(descent.steps, 1));
    run.progress("training", std::min(1.0, (static_cast<double>(steps_done) + within) / steps));
  };
  double furthest = 0;
  objective.on_progress = [&](double share) {
    if (silent.seconds() > 0.2) report(furthest = std::max(furthest, share));
  };
  Recorder recorder(workers, problem, descent, estimate, objective, threads);
  Stepper stepper(objective, descent, estimate, objective.point_of(problem.model));
  const DescentState& state = stepper.state();

  TrainResult result;
  recorder.record(state, result.history);
  // Checkpoints hold the state from before the step in hand. One that stops at once starts again.
  DescentState before = state;
  const Resumable resumable(
      state.stop ? nullptr : checkpoints_of(run), "descent", [&](Archive& archive) {
        archive("clock", clock);
        archive("stepper", before);
        keep_history(archive, result.history);
        if (!archive.reading()) return;
        result.history.resize(std::min<std::size_t>(result.history.size(), before.step + 1));
        stepper.restore(before);
      });
  while (!state.stop) {
    if (checkpoints_of(run) != nullptr) before = state;
    steps_done = state.step;
    report(furthest = 0);
    stepper.step();
    if (state.step > result.steps()) recorder.record(state, result.history);
  }
  recorder.finish(state, result);

  result.backend = workers.backend->name();
  result.device = workers.backend->device();
  result.method = objective.span().size() > 0 ? Method::kReduced : Method::kDirect;
  if (estimate.method != Method::kAuto) result.method = estimate.method;
  result.precision =
      objective.small().job.double_precision ? Precision::kDouble : Precision::kMixed;
  result.stop = *state.stop;
  result.divergence = state.divergence;
  result.tolerance = state.tolerance;
  add_teacher_warning(objective.small(), result.warnings);
  add_ending_warnings(objective, stepper, descent, estimate, result.warnings);
  result.seconds = clock.seconds();
  return result;
}

TrainResult train(const Problem& problem, const Descent& descent, const EstimateOptions& estimate,
                  const RunOptions& run) {
  return train_on(workers_for(estimate, run), problem, descent, estimate, run);
}

}  // namespace warmstart
