#include "host/training/ending.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "host/estimate/batches.hpp"
#include "host/estimate/lanczos.hpp"

namespace warmstart {
namespace {

/// The further steps that must bring nothing.
constexpr double kHorizon = 3000;

/// A plateau can pass for a minimum. So the rule is stricter where the loss may have plateaus, and
/// where the noise hides falls of this share of the loss.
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

Matrix fixed_directions_at(Objective& objective, const Vector& point) {
  return beside(objective.normals(point), objective.symmetries(point));
}

/// Looks in the directions that a descent can take, and confirms what it finds on other samples.
bool has_negative_curvature(const DescentContext& context, const Vector& point) {
  constexpr double kResolution = 1e-6;  // of the largest curvature
  constexpr double kResidual = 1e-3;
  constexpr Index kRoughProducts = 26;
  Objective& objective = context.objective;
  Vector direction;
  double norm = 0;
  if (const auto moving = moving_hessian(objective, point, context.draws(kUnseen))) {
    const Eigenpairs modes = moving->modes();
    if (modes.values.size() == 0) return false;
    norm = modes.values.cwiseAbs().maxCoeff();
    if (modes.values(0) >= -kResolution * norm) return false;
    if (context.guide.exact) return true;
    direction = modes.vectors.col(0);
  } else {
    const Objective::Products hessian = objective.products(point, context.draws(kUnseen));
    const Matrix fixed = fixed_directions_at(objective, point);
    if (fixed.cols() >= point.size()) return false;
    const Eigenpairs ends = both_ends([&](const Vector& v) { return hessian(v).mean; }, fixed, 1,
                                      kResidual, kRoughProducts);
    norm = ends.values.cwiseAbs().maxCoeff();
    if (!(norm > 0)) return false;
    direction = ends.vectors.col(0);
  }

  const Precision before = objective.precision();
  objective.set_precision(Precision::kDouble);
  const Draws others = context.draws(kUnseen + context.estimate.samples);
  const Matrix along = objective.products(point, others)(direction).quotients.transpose();
  objective.set_precision(before);
  return along.mean() + 4 * standard_errors(along)(0) < -kResolution * norm;
}

}  // namespace

Eigenpairs MovingHessian::modes() const {
  Eigenpairs pairs = eigenpairs(hessian);
  pairs.vectors = times(directions, pairs.vectors);
  return pairs;
}

std::optional<MovingHessian> moving_hessian(Objective& objective, const Vector& point,
                                            const Draws& draws) {
  if (point.size() > kCheapHessian) return std::nullopt;
  const std::optional<Matrix> whole = objective.whole_hessian(point, draws);
  if (!whole || !whole->allFinite()) return std::nullopt;
  constexpr double kDependent = 1e-10;
  const Matrix moving = complement(column_space(fixed_directions_at(objective, point), kDependent));
  return MovingHessian{.directions = moving, .hessian = inner(moving, times(*whole, moving))};
}

void NoiseFloor::keep(Archive& archive) {
  archive("window_start", start_);
  archive("window_sum", sum_);
  archive("window_variance", variance_);
  archive.if_present("window_means_variance", block_variances_);
  archive.if_present("window_anchor", anchor_);
  archive.if_present("window_moves", moves_);
  archive.if_present("windows_at_floor", in_a_row_);
}

bool NoiseFloor::reached() const { return in_a_row_ >= kWindows; }

void NoiseFloor::add(const DescentContext& context, std::int64_t step, const Vector& point,
                     const Evaluation& at, double step_size, std::uint64_t samples) {
  if (sum_.size() == 0) sum_.setZero(point.size());
  sum_ += at.gradient;
  if (moves_.size() == 0) moves_.setZero(point.size());
  if (anchor_.size() > 0) moves_ += point - anchor_;
  variance_ += at.error_norm * at.error_norm;
  const std::vector<Block> blocks = context.objective.blocks();
  block_variances_.conservativeResizeLike(Vector::Zero(std::ssize(blocks) - 1));
  for (Index b = 1, first = blocks[0].size; b < std::ssize(blocks); first += blocks[b++].size)
    block_variances_(b - 1) += at.gradient_error.segment(first, blocks[b].size).squaredNorm();
  if (step - start_ < std::max<std::int64_t>(10, step / 5)) return;

  const auto steps = static_cast<double>(step - start_);
  const int evidence = anchor_.size() > 0 && gradient_is_noise(context, at, steps)
                           ? evidence_of_rest(context, at, steps, step_size, samples)
                           : 0;
  const std::int64_t in_a_row = evidence > 0 ? in_a_row_ + evidence : 0;
  *this = {};
  in_a_row_ = in_a_row;
  start_ = step;
  anchor_ = point;
}

/// The blocks are judged apart, since the noise of one can be far the larger.
/// The last gradient must be small too, since an oscillation also averages to zero.
bool NoiseFloor::gradient_is_noise(const DescentContext& context, const Evaluation& at,
                                   double steps) const {
  const std::vector<Block> blocks = context.objective.blocks();
  constexpr double kSumRounding = 1e-6;
  const double rounding = kSumRounding * std::sqrt(steps * variance_);
  for (Index b = 0, first = 0; b < std::ssize(blocks); first += blocks[b++].size) {
    const double variance = b == 0 ? variance_ - block_variances_.sum() : block_variances_(b - 1);
    const double noise = 1.5 * std::sqrt(std::max(variance, 0.0)) + rounding;
    if (!(sum_.segment(first, blocks[b].size).norm() <= noise)) return false;
  }
  return at.gradient.norm() <= 4 * at.error_norm;
}

/// The loss must not have fallen over the window, on the same samples, and must not be about to.
/// Returns how many windows this one is worth: none if the loss has not settled.
int NoiseFloor::evidence_of_rest(const DescentContext& context, const Evaluation& at, double steps,
                                 double step_size, std::uint64_t samples) const {
  // The noise of the steps keeps the loss about this far above its minimum.
  const double wander = step_size * variance_ / steps / 4;
  const double negligible = std::min(at.loss_error / 4 + 2 * wander, std::abs(at.loss) / 20);
  const double fall = context.evaluate(anchor_, samples).loss - at.loss;
  if (!(fall <= negligible)) return 0;

  // One step's samples can make a flat direction look curved, and so can a point that noise has
  // pushed up the side of its valley. So the Hessian is at the window's mean point, on a tenth as
  // many samples as the window had.
  Draws draws = context.draws(samples);
  draws.count *= static_cast<std::uint64_t>(steps / 10);
  const Vector centre = context.objective.moved(anchor_, moves_ / steps);
  const auto moving = moving_hessian(context.objective, centre, draws);
  // Without it, the fall is taken to go on at its present rate.
  if (!moving) return std::abs(fall) * kHorizon / steps <= 4 * negligible ? kWindows : 0;
  const Eigenpairs modes = moving->modes();
  const Vector slopes = modes.vectors.transpose() * sum_ / steps;
  const bool wary = context.guide.has_plateaus || negligible > kCoarse * at.loss;
  const double time = step_size * (static_cast<double>(start_) + steps);
  double forecast = 0;
  for (Index i = 0; i < slopes.size(); ++i) {
    const double curvature = modes.values(i);
    // However many steps it takes, a fall of this size is no floor.
    if (curvature > 0 && slopes(i) * slopes(i) / (2 * curvature) > std::abs(at.loss) / 5) return 0;
    // A slight curvature may be noise, or a plateau that falls away again.
    const bool felt = !wary || curvature * time >= kTimeConstants;
    forecast += forecast_fall(slopes(i), felt ? curvature : std::min(curvature, 0.0), step_size);
  }
  if (!(forecast <= negligible)) return 0;
  const bool all_fast = (modes.values.array() * step_size * steps >= 2).all();
  return !wary || all_fast ? kWindows : 1;
}

std::string saddle_warning(const DescentContext& context, const Vector& point, const Evaluation& at,
                           double scale) {
  if (scale > 0 && at.loss <= 1e-9 * scale) return "";  // no loss is below zero
  const std::string& remedy = context.guide.saddle_remedy;
  if (has_negative_curvature(context, point)) {
    return fmt::format(
        "the descent ended at a saddle and not at a minimum, since the loss has negative curvature "
        "there; lower the tolerance, or {}",
        remedy);
  }
  const std::string cause = context.guide.hidden_saddle(point);
  return cause.empty()
             ? ""
             : fmt::format("the descent may have ended at a saddle: {}; {}", cause, remedy);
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
  const double needed = count * std::pow(2 * at.error_norm / *tolerance, 2);
  return fmt::format(
      "the descent is at the noise floor of {} samples a step, above its tolerance, so more steps "
      "will not help; that tolerance needs about estimate.samples = {:.0e}, and tolerance = "
      "\"auto\" stops at the floor",
      samples, std::pow(10, std::ceil(std::log10(std::max(needed, 2 * count)))));
}

}  // namespace warmstart
