// Training the mixture: its checks, its guide and its result.
#include "host/models/mixture/train.hpp"

#include <bit>

#include "host/bad_input.hpp"
#include "host/estimate/radius.hpp"
#include "host/models/mixture/directions.hpp"
#include "host/models/mixture/hessian.hpp"
#include "host/models/mixture/measures.hpp"
#include "host/models/mixture/objective.hpp"
#include "host/models/mixture/tuning.hpp"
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

/// Up to this many modes, the means are matched at every step. That costs their number cubed.
constexpr Index kFewModes = 16;

/// With the mixture in place of a finite draw from it.
Problem population_of(Problem problem) {
  problem.data.latents = Matrix();
  return problem;
}

Model with_both_modes(Model model) {
  model.means = with_both_signs(model.means, std::exchange(model.symmetric, false));
  return model;
}

std::optional<Problem> held_out_problem(const Problem& problem, const Descent& descent) {
  if (descent.held_out) return Problem{*descent.held_out, problem.model, problem.loss};
  if (problem.data.latents.size() == 0) return std::nullopt;
  return population_of(problem);
}

/// What the mixture adds to a descent: its scales, and what it measures along the way. Keeps every
/// reference. The descent's points are those of `tuned`, if there is one.
class MixtureGuide final : public DescentGuide {
 public:
  MixtureGuide(const Workers& workers, const Problem& problem, const Descent& descent,
               const EstimateOptions& estimate, MixtureObjective& objective,
               const TunedObjective* tuned, int threads)
      : workers_(workers),
        problem_(problem),
        descent_(descent),
        estimate_(estimate),
        threads_(threads),
        objective_(objective),
        tuned_(tuned),
        sampled_(objective.sampled()) {
    scales = objective.scales();
    decays = Vector::Ones(scales.size());
    if (sampled_.orthonormal) decays.head(sampled_.basis.size()).setZero();
    if (tuned != nullptr) {
      scales = tuned->kept(scales);
      decays = tuned->kept(decays);
    }
    ends_at_best = descent.early_stopping;
    exact = estimate.method == Method::kExact;
    // A score loss comes to rest above zero only in a hard landscape, and the curvature over a
    // range of t rests on rare samples. A low rank starts on a plateau.
    has_plateaus = problem.loss.kind != LossKind::kDenoising ||
                   sampled_.job.t_low < sampled_.job.t_high || descent.rank > 0;
    overflow_remedy = "scale the bases, means or points down, or raise loss.t";
    saddle_remedy = "start from a random basis and random means";
    if (const std::optional<Problem> other = held_out_problem(problem, descent)) {
      with_data_called("held_out", [&] { validate(*other, estimate); });
      held_out_.emplace(objective_within(objective.span(), workers, *other, estimate, 1, threads));
    }
    if (problem.data.points.size() == 0) choose_truth();
  }

  [[nodiscard]] Vector plain(const Vector& point) const {
    return tuned_ != nullptr ? tuned_->plain_point(point) : point;
  }

  bool adapt(const Vector& descended) override {
    const Vector point = plain(descended);
    const Use use = descent_.fresh_samples ? Use::kFreshSteps : Use::kOneFunction;
    if (!objective_.choose_estimator(point, use)) return false;
    for (std::optional<MixtureObjective>* other : {&held_out_, &score_}) {
      if (*other) (*other)->choose_estimator(point_in(**other, point), use);
    }
    return true;
  }

  /// The loss with every free parameter at zero, and that over the length of a true basis.
  Scale scale(const Draws& draws) override {
    const double at_zero = objective_.evaluate(Vector::Zero(sampled_.core_size()), draws).loss;
    const double length = sampled_.data_basis.size() > 0
                              ? sampled_.data_basis.norm()
                              : std::sqrt(static_cast<double>(sampled_.basis.cols()));
    return {.loss = at_zero, .gradient = at_zero / length};
  }

  [[nodiscard]] double length(const Vector& point) const override {
    if (!sampled_.free_basis) return DescentGuide::length(point);
    return std::max(objective_.basis_at(plain(point)).norm(), 1e-2);
  }

  [[nodiscard]] double penalty(const Vector& point) const override {
    return tuned_ != nullptr ? tuned_->penalty(point) : 0;
  }

  [[nodiscard]] double merit(const HistoryRow& row) const override {
    return merit_of(row, problem_.data);
  }

  void measure(const Vector& descended, const Draws& unseen, bool last, HistoryRow& row) override {
    const Vector point = plain(descended);
    if (row.step == 0 && !untuned) untuned = baseline(0, point, unseen);
    const auto due = [&](std::int64_t every) {
      return every > 0 && (row.step % every == 0 || last);
    };
    Draws choosing = unseen;
    choosing.first = kChoosing;
    if (held_out_) row.held_out = held_out_->evaluate(point_in(*held_out_, point), choosing).loss;
    if (held_out_ && truth_ == &*held_out_) {
      row.excess = row.held_out;
    } else if (descent_.target_error) {
      row.excess = truth_->evaluate(point_in(*truth_, point), choosing).loss;
    }
    if (sampled_.data_basis.size() > 0) measure_errors(point, last, row);
    if (due(descent_.keep_every)) row.parameters = parameters_of(objective_.model_at(point));
    const bool listed = estimate_.spectrum.list_ends;
    if (!due(descent_.eigenvalues_every) && !(listed && (row.step == 0 || last))) return;
    if (listed || tuned_ != nullptr) {
      measure_ends(descended, unseen, row);
    } else if (const auto extremes = objective_.extremes(point, unseen)) {
      std::tie(row.smallest, row.largest) = *extremes;
    }
  }

  bool interrupts(const Vector& point, const HistoryRow& row) override {
    return descent_.callback && descent_.callback(row, objective_.model_at(plain(point)));
  }

  Measured finish(Objective& /*objective*/, const Vector& point, const Draws& unseen) override {
    at_end = baseline(best.step, plain(point), unseen);
    if (best.point.size() > 0)
      at_best = best.point == point ? at_end : baseline(best.step, plain(best.point), unseen);
    return at_end.loss;
  }

  [[nodiscard]] std::string hidden_saddle(const Vector& point) const override {
    SampledProblem there = sampled_;
    there.move_to(objective_.small_model_at(plain(point)));
    return has_equal_modes(there)
               ? "some of the model's means are equal, and descent does not part them"
               : "";
  }

  std::optional<Baseline> untuned, at_best;
  Baseline at_end;

 private:
  /// A teacher's excess is measured against that teacher.
  void choose_truth() {
    const bool denoising = problem_.loss.kind == LossKind::kDenoising;
    if (!denoising && !descent_.held_out) {
      truth_ = held_out_ ? &*held_out_ : &objective_;
      return;
    }
    Problem population = population_of(problem_);
    if (denoising) {
      if (const std::string obstacle = score_obstacle(population.data, false, estimate_);
          !obstacle.empty()) {
        if (descent_.target_error) throw bad_input("{}, and so does target_error", obstacle);
        return;
      }
      population.loss.kind = LossKind::kScore;
      if (is_general(population)) population.model = with_both_modes(population.model);
    }
    truth_ = &score_.emplace(workers_, population, objective_.span(), estimate_, 1, threads_);
  }

  /// The same model, as a point of another objective.
  Vector point_in(MixtureObjective& other, const Vector& point) {
    if (&other == &objective_) return point;
    other.set_precision(objective_.precision());
    const Model model = objective_.model_at(point);
    return other.point_of(other.sampled().symmetric ? model : with_both_modes(model));
  }

  /// Of the objective's last point, with an error that allows for rare samples.
  [[nodiscard]] Measured widened(const Measured& measured, const MixtureObjective& objective,
                                 const Draws& unseen) const {
    if (exact || !std::isfinite(measured.value)) return measured;
    return with_missed(measured, Unseen(objective.sampled(), unseen.count).loss());
  }

  Measured final_loss(MixtureObjective& other, const Vector& point, const Draws& unseen) {
    return widened(measured_loss(other, point_in(other, point), unseen), other, unseen);
  }

  std::optional<Measured> measure_excess(const Vector& point, const Draws& unseen) try {
    return final_loss(*truth_, point, unseen);
  } catch (const std::invalid_argument&) {
    if (!exact) throw;
    return std::nullopt;  // quadrature may afford the denoising loss and not the score loss
  }

  Baseline baseline(std::int64_t step, const Vector& point, const Draws& draws) {
    Baseline found{step, final_loss(objective_, point, draws)};
    if (held_out_) found.held_out = final_loss(*held_out_, point, draws);
    if (truth_ != nullptr) found.excess = truth_ == &objective_ ? found.loss : found.held_out;
    if (score_) found.excess = measure_excess(point, draws);
    return found;
  }

  void measure_errors(const Vector& point, bool last, HistoryRow& row) {
    const Matrix basis = objective_.basis_at(point);
    row.subspace_error = subspace_error(basis, sampled_);
    if (sampled_.parts.size() > 1 || sampled_.data_parts.size() > 1 ||
        basis.cols() != sampled_.data_basis.cols())
      return;
    // Frozen means keep the error that they had at the start.
    if (sampled_.free_rows() > 0 || row.step == 0) {
      means_error_.reset();
      const bool due = sampled_.means.rows() <= kFewModes || last ||
                       std::popcount(static_cast<std::uint64_t>(row.step)) <= 1;
      if (due && sampled_.means.rows() == problem_.data.means.rows())
        means_error_ =
            means_error(with_both_signs(objective_.small_model_at(point).means, sampled_.symmetric),
                        problem_.data.means, inner(basis, sampled_.given_basis));
    }
    row.means_error = means_error_;
  }

  /// As `hessian` would, on samples of another seed than the steps'.
  void measure_ends(const Vector& point, const Draws& unseen, HistoryRow& row) {
    EstimateOptions estimate = estimate_;
    estimate.seed = unseen.key();
    estimate.closed_form = estimate.terms = false;
    const Model model = objective_.model_at(plain(point));
    if (tuned_ != nullptr) {
      return measure_tuned_ends(workers_, problem_, descent_, estimate, threads_, model,
                                tuned_->low_rank_at(point), unseen, row);
    }
    RunOptions run{.threads = threads_};
    if (unseen.progress)
      run.progress = [&](const std::string& /*stage*/, double /*share*/) { unseen.progress(0); };
    HessianResult result =
        hessian_on(workers_, {problem_.data, model, problem_.loss}, estimate, run);
    row.smallest_interval = smallest_without_symmetry(result);
    row.smallest = row.smallest_interval->value;
    row.largest = result.largest.value;
    row.lowest = std::move(result.lowest);
    row.highest = std::move(result.highest);
  }

  const Workers& workers_;
  const Problem& problem_;
  const Descent& descent_;
  const EstimateOptions& estimate_;
  int threads_;
  MixtureObjective& objective_;
  const TunedObjective* tuned_;
  const SampledProblem& sampled_;
  std::optional<MixtureObjective> held_out_;
  std::optional<MixtureObjective> score_;  // against the true mixture, unless one of those two is
  MixtureObjective* truth_ = nullptr;      // whichever of the three is
  std::optional<double> means_error_;
};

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
  check_early_stopping(descent, problem.data, "descent");
  std::vector<Index> widths;
  for (const Part& part : parts_of(problem.model)) widths.push_back(part.width);
  check_tuning(descent, widths, problem.model.basis.rows(), problem.model, "descent");

  const bool direct = leaves_span(descent, problem.model.free.basis);
  MixtureObjective objective = objective_within(direct ? Matrix() : problem.model.basis, workers,
                                                problem, estimate, descent.means_rate, threads);
  if (descent.eigenvalues_every > 0 && !estimate.spectrum.list_ends)
    check_memory(size_of(problem), objective.sampled().basis.rows(), estimate, threads, 0);
  std::optional<TunedObjective> tuned;
  if (is_tuned(descent)) tuned.emplace(objective, problem.model, descent, estimate.seed);
  MixtureGuide guide(workers, problem, descent, estimate, objective, tuned ? &*tuned : nullptr,
                     threads);
  DescentResult end = descend_with(guide, tuned ? static_cast<Objective&>(*tuned) : objective,
                                   tuned ? tuned->start() : objective.point_of(problem.model),
                                   options_of(descent), estimate, run, clock);

  const Baseline& last = guide.at_end;
  if (last.excess && !end.history.back().excess) end.history.back().excess = last.excess->value;
  const auto reached = std::ranges::find_if(end.history, [&](const HistoryRow& row) {
    return descent.target_error && row.excess && *row.excess < *descent.target_error;
  });
  const auto steps_to_target =
      reached == end.history.end() ? std::nullopt : std::optional(reached->step);
  const Vector point = guide.plain(end.point);
  Model model = objective.model_at(point);
  const std::vector<Part> parts = parts_of(model);
  for (const Index j : descent.frozen_subspaces) {  // the reduction has rounded them
    const Part& part = parts[j];
    model.basis.middleCols(part.column, part.width) =
        problem.model.basis.middleCols(part.column, part.width);
  }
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
          .loss = last.loss,
          .held_out = last.held_out,
          .rate = end.rate,
          .history = std::move(end.history),
          .warnings = std::move(end.warnings),
          .excess = last.excess,
          .steps_to_target = steps_to_target,
          .controlled = objective.sampled().job.control.any(),
          .importance = objective.sampled().job.importance.any(),
          .samples = estimate.samples,
          .untuned = guide.untuned,
          .best = guide.at_best,
          .angles = principal_angles(objective.basis_at(point), objective.sampled()),
          .low_rank = tuned ? tuned->low_rank_at(end.point) : LowRank()};
}

}  // namespace warmstart
