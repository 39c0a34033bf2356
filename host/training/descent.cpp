// Runs the stepper to its end, and records what happens on the way.
#include "host/training/descent.hpp"

#include "host/bad_input.hpp"
#include "host/estimate/batches.hpp"
#include "host/estimate/options.hpp"
#include "host/estimate/own_model.hpp"
#include "host/training/history.hpp"
#include "host/training/stepper.hpp"
#include "host/warn.hpp"
#include "kernels/blas.hpp"

namespace warmstart {
namespace {

/// Adam has no curvature to take its step size from. With weight decay it does not rest where the
/// gradient vanishes, so no automatic tolerance applies.
DescentOptions with_adam_defaults(DescentOptions descent) {
  if (descent.optimizer.kind != OptimizerKind::kAdam) return descent;
  descent.step_size = descent.step_size.value_or(kAdamStepSize);
  if (descent.optimizer.weight_decay > 0) descent.tolerance = descent.tolerance.value_or(0);
  return descent;
}

/// `penalty` is the part of the state's loss that weight decay added.
HistoryRow history_row(const DescentContext& context, const DescentState& state, double penalty) {
  HistoryRow row;
  row.step = state.step;
  row.loss = state.at.loss - penalty - context.guide.penalty(state.point);
  row.loss_error = state.at.loss_error;
  row.gradient_norm = state.at.gradient.norm();
  row.gradient_error = state.at.error_norm;
  if (state.step > 0) row.step_size = state.step_size;
  context.guide.measure(state.point, context.draws(kUnseen), state.stop.has_value(), row);
  return row;
}

void note_best(DescentGuide& guide, const HistoryRow& row, const Vector& point) {
  if (const double merit = guide.merit(row); merit < guide.best.merit)
    guide.best = {row.step, merit, point};
}

/// A checkpoint of an earlier release has no best step, so the history gives it without its point.
void keep_best(Archive& archive, DescentGuide& guide, const std::vector<HistoryRow>& history) {
  if (archive.reading()) {
    for (const HistoryRow& row : history) note_best(guide, row, {});
  }
  archive.if_present("best.step", guide.best.step);
  archive.if_present("best.merit", guide.best.merit);
  archive.if_present("best.point", guide.best.point);
}

void predict_rate(const DescentContext& context, const DescentState& state, Rate& rate) {
  const auto moving = moving_hessian(context.objective, state.point, context.draws(kUnseen));
  if (!moving || moving->hessian.size() == 0) return;
  const Vector values = eigenvalues(moving->hessian);
  const double slowest = values.minCoeff();
  const double fastest = values.maxCoeff();
  if (slowest <= 0) return;
  rate.condition_number = fastest / slowest;
  // Neither Adam nor momentum that is dropped now and then has a linear rate.
  const Optimizer& optimizer = context.descent.optimizer;
  if (optimizer.kind == OptimizerKind::kAdam ||
      (optimizer.kind == OptimizerKind::kMomentum && !context.descent.step_size))
    return;
  rate.predicted = std::max(contraction(optimizer, state.step_size, slowest),
                            contraction(optimizer, state.step_size, fastest));
  if (rate.predicted >= 1) rate.predicted.reset();
}

/// Empty unless a fixed step is too long for the last point.
std::string instability_warning(const DescentOptions& descent, Stepper& stepper) {
  const double limit = stability_limit(descent.optimizer);
  const DescentState& state = stepper.state();
  if (!descent.step_size || std::isinf(limit) || state.stop != Stop::kSteps || state.step == 0)
    return "";
  const double curvature = stepper.final_curvature();
  if (curvature * *descent.step_size <= limit) return "";
  return fmt::format(
      "the descent cannot settle: the largest curvature at its last point, {:.3g}, exceeds {:g} / "
      "step_size = {:.3g}; lower step_size below {:.2g}, or set it to \"auto\"",
      curvature, limit, limit / *descent.step_size, limit / curvature);
}

void add_ending_warnings(const DescentContext& context, const Stepper& stepper,
                         std::vector<std::string>& warnings) {
  const DescentState& state = stepper.state();
  const bool at_floor =
      state.stop == Stop::kNoise || (state.stop == Stop::kSteps && state.floor.reached());
  if (at_floor)
    warn(warnings, "{}",
         noise_warning(state.at, context.estimate.samples, context.descent.tolerance));
  if (state.stop == Stop::kRounding && context.objective.precision() == Precision::kMixed) {
    warn(warnings,
         "rounding stopped the descent above its tolerance; use estimate.precision = \"double\"");
  } else if (state.stop == Stop::kRounding &&
             state.at.gradient.norm() > context.descent.tolerance.value_or(INFINITY)) {
    warn(warnings,
         "the descent stopped above its tolerance, which is finer than float64 or quadrature "
         "resolves");
  }
  if (state.stop >= Stop::kSteps && !at_floor) return;
  warn(warnings, "{}", saddle_warning(context, state.point, state.at, stepper.scale()));
}

}  // namespace

void check_descent(const DescentOptions& descent, const EstimateOptions& estimate,
                   const std::string& table) {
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
  const Optimizer& optimizer = descent.optimizer;
  const auto share = [](double value) { return value >= 0 && value < 1; };
  if (!share(optimizer.momentum))
    throw bad_input("{}.momentum is {}; give a number from 0 to below 1", table,
                    optimizer.momentum);
  if (!std::ranges::all_of(optimizer.betas, share))
    throw bad_input(
        "{}.betas cannot be used; give two numbers from 0 to below 1, such as [0.9, 0.999]", table);
  if (!(optimizer.weight_decay >= 0 && std::isfinite(optimizer.weight_decay)))
    throw bad_input("{}.weight_decay is {}; give a number of 0 or more", table,
                    optimizer.weight_decay);
  if (estimate.method == Method::kMatrixFree || estimate.stop.any()) {
    throw bad_input(
        R"(stopping rules and estimate.method = "matrix-free" are for Hessians; training stops by {}.tolerance)",
        table);
  }
  if (estimate.method != Method::kExact && estimate.samples < kFewestSamples) {
    throw bad_input("estimate.samples is {}; a step needs at least {} to know its noise",
                    estimate.samples, kFewestSamples);
  }
}

Measured measured_loss(Objective& objective, const Vector& point, const Draws& draws) {
  const FirstOrder at = objective.evaluate(point, draws);
  return {.value = at.loss,
          .standard_error = at.loss_error,
          .rounding = at.finite() ? objective.rounding(point, at, 0).loss : 0};
}

Measured DescentGuide::finish(Objective& objective, const Vector& point, const Draws& unseen) {
  return measured_loss(objective, point, unseen);
}

DescentResult descend_with(DescentGuide& guide, Objective& objective, const Vector& start,
                           const DescentOptions& options, const EstimateOptions& estimate,
                           const RunOptions& run, Stopwatch clock) {
  const DescentOptions descent = with_adam_defaults(options);
  std::optional<DecayedObjective> decayed;
  if (descent.optimizer.weight_decay > 0 && descent.optimizer.kind != OptimizerKind::kAdam)
    decayed.emplace(objective, guide, descent.optimizer.weight_decay, start.size());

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
  const DescentContext context{decayed ? *decayed : objective, guide, descent, estimate,
                               [&](double share) {
                                 if (silent.seconds() > 0.2)
                                   report(furthest = std::max(furthest, share));
                               }};
  Stepper stepper(context, start);
  const DescentState& state = stepper.state();

  DescentResult result;
  const auto row = [&] {
    return history_row(context, state, decayed ? decayed->penalty(state.point) : 0);
  };
  const auto show_row = [&] {
    if (!guide.interrupts(state.point, result.history.back()) || state.stop) return;
    stepper.interrupt();
    result.history.back() = row();  // a last row has more
  };
  const auto add_row = [&] {
    result.history.push_back(row());
    note_best(guide, result.history.back(), state.point);
  };
  add_row();
  // Checkpoints hold the state from before the step in hand. One that stops at once starts again.
  DescentState before = state;
  const Resumable resumable(
      state.stop ? nullptr : checkpoints_of(run), "descent", [&](Archive& archive) {
        archive("clock", clock);
        archive("stepper", before);
        keep_history(archive, result.history);
        keep_best(archive, guide, result.history);
        if (!archive.reading()) return;
        result.history.resize(std::min<std::size_t>(result.history.size(), before.step + 1));
        stepper.restore(before);
      });
  if (state.step == 0) show_row();
  while (!state.stop) {
    if (checkpoints_of(run) != nullptr) before = state;
    steps_done = state.step;
    report(furthest = 0);
    stepper.step();
    if (state.step == result.steps()) continue;
    add_row();
    show_row();
  }
  if (guide.ends_at_best && guide.best.point.size() > 0 && state.stop <= Stop::kSteps &&
      guide.best.step < state.step) {
    result.history.resize(guide.best.step + 1);
    stepper.return_to(guide.best, result.history.back().step_size.value_or(0));
    result.history.back() = row();
  }

  result.point = state.point;
  result.stop = *state.stop;
  result.divergence = state.divergence;
  result.tolerance = state.tolerance;
  result.loss = guide.finish(objective, state.point, context.draws(kUnseen));
  if (state.stop != Stop::kDiverged && state.stop != Stop::kBest) {
    result.rate.fitted = fitted_rate(result.history, context.noisy());
    if (descent.predict_rate && state.step > 0) predict_rate(context, state, result.rate);
  }
  add_ending_warnings(context, stepper, result.warnings);
  if (std::string text = instability_warning(descent, stepper); !text.empty()) {
    warn(result.warnings, "{}", text);
    result.rate.fitted = result.rate.predicted = std::nullopt;
  }
  result.seconds = clock.seconds();
  return result;
}

DescentResult descend(Objective& objective, const Vector& start, const DescentOptions& descent,
                      const EstimateOptions& estimate, const RunOptions& run) {
  const EstimateOptions counted = with_count(estimate);
  check_descent(descent, counted, "descent");
  const kernels::SerialBlas serial;
  const std::vector<std::string> doubts = prepare_own_model(objective, start, counted);
  DescentGuide guide;
  DescentResult result = descend_with(guide, objective, start, descent, counted, run);
  result.warnings.insert(result.warnings.begin(), doubts.begin(), doubts.end());
  return result;
}

}  // namespace warmstart
