// Training the mixture: its checks, and its result.
#include "host/models/mixture/train.hpp"

#include "host/bad_input.hpp"
#include "host/models/mixture/guide.hpp"
#include "host/models/mixture/validate.hpp"
#include "host/training/descent.hpp"

namespace warmstart {
namespace {

DescentOptions options_of(const Descent& descent) {
  return {.steps = descent.steps,
          .step_size = descent.step_size,
          .tolerance = descent.tolerance,
          .fresh_samples = descent.fresh_samples,
          .predict_rate = descent.predict_rate,
          .optimizer = descent.optimizer};
}

/// Adam scales each entry of the basis on its own, so its steps leave the span that they start in.
bool leaves_span(const Descent& descent, bool free_basis) {
  return free_basis && descent.optimizer.kind == OptimizerKind::kAdam;
}

/// The rows that a history has every so many steps, with the last.
double rows_every(std::int64_t every, const Descent& descent) {
  return every > 0 ? real(descent.steps / every + 2) : 2;
}

void check_adam(const ProblemSize& size, const EstimateOptions& estimate,
                const std::string& table) {
  if (estimate.method == Method::kReduced) {
    throw bad_input(
        R"({}.optimizer = "adam" leaves the span that estimate.method = "reduced" works in; use "auto" or "direct", or "momentum")",
        table);
  }
  if (size.dim > kMostSampledDim) {
    throw bad_input(
        R"({}.optimizer = "adam" samples all {} dimensions, over the limit of {}; use "momentum", or lower dim)",
        table, size.dim, kMostSampledDim);
  }
}

void check_record_sizes(const ProblemSize& size, const Descent& descent,
                        const EstimateOptions& estimate, int threads, const std::string& table) {
  const bool ends = estimate.spectrum.list_ends;
  if (descent.eigenvalues_every > 0 || ends) check_size(size, estimate, threads, false);
  // The history, a checkpoint and the saved file each hold a copy.
  const double bytes = 3 * 8 * real(size.dim * size.latent + size.mode_parameters());
  if (descent.keep_every > 0)
    require_memory(bytes * rows_every(descent.keep_every, descent),
                   fmt::format("raise {0}.keep_every, or lower {0}.steps", table));
  if (ends) {
    require_memory(
        bytes * 2 * real(estimate.spectrum.count) * rows_every(descent.eigenvalues_every, descent),
        fmt::format("raise {}.eigenvalues_every, or lower spectrum.count", table));
  }
}

}  // namespace

void check_training(const ProblemSize& size, const Descent& descent,
                    const EstimateOptions& estimate, int threads, const std::string& table) {
  check_limits(size);
  check_descent(options_of(descent), estimate, table);
  if (!(descent.means_rate > 0 && std::isfinite(descent.means_rate)))
    throw bad_input("{}.means_rate cannot be used; give a number above 0", table);
  if (leaves_span(descent, size.free_basis)) check_adam(size, estimate, table);
  check_records(descent, size.points > 0, table);
  check_record_sizes(size, descent, estimate, threads, table);
  require_memory(8 * (real(size.dim) * (10 * real(size.latent) + 3 * real(size.points)) +
                      4 * real(size.latents) * real(size.latent)),
                 "lower data.dim, or use fewer points");
}

TrainResult train_on(const Workers& workers, const Problem& problem, const Descent& descent,
                     const EstimateOptions& estimate, const RunOptions& run) {
  const Stopwatch clock;
  const int threads = resolve_threads(run.threads);
  const kernels::SerialBlas serial;
  validate(problem, estimate);
  check_training(size_of(problem), descent, estimate, threads, "descent");

  const bool direct = leaves_span(descent, problem.model.free.basis);
  MixtureObjective objective = objective_within(direct ? Matrix() : problem.model.basis, workers,
                                                problem, estimate, descent.means_rate, threads);
  if (descent.eigenvalues_every > 0 && !estimate.spectrum.list_ends)
    check_memory(size_of(problem), objective.sampled().basis.rows(), estimate, threads, 0);
  MixtureGuide guide(workers, problem, descent, estimate, objective, threads);
  DescentResult end = descend_with(guide, objective, objective.point_of(problem.model),
                                   options_of(descent), estimate, run, clock);

  if (guide.excess) end.history.back().excess = guide.excess->value;
  const auto reached = std::ranges::find_if(end.history, [&](const HistoryRow& row) {
    return descent.target_error && row.excess && *row.excess < *descent.target_error;
  });
  const auto steps_to_target =
      reached == end.history.end() ? std::nullopt : std::optional(reached->step);
  Model model = objective.model_at(end.point);
  if (model.free.weights) model.weights = normalized_weights(model.weights, model.weights.size());
  const Method taken = objective.span().size() > 0 ? Method::kReduced : Method::kDirect;
  return {.backend = workers.backend->name(),
          .device = workers.backend->device(),
          .method = estimate.method == Method::kAuto ? taken : estimate.method,
          .precision = objective.precision(),
          .seconds = end.seconds,
          .model = std::move(model),
          .stop = end.stop,
          .divergence = end.divergence,
          .tolerance = end.tolerance,
          .loss = guide.loss,
          .held_out = guide.held_out_loss,
          .rate = end.rate,
          .history = std::move(end.history),
          .warnings = std::move(end.warnings),
          .excess = guide.excess,
          .steps_to_target = steps_to_target,
          .controlled = objective.sampled().job.control.any(),
          .importance = objective.sampled().job.importance.any(),
          .samples = estimate.samples};
}

}  // namespace warmstart
