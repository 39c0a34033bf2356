// One pass over the samples gives the quadratic that is descended. Every loss that is reported is
// then measured on other samples, for many steps at once.
#include "host/models/features/train.hpp"

#include "host/bad_input.hpp"
#include "host/estimate/doubts.hpp"
#include "host/estimate/options.hpp"
#include "host/models/features/model.hpp"
#include "host/models/features/path.hpp"
#include "host/models/score/validate.hpp"
#include "host/runtime/aside.hpp"
#include "host/training/descent.hpp"
#include "host/training/history.hpp"
#include "host/warn.hpp"

namespace warmstart {
namespace {

constexpr double kRowsADecade = 8;

/// The losses take this share of the moments' samples, and no fewer than kLeastUnseen unless the
/// moments do.
constexpr std::uint64_t kUnseenShare = 8;
constexpr std::uint64_t kLeastUnseen = 16'384;

/// The share of a loss that may come from fitting the samples' noise: of the excess, and of a loss
/// that cannot reach zero.
constexpr double kNoiseInExcess = 0.1;
constexpr double kNoiseInLoss = 0.02;

/// An automatic count keeps the second moment to this many multiply-adds.
constexpr double kMostWork = 0x1p40;

/// The next step that has a row: one of a log scale, one that keeps its parameters, or the last.
std::int64_t next_row(std::int64_t step, const Descent& descent) {
  std::int64_t next = 1;
  for (int i = 1; next <= step; ++i) next = std::llround(std::pow(10, i / kRowsADecade));
  if (descent.keep_every > 0)
    next = std::min(next, (step / descent.keep_every + 1) * descent.keep_every);
  return std::min(next, descent.steps);
}

class FeatureTraining {
 public:
  FeatureTraining(const Workers& workers, const Problem& problem, const Descent& descent,
                  const EstimateOptions& estimate, const RunOptions& run)
      : problem_(problem),
        descent_(descent),
        estimate_(estimate),
        run_(run),
        samples_(estimate.samples == kAutoSamples ? kFeatureSamples : estimate.samples),
        objective_(workers, problem, estimate) {
    Problem population = problem;
    population.data.latents = Matrix();
    const bool finite = problem.data.latents.size() > 0;
    const bool score = problem.loss.kind != LossKind::kDenoising;
    if (descent.held_out) {
      const Problem other{*descent.held_out, problem.model, problem.loss};
      with_data_called("held_out", [&] { validate_feature_problem(other, estimate, false); });
      held_out_.emplace(workers, other, estimate);
    } else if (finite) {
      held_out_.emplace(workers, population, estimate);
    }
    if (problem.data.points.size() > 0) return;
    if (!score) population.loss.kind = LossKind::kScore;
    FeatureObjective* same = held_out_ ? &*held_out_ : &objective_;
    truth_ = score && !descent.held_out ? same : &score_.emplace(workers, population, estimate);
    // On a whole mixture the two losses differ by a constant, and the score's has far less noise.
    if (!score && !finite && estimate.control != false) fitted_ = truth_;
  }

  void train_into(TrainResult& result) {
    Stopwatch clock;
    Summation sums;
    const Resumable resumable(checkpoints_of(run_), "feature-moments", [&](Archive& archive) {
      archive("clock", clock);
      archive("sums", sums);
      archive.if_present("samples", samples_);
    });
    fit(sums);
    for (std::uint64_t wanted = 0; (wanted = samples_to_take()) > samples_; fit(sums)) {
      samples_ = wanted;
      sums = {};
    }
    result.samples = samples_;
    result.precision = objective_.precision();
    result.tolerance = descent_.tolerance.value_or(0);
    warn_of_few_samples(samples_, result.warnings);
    record(result);
    finish(result);
    result.seconds = clock.seconds();
  }

 private:
  void fit(Summation& sums) {
    path_.reset();
    const Vector start = readout_of(problem_.model);
    auto [at, block, taken] = fitted_->expand(start, draws("moments", 0, samples_), sums);
    if (checkpoints_of(run_) == nullptr) sums = {};
    if (!at.finite() || !block.allFinite())
      throw std::runtime_error(
          "the sums overflow; scale the points, the projection or the readout down");
    Eigenpairs pairs = compute_aside(
        [second = std::move(block)]() mutable { return eigenpairs(std::move(second)); },
        stage_of(run_, "eigenvalues"));
    path_.emplace(objective_, descent_, start, at.gradient, std::move(pairs),
                  stage_of(run_, "training"));
  }

  /// From a forecast of the losses at each power of ten of the steps.
  std::uint64_t samples_to_take() {
    const double most = std::clamp(kMostWork / std::pow(real(objective_.width()), 2),
                                   real(kFeatureSamples), real(kDefaultSamples));
    if (estimate_.samples != kAutoSamples || path_->step_size() >= path_->stable_below())
      return samples_;
    std::vector<HistoryRow> rows;
    for (std::int64_t step = descent_.steps; step > 0; step /= 10) {
      std::vector<HistoryRow> row(1);
      row[0].step = step;
      measure(path_->flow(step), row, draws("losses", kUnseen, kLeastUnseen));
      rows.insert(rows.begin(), std::move(row[0]));
    }
    const double needed = rows.empty() ? 0 : samples_needed(rows);
    if (needed > most) {
      throw bad_input(
          "so many steps would fit the noise of {:.0f} samples, the most that a run takes unasked; "
          "take fewer steps, or set estimate.samples to {:.0e} or more",
          most, 2 * needed);
    }
    return needed > real(samples_) ? static_cast<std::uint64_t>(std::min(most, 2 * needed))
                                   : samples_;
  }

  /// A least-squares fit of p directions to N samples exceeds its true minimum by about p / N of
  /// it. This is the N at which that is slight, at the best row and at the last.
  [[nodiscard]] double samples_needed(const std::vector<HistoryRow>& rows) const {
    const auto measured = [](const HistoryRow& row) {
      return row.excess.value_or(row.held_out.value_or(row.loss));
    };
    double worst = 0;
    for (const HistoryRow* row : {&*std::ranges::min_element(rows, {}, measured), &rows.back()}) {
      const double fitted = fitted_ == truth_ ? measured(*row) : row->loss;
      worst = std::max(worst, fitted * path_->fitted_directions(row->step) / measured(*row));
    }
    return worst / noise_allowed();
  }

  [[nodiscard]] double noise_allowed() const {
    return truth_ != nullptr ? kNoiseInExcess : kNoiseInLoss;
  }

  [[nodiscard]] Draws draws(const char* stage, std::uint64_t first, std::uint64_t count) const {
    return {estimate_.seed, first, count, stage_of(run_, stage)};
  }

  [[nodiscard]] Draws unseen(std::uint64_t first) const {
    return draws("losses", first,
                 std::max(samples_ / kUnseenShare, std::min(samples_, kLeastUnseen)));
  }

  /// Readouts that are measured together: about 64 MB of them, and 4,096 of their rows.
  [[nodiscard]] Index at_once() const {
    return std::max<Index>(std::min<Index>((1 << 23) / objective_.width(), 4096) / objective_.dim(),
                           1);
  }

  /// The step of the row after this one, and why the descent ends there if it does.
  std::pair<std::int64_t, std::optional<Stop>> advance(std::int64_t step) {
    const std::int64_t next = step < 0 ? 0 : next_row(step, descent_);
    if (const double tolerance = descent_.tolerance.value_or(0); tolerance > 0) {
      if (const auto within = path_->first_within(tolerance, step, next))
        return {*within, Stop::kTolerance};
    }
    if (next == descent_.steps) return {next, Stop::kSteps};
    if (path_->step_size() >= path_->stable_below()) return {next, Stop::kDiverged};
    return {next, std::nullopt};
  }

  /// Fills the history and the stop.
  void record(TrainResult& result) {
    std::vector<HistoryRow>& history = result.history;
    // Checkpoints hold the rows that are finished, and the walk as it stood at the last of them.
    Entries walk;
    Archive::into(walk)("path", *path_);
    const Resumable resumable(checkpoints_of(run_), "feature-rows", [&](Archive& archive) {
      keep_history(archive, history);
      archive.pairs("walk", walk);
      if (archive.reading()) Archive::from(walk)("path", *path_);
    });
    for (std::optional<Stop> stop; !stop;) {
      std::vector<HistoryRow> rows;
      Matrix points(objective_.dim() * objective_.width(), at_once());
      for (std::int64_t step = history.empty() ? -1 : history.back().step;
           !stop && std::ssize(rows) < points.cols();) {
        std::tie(step, stop) = advance(step);
        points.col(std::ssize(rows)) = path_->point(step);
        rows.push_back({.step = step, .gradient_norm = path_->gradient_norm(step)});
      }
      points.conservativeResize(Eigen::NoChange, std::ssize(rows));
      measure(points, rows, unseen(kChoosing));
      if (const std::optional<Stop> early = cut_short(points, rows)) stop = early;
      history.insert(history.end(), rows.begin(), rows.end());
      Archive::into(walk)("path", *path_);
      result.stop = stop.value_or(Stop::kSteps);
    }
  }

  /// Shows the rows to the callback. Drops those after it ends the descent, or from an overflow on.
  std::optional<Stop> cut_short(const Matrix& points, std::vector<HistoryRow>& rows) const {
    for (Index i = 0; i < points.cols(); ++i) {
      if (rows[i].step > 0 && !std::isfinite(rows[i].loss)) {
        rows.resize(i);
        return Stop::kDiverged;
      }
      if (descent_.callback &&
          descent_.callback(rows[i], with_readout(problem_.model, points.col(i)))) {
        rows.resize(i + 1);
        return Stop::kCallback;
      }
    }
    return std::nullopt;
  }

  void measure(const Matrix& points, std::vector<HistoryRow>& rows, const Draws& draws) {
    const std::vector<Measured> own = objective_.losses(points, draws);
    const std::vector<Measured> held_out = held_out_ ? held_out_->losses(points, draws) : own;
    const std::vector<Measured> excess = score_ ? score_->losses(points, draws) : held_out;
    for (Index i = 0; i < points.cols(); ++i) {
      HistoryRow& row = rows[i];
      row.loss = own[i].value;
      row.loss_error = own[i].standard_error.value_or(0);
      if (row.step > 0) row.step_size = path_->step_size();
      if (held_out_) row.held_out = held_out[i].value;
      if (truth_ != nullptr) row.excess = excess[i].value;
      if (descent_.keep_every > 0 && row.step % descent_.keep_every == 0)
        row.parameters = points.col(i);
    }
  }

  /// Narrows the steps between two rows down to the first that is below the target.
  std::optional<std::int64_t> steps_to(double target, const std::vector<HistoryRow>& history) {
    const auto reached =
        std::ranges::find_if(history, [&](const HistoryRow& row) { return row.excess < target; });
    if (reached == history.end()) return std::nullopt;
    std::int64_t below = reached->step;
    std::int64_t above = reached == history.begin() ? below : std::prev(reached)->step;
    while (below - above > 1) {
      const Index count = std::min<Index>({below - above - 1, at_once(), 7});
      const std::int64_t stride = (below - above) / (count + 1);
      Matrix points(objective_.dim() * objective_.width(), count);
      for (Index i = 0; i < count; ++i) points.col(i) = path_->point(above + (i + 1) * stride);
      const std::vector<Measured> excess = truth_->losses(points, unseen(kChoosing));
      const Index short_of =
          std::ranges::find_if(excess, [&](const Measured& loss) { return loss.value < target; }) -
          excess.begin();
      if (short_of < count) below = above + (short_of + 1) * stride;
      above += short_of * stride;
    }
    return below;
  }

  Baseline baseline(std::int64_t step, const Vector& point) {
    const Draws draws = unseen(kUnseen);
    Baseline found{step, objective_.losses(point, draws)[0]};
    if (held_out_) found.held_out = held_out_->losses(point, draws)[0];
    if (truth_ != nullptr) found.excess = truth_ == &objective_ ? found.loss : found.held_out;
    if (score_) found.excess = score_->losses(point, draws)[0];
    return found;
  }

  void measure_baselines(TrainResult& result) {
    std::vector<HistoryRow>& history = result.history;
    result.untuned = baseline(0, readout_of(problem_.model));
    const auto merit = [&](const HistoryRow& row) { return merit_of(row, problem_.data); };
    const auto best = std::ranges::min_element(history, {}, merit);
    if (std::isnan(merit(*best))) return;
    result.best = baseline(best->step, path_->point(best->step));
    if (!descent_.early_stopping || result.stop > Stop::kSteps || best + 1 == history.end()) return;
    history.erase(best + 1, history.end());
    result.stop = Stop::kBest;
  }

  void finish(TrainResult& result) {
    Vector point = path_->point(result.history.back().step);
    measure_baselines(result);
    HistoryRow& last = result.history.back();
    if (result.stop == Stop::kBest) point = path_->point(last.step);
    result.model = with_readout(problem_.model, point);
    if (Features& features = result.model.features.value(); last.step > 0 || features.t_high == 0)
      note_training(features, problem_.data, problem_.loss, estimate_.seed);
    if (descent_.keep_every > 0) last.parameters = point;
    const bool chosen = result.best && result.best->step == last.step;
    const Baseline end = chosen ? *result.best : baseline(last.step, point);
    result.loss = end.loss;
    result.held_out = end.held_out;
    result.excess = end.excess;
    if (descent_.target_error)
      result.steps_to_target = steps_to(*descent_.target_error, result.history);
    if (result.stop == Stop::kDiverged) {
      result.divergence = fmt::format(
          "diverged after step {}: its step_size is {:g}{}", last.step, path_->step_size(),
          std::isfinite(path_->stable_below())
              ? fmt::format(", and the steps are stable only below {:.4g}; lower it",
                            path_->stable_below())
              : "; lower it");
      return;
    }
    if (result.stop == Stop::kSteps && last.step > 0 &&
        last.gradient_norm <= kDoubleRounding * result.history[0].gradient_norm)
      result.stop = Stop::kRounding;
    result.rate = path_->rate();
    result.importance = objective_.importance();
    warn_of_noise(result);
  }

  void warn_of_noise(TrainResult& result) const {
    const double needed = samples_needed(result.history);
    if (!(needed > real(samples_))) return;
    warn(result.warnings,
         "the readout has also fitted the noise of its {} samples, which makes up about "
         "{:.0f}% of the {} at its least or at the end; raise estimate.samples to {:.0e}",
         samples_, 100 * std::min(noise_allowed() * needed / real(samples_), 1.0),
         truth_ != nullptr ? "excess loss" : "loss", 2 * needed);
  }

  const Problem& problem_;
  const Descent& descent_;
  const EstimateOptions& estimate_;
  const RunOptions& run_;
  std::uint64_t samples_;
  FeatureObjective objective_;
  std::optional<FeatureObjective> held_out_;
  std::optional<FeatureObjective> score_;   // against the true mixture, unless one of those two is
  FeatureObjective* truth_ = nullptr;       // whichever of the three is
  FeatureObjective* fitted_ = &objective_;  // whose quadratic is descended
  std::optional<ReadoutPath> path_;
};

}  // namespace

void check_feature_training(Index width, Index dim, bool points, const Descent& descent,
                            const EstimateOptions& estimate, const std::string& table) {
  validate_feature_settings(estimate);
  check_feature_size(width, dim, true);
  check_descent({.steps = 0,
                 .step_size = descent.step_size,
                 .tolerance = descent.tolerance,
                 .optimizer = descent.optimizer},
                with_count(estimate), table);
  if (descent.steps < 0 || descent.steps > 1'000'000'000'000'000)
    throw bad_input("{}.steps cannot be used; give 0 to 1e15", table);
  if (is_tuned(descent))
    throw bad_input("{}.frozen_subspaces, anchor and rank are for mixtures; remove them", table);
  check_records(descent, points, table);
  if (descent.eigenvalues_every > 0 || estimate.spectrum.list_ends) {
    throw bad_input(
        "the Hessian of random features is the same at every step; remove {}.eigenvalues_every "
        "and [spectrum], and run hessian",
        table);
  }
  if (descent.keep_every > 0) {
    require_memory(
        (3 * 8 * real(width) * real(dim) + 1000) * real(descent.steps / descent.keep_every + 2),
        fmt::format("raise {0}.keep_every, or lower {0}.steps", table));
  }
}

TrainResult train_features(const Workers& workers, const Problem& problem, const Descent& descent,
                           const EstimateOptions& estimate, const RunOptions& run) {
  const kernels::SerialBlas serial;
  validate_feature_problem(problem, estimate, true);
  const Matrix& projection = problem.model.features.value().projection;
  check_feature_training(projection.rows(), projection.cols(), problem.data.points.size() > 0,
                         descent, estimate, "descent");
  check_early_stopping(descent, problem.data, "descent");
  TrainResult result;
  result.backend = workers.backend->name();
  result.device = workers.backend->device();
  result.method = Method::kDirect;
  FeatureTraining(workers, problem, descent, estimate, run).train_into(result);
  return result;
}

Onsets onsets_of(const std::vector<HistoryRow>& history) {
  if (!history[0].held_out) return {};
  const auto loss = [](const HistoryRow& row) { return row.held_out.value_or(NAN); };
  const auto least = std::ranges::min_element(history, {}, loss);
  const auto crossing = [&](auto from, double level, double sign) -> std::optional<double> {
    const auto row = std::find_if(from + 1, history.end(), [&](const HistoryRow& each) {
      return sign * (loss(each) - level) >= 0;
    });
    if (row == history.end()) return std::nullopt;
    const double share = (level - loss(row[-1])) / (loss(*row) - loss(row[-1]));
    return row[-1].step == 0
               ? share * real(row->step)
               : real(row[-1].step) * std::pow(real(row->step) / real(row[-1].step), share);
  };
  Onsets onsets{.generalization = {}, .memorization = crossing(least, 1.05 * loss(*least), 1)};
  // Weight decay can raise the training loss too, which is no overfitting.
  const auto risen = std::find_if(least, history.end(), [&](const HistoryRow& row) {
    return static_cast<double>(row.step) >= onsets.memorization;
  });
  if (risen != history.end() && risen->loss - least->loss > (loss(*risen) - loss(*least)) / 2)
    onsets.memorization.reset();
  // A loss that is still falling at the end has no known floor.
  const bool settled = least + 1 < history.end() ||
                       (history.size() > 8 &&
                        loss(history.end()[-9]) < std::lerp(loss(*least), loss(history[0]), 0.01));
  if (least > history.begin() && settled)
    onsets.generalization =
        crossing(history.begin(), std::lerp(loss(*least), loss(history[0]), 0.05), -1);
  return onsets;
}

}  // namespace warmstart
