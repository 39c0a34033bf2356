#include "host/models/mixture/guide.hpp"

#include <bit>

#include "host/bad_input.hpp"
#include "host/estimate/radius.hpp"
#include "host/models/mixture/directions.hpp"
#include "host/models/mixture/hessian.hpp"
#include "host/models/mixture/measures.hpp"
#include "host/models/mixture/validate.hpp"

namespace warmstart {
namespace {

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

}  // namespace

MixtureGuide::MixtureGuide(const Workers& workers, const Problem& problem, const Descent& descent,
                           const EstimateOptions& estimate, MixtureObjective& objective,
                           int threads)
    : workers_(workers),
      problem_(problem),
      descent_(descent),
      estimate_(estimate),
      threads_(threads),
      objective_(objective),
      sampled_(objective.sampled()) {
  scales = objective.scales();
  decays = Vector::Ones(scales.size());
  if (sampled_.orthonormal) decays.head(sampled_.basis.size()).setZero();
  exact = estimate.method == Method::kExact;
  // A score loss comes to rest above zero only in a hard landscape, and the curvature over a
  // range of t rests on rare samples.
  has_plateaus =
      problem.loss.kind != LossKind::kDenoising || sampled_.job.t_low < sampled_.job.t_high;
  overflow_remedy = "scale the bases, means or points down, or raise loss.t";
  saddle_remedy = "start from a random basis and random means";
  if (const std::optional<Problem> other = held_out_problem(problem, descent)) {
    with_data_called("held_out", [&] { validate(*other, estimate); });
    held_out_.emplace(objective_within(objective.span(), workers, *other, estimate, 1, threads));
  }
  if (problem.data.points.size() == 0) choose_truth();
}

/// A teacher's excess is measured against that teacher.
void MixtureGuide::choose_truth() {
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

bool MixtureGuide::adapt(const Vector& point) {
  const Use use = descent_.fresh_samples ? Use::kFreshSteps : Use::kOneFunction;
  if (!objective_.choose_estimator(point, use)) return false;
  for (std::optional<MixtureObjective>* other : {&held_out_, &score_}) {
    if (*other) (*other)->choose_estimator(point_in(**other, point), use);
  }
  return true;
}

/// The loss with every free parameter at zero, and that over the length of a true basis.
DescentGuide::Scale MixtureGuide::scale(const Draws& draws) {
  const double at_zero = objective_.evaluate(Vector::Zero(sampled_.core_size()), draws).loss;
  const double length = sampled_.data_basis.size() > 0
                            ? sampled_.data_basis.norm()
                            : std::sqrt(static_cast<double>(sampled_.basis.cols()));
  return {.loss = at_zero, .gradient = at_zero / length};
}

double MixtureGuide::length(const Vector& point) const {
  if (!sampled_.free_basis) return DescentGuide::length(point);
  return std::max(objective_.basis_at(point).norm(), 1e-2);
}

void MixtureGuide::measure(const Vector& point, const Draws& unseen, bool last, HistoryRow& row) {
  const auto due = [&](std::int64_t every) { return every > 0 && (row.step % every == 0 || last); };
  if (held_out_) row.held_out = held_out_->evaluate(point_in(*held_out_, point), unseen).loss;
  if (held_out_ && truth_ == &*held_out_) {
    row.excess = row.held_out;
  } else if (descent_.target_error) {
    row.excess = truth_->evaluate(point_in(*truth_, point), unseen).loss;
  }
  if (sampled_.data_basis.size() > 0) measure_errors(point, last, row);
  if (due(descent_.keep_every)) row.parameters = parameters_of(objective_.model_at(point));
  if (estimate_.spectrum.list_ends) {
    if (row.step == 0 || last || due(descent_.eigenvalues_every)) measure_ends(point, unseen, row);
  } else if (due(descent_.eigenvalues_every)) {
    if (const auto extremes = objective_.extremes(point, unseen))
      std::tie(row.smallest, row.largest) = *extremes;
  }
}

bool MixtureGuide::interrupts(const Vector& point, const HistoryRow& row) {
  return descent_.callback && descent_.callback(row, objective_.model_at(point));
}

void MixtureGuide::finish(const Vector& point, const Draws& unseen, const Measured& measured) {
  loss = widened(measured, objective_, unseen);
  if (held_out_) held_out_loss = final_loss(*held_out_, point, unseen);
  if (truth_ != nullptr) excess = truth_ == &objective_ ? loss : held_out_loss;
  if (score_) excess = measure_excess(point, unseen);
}

std::string MixtureGuide::hidden_saddle(const Vector& point) const {
  SampledProblem there = sampled_;
  there.move_to(objective_.small_model_at(point));
  return has_equal_modes(there)
             ? "some of the model's means are equal, and descent does not part them"
             : "";
}

Vector MixtureGuide::point_in(MixtureObjective& other, const Vector& point) {
  if (&other == &objective_) return point;
  other.set_precision(objective_.precision());
  const Model model = objective_.model_at(point);
  return other.point_of(other.sampled().symmetric ? model : with_both_modes(model));
}

Measured MixtureGuide::widened(const Measured& measured, const MixtureObjective& objective,
                               const Draws& unseen) const {
  if (exact || !std::isfinite(measured.value)) return measured;
  return with_missed(measured, Unseen(objective.sampled(), unseen.count).loss());
}

Measured MixtureGuide::final_loss(MixtureObjective& other, const Vector& point,
                                  const Draws& unseen) {
  return widened(measured_loss(other, point_in(other, point), unseen), other, unseen);
}

std::optional<Measured> MixtureGuide::measure_excess(const Vector& point, const Draws& unseen) try {
  return final_loss(*truth_, point, unseen);
} catch (const std::invalid_argument&) {
  if (!exact) throw;
  return std::nullopt;  // quadrature may afford the denoising loss and not the score loss
}

void MixtureGuide::measure_errors(const Vector& point, bool last, HistoryRow& row) {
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
void MixtureGuide::measure_ends(const Vector& point, const Draws& unseen, HistoryRow& row) {
  EstimateOptions estimate = estimate_;
  estimate.seed = unseen.key();
  estimate.closed_form = estimate.terms = false;
  RunOptions run{.threads = threads_};
  if (unseen.progress)
    run.progress = [&](const std::string& /*stage*/, double /*share*/) { unseen.progress(0); };
  HessianResult result = hessian_on(
      workers_, {problem_.data, objective_.model_at(point), problem_.loss}, estimate, run);
  row.smallest_interval = smallest_without_symmetry(result);
  row.smallest = row.smallest_interval->value;
  row.largest = result.largest.value;
  row.lowest = std::move(result.lowest);
  row.highest = std::move(result.highest);
}

}  // namespace warmstart
