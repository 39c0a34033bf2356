#include "host/training/ending.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace warmstart {
namespace {

/// The further steps that must bring nothing.
constexpr double kHorizon = 3000;

/// The next two cautions apply where the noise hides falls of this share of the loss. They always
/// apply to a score loss, which comes to rest above zero only in a hard landscape, and to a range
/// of t, whose curvature rests on rare samples.
constexpr double kCoarse = 0.02;

/// A curvature is trusted to end the fall once the run has lasted this many times 1 / (step size *
/// curvature).
constexpr double kTimeConstants = 3;

/// Along a slow direction, one window's slope and curvature can look settled by chance. So this
/// many in a row must, unless every direction relaxes well within a window.
constexpr int kWindows = 3;

/// What those steps would take off a quadratic loss, from this slope along an eigenvector.
double forecast_fall(double slope, double curvature, double step_size) {
  const double shrink = std::min(step_size * curvature, 1.0);
  const double flat = slope * slope * step_size * kHorizon;
  if (std::abs(shrink) * kHorizon < 1e-6) return flat;
  // The cap keeps rounding errors from counting as the start of a way off a saddle.
  return std::min(1e6 * flat, -std::expm1(2 * kHorizon * std::log1p(-shrink)) * slope * slope /
                                  (2 * curvature));
}

/// Modes with equal means and weights get equal gradients, so descent never parts them.
bool has_twin_modes(const SampledProblem& small) {
  const std::vector<double>& weights = small.job.model.weights;
  const double close = 1e-6 * std::max(small.means.cwiseAbs().maxCoeff(), 1.0);
  for (Index k = 0; small.free_rows() > 0 && k < small.means.rows(); ++k) {
    for (Index l = 0; l < k; ++l) {
      if (weights[k] > 0 && weights[l] > 0 &&
          (small.means.row(k) - small.means.row(l)).norm() <= close)
        return true;
    }
  }
  return false;
}

}  // namespace

void NoiseFloor::keep(Archive& archive) {
  archive("window_start", start_);
  archive("window_sum", sum_);
  archive("window_variance", variance_);
  archive.if_present("window_means_variance", means_variance_);
  archive.if_present("window_anchor", anchor_);
  archive.if_present("at_floor", reached_);
  archive.if_present("windows_at_floor", in_a_row_);
}

void NoiseFloor::add(Objective& objective, std::int64_t step, const Vector& point,
                     const Evaluation& at, double step_size, std::uint64_t samples) {
  if (sum_.size() == 0) sum_.setZero(point.size());
  sum_ += at.gradient;
  variance_ += at.gradient_error * at.gradient_error;
  means_variance_ += at.means_gradient_error * at.means_gradient_error;
  if (step - start_ < std::max<std::int64_t>(10, step / 5)) return;

  const auto steps = static_cast<double>(step - start_);
  const int evidence = anchor_.size() > 0 && gradient_is_noise(objective, at, steps)
                           ? evidence_of_rest(objective, point, at, steps, step_size, samples)
                           : 0;
  const std::int64_t in_a_row = evidence > 0 ? in_a_row_ + evidence : 0;
  *this = {};
  in_a_row_ = in_a_row;
  reached_ = in_a_row >= kWindows;
  start_ = step;
  anchor_ = point;
}

/// The basis and the means are judged apart, since the noise of the basis can be far the larger.
/// The last gradient must be small too, since an oscillation also averages to zero.
bool NoiseFloor::gradient_is_noise(const Objective& objective, const Evaluation& at,
                                   double steps) const {
  const Index basis = objective.small().basis.size();
  const double rounding = 1e-6 * std::sqrt(steps * variance_);
  const auto lost = [&](const Vector& sum, double variance) {
    return sum.norm() <= 1.5 * std::sqrt(std::max(variance, 0.0)) + rounding;
  };
  return lost(sum_.head(basis), variance_ - means_variance_) &&
         lost(sum_.tail(sum_.size() - basis), means_variance_) &&
         at.gradient.norm() <= 4 * at.gradient_error;
}

/// The loss must not have fallen over the window, on the same samples, and must not be about to.
/// Returns how many windows this one is worth: none if the loss has not settled.
int NoiseFloor::evidence_of_rest(Objective& objective, const Vector& point, const Evaluation& at,
                                 double steps, double step_size, std::uint64_t samples) const {
  // The noise of the steps keeps the loss about this far above its minimum.
  const double wander = step_size * variance_ / steps / 4;
  const double negligible = std::min(at.loss_error / 4 + 2 * wander, at.loss / 20);
  const double fall = objective.evaluate(anchor_, samples).loss - at.loss;
  if (!(fall <= negligible)) return 0;

  // Without the Hessian, the fall is taken to go on at its present rate.
  const std::optional<Eigenpairs> modes = objective.descent_modes(point, samples);
  if (!modes) return std::abs(fall) * kHorizon / steps <= 4 * negligible ? kWindows : 0;
  const Vector slopes = modes->vectors.transpose() * sum_ / steps;
  const auto& job = objective.small().job;
  const bool wary =
      job.shape.teacher_modes > 0 || job.t_low < job.t_high || negligible > kCoarse * at.loss;
  const double time = step_size * (static_cast<double>(start_) + steps);
  double forecast = 0;
  for (Index i = 0; i < slopes.size(); ++i) {
    // A slight curvature may be noise, or a shoulder that falls away again.
    const double curvature = modes->values(i);
    const bool felt = !wary || curvature * time >= kTimeConstants;
    forecast += forecast_fall(slopes(i), felt ? curvature : std::min(curvature, 0.0), step_size);
  }
  if (!(forecast <= negligible)) return 0;
  const bool all_fast = (modes->values.array() * step_size * steps >= 2).all();
  return !wary || all_fast ? kWindows : 1;
}

std::string saddle_warning(Objective& objective, const Vector& point, const Evaluation& at,
                           double scale) {
  if (at.loss <= 1e-9 * scale) return "";  // no loss is below zero
  const char* remedy = "start from a random basis and random means";
  if (objective.has_negative_curvature(point)) {
    return fmt::format(
        "the descent ended at a saddle and not at a minimum, since the loss has negative curvature "
        "there; lower the tolerance, or {}",
        remedy);
  }
  if (!has_twin_modes(objective.small())) return "";
  return fmt::format(
      "the descent may have ended at a saddle: some of the model's means are equal, and descent "
      "does not part them; {}",
      remedy);
}

std::string noise_warning(const Evaluation& at, std::uint64_t samples,
                          const std::optional<double>& tolerance) {
  const auto count = static_cast<double>(samples);
  if (!tolerance) {
    return fmt::format(
        "the descent ended at the noise floor of {} samples a step; estimate.samples = {:.2g} "
        "would go further, to a tenth of the remaining error in the parameters",
        samples, 100 * count);
  }
  // The gradient's norm and its error must both fit, and at the floor they are about equal.
  const double needed = count * std::pow(2 * at.gradient_error / *tolerance, 2);
  return fmt::format(
      "the descent is at the noise floor of {} samples a step, above its tolerance, so more steps "
      "will not help; that tolerance needs about estimate.samples = {:.0e}, and tolerance = "
      "\"auto\" stops at the floor",
      samples, std::pow(10, std::ceil(std::log10(std::max(needed, 2 * count)))));
}

}  // namespace warmstart
