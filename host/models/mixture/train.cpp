// Training the mixture: its checks, and what it adds to a descent.
#include "host/models/mixture/train.hpp"

#include <bit>
#include "host/bad_input.hpp"
#include "host/models/mixture/measures.hpp"
#include "host/models/mixture/objective.hpp"
#include "host/models/mixture/warnings.hpp"
#include "host/training/descent.hpp"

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

DescentOptions options_of(const Descent& descent) {
  return {.steps = descent.steps,
          .step_size = descent.step_size,
          .tolerance = descent.tolerance,
          .fresh_samples = descent.fresh_samples,
          .predict_rate = descent.predict_rate};
}

class MixtureGuide final : public DescentGuide {
 public:
  MixtureGuide(const Workers& workers, const Problem& problem, const Descent& descent,
               const EstimateOptions& estimate, MixtureObjective& objective, int threads)
      : problem_(problem), descent_(descent), objective_(objective), sampled_(objective.sampled()) {
    exact = estimate.method == Method::kExact;
    // A score loss comes to rest above zero only in a hard landscape, and the curvature over a
    // range of t rests on rare samples.
    has_shoulders =
        problem.loss.kind == LossKind::kScore || sampled_.job.t_low < sampled_.job.t_high;
    overflow_remedy = "scale the bases, means or points down, or raise loss.t";
    saddle_remedy = "start from a random basis and random means";
    if (const std::optional<Problem> other = held_out_problem(problem, descent)) {
      with_data_called("held_out", [&] { validate(*other, estimate); });
      held_out_.emplace(objective_within(objective.span(), workers, *other, estimate, 1, threads));
    }
  }

  /// The loss of the zero model, and that over the length of a true basis.
  Scale scale(const Draws& draws) override {
    const double loss = objective_.evaluate(Vector::Zero(sampled_.core_size()), draws).loss;
    const double length = sampled_.data_basis.size() > 0
                              ? sampled_.data_basis.norm()
                              : std::sqrt(static_cast<double>(sampled_.basis.cols()));
    return {.loss = loss, .gradient = loss / length};
  }

  [[nodiscard]] double length(const Vector& point) const override {
    return std::max(objective_.basis_at(point).norm(), 1e-2);
  }

  void measure(const Vector& point, const Draws& unseen, bool last, HistoryRow& row) override {
    if (held_out_) row.held_out = held_out_->evaluate(held_out_point(point), unseen).loss;
    if (sampled_.data_basis.size() > 0) {
      const Matrix basis = objective_.basis_at(point);
      row.subspace_error = subspace_error(basis, sampled_.data_basis);
      // Frozen means keep the error that they had at the start.
      if (sampled_.free_rows() > 0 || row.step == 0) {
        means_error_.reset();
        const bool due = sampled_.means.rows() <= kFewModes || last ||
                         std::popcount(static_cast<std::uint64_t>(row.step)) <= 1;
        if (due && sampled_.means.rows() == problem_.data.means.rows())
          means_error_ =
              means_error(with_both_signs(objective_.means_at(point), sampled_.symmetric),
                          problem_.data.means, inner(basis, sampled_.data_basis));
      }
      row.means_error = means_error_;
    }
    if (const std::int64_t every = descent_.eigenvalues_every;
        every > 0 && (row.step % every == 0 || last)) {
      if (const auto extremes = objective_.extremes(point, unseen))
        std::tie(row.smallest, row.largest) = *extremes;
    }
  }

  void finish(const Vector& point, const Draws& unseen) override {
    if (held_out_) held_out_loss = measured_loss(*held_out_, held_out_point(point), unseen);
  }

  /// Modes with equal means and weights get equal gradients, so descent never parts them.
  [[nodiscard]] std::string hidden_saddle(const Vector& point) const override {
    const Matrix means = with_both_signs(objective_.means_at(point), sampled_.symmetric);
    const std::vector<double>& weights = sampled_.job.model.weights;
    const double close = 1e-6 * std::max(means.cwiseAbs().maxCoeff(), 1.0);
    for (Index k = 0; sampled_.free_rows() > 0 && k < means.rows(); ++k) {
      for (Index l = 0; l < k; ++l) {
        if (weights[k] > 0 && weights[l] > 0 && (means.row(k) - means.row(l)).norm() <= close)
          return "some of the model's means are equal, and descent does not part them";
      }
    }
    return "";
  }

  std::optional<Measured> held_out_loss;

 private:
  Vector held_out_point(const Vector& point) {
    held_out_->set_precision(objective_.precision());
    return held_out_->point_of(objective_.model_at(point));
  }

  const Problem& problem_;
  const Descent& descent_;
  MixtureObjective& objective_;
  const SampledProblem& sampled_;
  std::optional<MixtureObjective> held_out_;
  std::optional<double> means_error_;
};

}  // namespace

void check_training(const ProblemSize& size, const Descent& descent,
                    const EstimateOptions& estimate, int threads, const std::string& table) {
  check_limits(size);
  check_descent(options_of(descent), estimate, table);
  if (!(descent.means_rate > 0 && std::isfinite(descent.means_rate)))
    throw bad_input("{}.means_rate cannot be used; give a number above 0", table);
  if (descent.eigenvalues_every < 0)
    throw bad_input("{}.eigenvalues_every cannot be used; give 0 or more", table);
  if (descent.eigenvalues_every > 0) check_size(size, estimate, threads, false);
  const auto real = [](Index n) { return static_cast<double>(n); };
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

  MixtureObjective objective = objective_within(problem.model.basis, workers, problem, estimate,
                                                descent.means_rate, threads);
  if (descent.eigenvalues_every > 0)
    check_memory(size_of(problem), objective.sampled().basis.rows(), estimate, threads, 0);
  MixtureGuide guide(workers, problem, descent, estimate, objective, threads);
  DescentResult end = descend_with(guide, objective, objective.point_of(problem.model),
                                   options_of(descent), estimate, run, clock);

  std::vector<std::string> warnings;
  add_teacher_warning(objective.sampled(), warnings);
  warnings.insert(warnings.end(), end.warnings.begin(), end.warnings.end());
  const Method taken = objective.span().size() > 0 ? Method::kReduced : Method::kDirect;
  return {.backend = workers.backend->name(),
          .device = workers.backend->device(),
          .method = estimate.method == Method::kAuto ? taken : estimate.method,
          .precision = objective.precision(),
          .seconds = end.seconds,
          .model = objective.model_at(end.point),
          .stop = end.stop,
          .divergence = end.divergence,
          .tolerance = end.tolerance,
          .loss = end.loss,
          .held_out = guide.held_out_loss,
          .rate = end.rate,
          .history = std::move(end.history),
          .warnings = std::move(warnings)};
}

TrainResult train(const Problem& problem, const Descent& descent, const EstimateOptions& estimate,
                  const RunOptions& run) {
  return train_on(workers_for(estimate, run), problem, descent, estimate, run);
}

}  // namespace warmstart
