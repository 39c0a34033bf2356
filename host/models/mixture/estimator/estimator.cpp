// A sample of stratum s adds (f - beta share_s h) / q_s, where q_s is the stratum's chance of being
// drawn. The shares are fitted first, then the coefficients beta, and then the chances.
#include "host/models/mixture/estimator/estimator.hpp"

#include <algorithm>
#include <cmath>

#include "host/estimate/options.hpp"
#include "host/models/mixture/control/control.hpp"
#include "host/models/mixture/directions.hpp"
#include "host/models/mixture/estimator/pilot.hpp"

namespace warmstart {
namespace {

/// A smaller cut in variance, beyond what the control costs, is within the pilot's noise.
constexpr double kLeastGain = 1.25;

/// The share by which a coefficient may raise a variance, if the pilot is off by two standard
/// errors.
constexpr double kMostHarm = 0.03;

/// The quantity that the run is for counts so much in every choice. The others share the rest.
constexpr double kMainWeight = 0.7;

/// The pilot is sized for so many samples where the run will choose its own number.
constexpr std::uint64_t kTypicalSamples = 1 << 18;

Matrix centred(const Matrix& columns) {
  return columns.colwise() - columns.rowwise().mean().eval();
}

/// How the total variance of f - beta h depends on beta.
class Regression {
 public:
  /// Of strata that are drawn with these chances, and whose h have these factors.
  Regression(const Probed& strata, const Vector& chances, const Vector& shares) {
    const Index rows = strata[0].f.rows();
    const Index columns = strata[0].f.cols();
    Matrix f(rows, columns * chances.size());
    Matrix h(rows, f.cols());
    for (Index s = 0; s < chances.size(); ++s) {
      f.middleCols(s * columns, columns) = centred(strata[s].f) / std::sqrt(chances(s));
      h.middleCols(s * columns, columns) = centred(strata[s].h) * shares(s) / std::sqrt(chances(s));
    }
    plain_ = f.squaredNorm();
    control_ = h.squaredNorm();
    if (!(control_ > 0)) return;
    best_ = f.cwiseProduct(h).sum() / control_;
    const Matrix rest = f - best_ * h;
    least_ = rest.squaredNorm();
    error_ = rest.cwiseProduct(h).colwise().sum().norm() / control_;
  }

  /// Too small a coefficient only gains less, so this leans towards 0.
  [[nodiscard]] double wanted() const { return std::clamp(best_ - error_, 0.0, 2.0); }

  [[nodiscard]] double largest_safe() const {
    if (control_ == 0) return INFINITY;
    const double best = best_ - 2 * error_;
    return best + std::sqrt(best * best + kMostHarm * plain_ / control_);
  }

  /// The variance without the control over that with it.
  [[nodiscard]] double gain(double beta) const {
    if (!(control_ > 0 && plain_ > 0)) return 1;
    constexpr double kLeastLeft = 1e-12;  // of the variance
    return plain_ / std::max(least_ + control_ * std::pow(beta - best_, 2), kLeastLeft * plain_);
  }

 private:
  double plain_ = 0, control_ = 0, least_ = 0;  // variances of f, of h and of f - best h
  double best_ = 0, error_ = 0;
};

/// What the pilot found of one quantity, and what has been chosen for it.
struct Aim {
  explicit Aim(Probed probed) : strata(std::move(probed)) {
    double scale = 1e-300;  // squares may leave the range of a double
    for (const Paired& pair : strata) scale = std::max(scale, pair.f.lpNorm<Eigen::Infinity>());
    for (Paired& pair : strata) pair = {pair.f / scale, pair.h / scale};
  }

  /// Of a batch in each stratum. They have a floor, since a pilot that meets no switch sees no
  /// variance at all under the control.
  [[nodiscard]] Vector variances(const Vector& coefficients) const {
    return Vector::NullaryExpr(coefficients.size(), [&](Index s) {
      const auto& [f, h] = strata[s];
      constexpr double kLeastVariance = 1e-14;
      return centred(f - coefficients(s) * h).squaredNorm() + kLeastVariance * f.squaredNorm();
    });
  }

  Probed strata;
  double weight = 0;
  double beta = 0;
};

class Choice {
 public:
  Choice(std::vector<Aim> aims, const Strata* strata)
      : aims_(std::move(aims)), strata_(strata), shares_(Vector::Ones(size())) {}

  [[nodiscard]] Index size() const { return std::ssize(aims_[0].strata); }
  [[nodiscard]] double beta(Index aim) const { return aims_[aim].beta; }

  /// In each stratum, the multiple of `step` that serves all the aims best. Each is weighed against
  /// the least variance that it can reach.
  void fit_shares(double step) {
    Eigen::ArrayXd cross = Eigen::ArrayXd::Zero(size());
    Eigen::ArrayXd square = cross;
    for (Aim& aim : aims_) {
      Eigen::ArrayXd fh(size());
      Eigen::ArrayXd hh(size());
      for (Index s = 0; s < size(); ++s) {
        const Matrix h = centred(aim.strata[s].h);
        fh(s) = centred(aim.strata[s].f).cwiseProduct(h).sum();
        hh(s) = h.squaredNorm();
      }
      const double least = aim.variances((hh > 0).select(fh / hh, 0)).cwiseSqrt().sum();
      if (!(least > 0)) continue;
      cross += aim.weight * fh / (least * least);
      square += aim.weight * hh / (least * least);
    }
    if (size() > 1)
      shares_ = (square > 0).select((cross / square / step).round() * step, 1).max(0).min(2);
    for (Aim& aim : aims_) {
      const bool helps = deviation(aim, 1) < deviation(aim, 0);
      aim.beta = helps ? 1 : 0;
    }
  }

  /// Gives some aims one coefficient: what the first that gains would like, cut back until it harms
  /// none of them.
  void fit_coefficient(const std::vector<Index>& group) {
    const Vector drawn = chances();
    std::vector<Regression> regressions;
    double safe = INFINITY;
    for (const Index i : group) {
      const double largest =
          regressions.emplace_back(aims_[i].strata, drawn, shares_).largest_safe();
      safe = largest > 0 ? std::min(safe, largest) : 0;
    }
    double chosen = 0;
    for (const Regression& regression : regressions) {
      const double beta =
          static_cast<float>(std::min(regression.wanted(), safe));  // as a kernel holds it
      if (chosen == 0 && regression.gain(beta) >= kLeastGain) chosen = beta;
    }
    for (const Index i : group) aims_[i].beta = chosen;
  }

  /// How many times the control cuts a variance, when each has its best law of t.
  [[nodiscard]] double gain(Index aim) const {
    const double with = deviation(aims_[aim], aims_[aim].beta);
    return with > 0 ? std::min(std::pow(deviation(aims_[aim], 0) / with, 2), 1e12) : 1;
  }

  [[nodiscard]] double mean_gain() const {
    double product = 1;
    for (Index i = 0; i < std::ssize(aims_); ++i) product *= std::pow(gain(i), aims_[i].weight);
    return product;
  }

  void drop_control() {
    for (Aim& aim : aims_) aim.beta = 0;
  }

  [[nodiscard]] std::vector<kernels::TimeCell> cells() const {
    return strata_ != nullptr ? strata_->cells(wanted(), shares_)
                              : std::vector<kernels::TimeCell>();
  }

 private:
  [[nodiscard]] double deviation(const Aim& aim, double beta) const {
    return aim.variances(beta * shares_).cwiseSqrt().sum();
  }

  /// The chances that minimise the weighted sum of the aims' variances, each over its own least.
  [[nodiscard]] Vector wanted() const {
    Vector sum = Vector::Zero(size());
    for (const Aim& aim : aims_) {
      const double least = deviation(aim, aim.beta);
      if (least > 0) sum += aim.weight * aim.variances(aim.beta * shares_) / (least * least);
    }
    // A stratum's neighbours tell of the rare samples that its own pilot missed.
    constexpr double kBorrowed = 0.15;
    Vector smooth = sum;
    smooth.head(size() - 1) += kBorrowed * sum.tail(size() - 1);
    smooth.tail(size() - 1) += kBorrowed * sum.head(size() - 1);
    return smooth.cwiseSqrt();
  }

  [[nodiscard]] Vector chances() const {
    return strata_ != nullptr ? strata_->probabilities(wanted()) : Vector::Ones(1);
  }

  std::vector<Aim> aims_;
  const Strata* strata_;
  Vector shares_;
};

enum : Index { kLossAim, kGradientAim, kLowAim, kHighAim, kRandomAim };

std::vector<Aim> aims_of(const Pilot& pilot, Use use) {
  std::vector<Aim> aims;
  for (Probed& probed : pilot.first_order()) aims.emplace_back(std::move(probed));
  for (Probed& probed : use == Use::kHessian ? pilot.curvatures() : std::vector<Probed>())
    aims.emplace_back(std::move(probed));
  for (Aim& aim : aims) aim.weight = (1 - kMainWeight) / static_cast<double>(aims.size() - 1);
  aims[use == Use::kHessian ? kLowAim : kGradientAim].weight = kMainWeight;
  return aims;
}

/// The aims that share a coefficient.
std::vector<std::vector<Index>> groups_of(const SampledProblem& sampled, Use use) {
  if (use != Use::kHessian) {
    if (use == Use::kOneFunction || sampled.general()) return {{kGradientAim, kLossAim}};
    return {{kLossAim}, {kGradientAim}};
  }
  if (sampled.general()) return {{kLowAim, kHighAim, kRandomAim, kGradientAim, kLossAim}};
  // The constraint brings the gradient into the Hessian.
  if (sampled.orthonormal) return {{kLossAim}, {kLowAim, kHighAim, kRandomAim, kGradientAim}};
  return {{kLossAim}, {kGradientAim}, {kLowAim, kHighAim, kRandomAim}};
}

/// One function keeps its control while the point moves far. That is safe if the modes that the
/// control fixes are still the right ones where descent will end, at the data's own basis.
bool control_will_last(SampledProblem sampled, const std::vector<double>& modes) {
  if (sampled.general() || sampled.job.shape.free_means || sampled.job.shape.points) return false;
  sampled.model.basis = sampled.data_basis;
  sampled.move_to(sampled.model);
  return nearest_modes(sampled) == modes;
}

/// The work of a run with the control, over that of a run without it.
double cost_of_control(const SampledProblem& sampled, std::uint64_t samples) {
  kernels::Shape shape = sampled.job.shape;
  shape.control = false;
  const double without = kernels::work_per_sample(shape);
  shape.control = true;
  return (kernels::work_per_sample(shape) +
          control_mean_work(sampled) / static_cast<double>(samples)) /
         without;
}

}  // namespace

Estimator choose_estimator(kernels::Backend& backend, SampledProblem sampled,
                           const EstimateOptions& estimate, Use use) {
  Estimator chosen;
  const bool importance = draws_by_importance(estimate);
  if (importance) chosen.importance.centres = centre_draws(sampled.job);
  set_estimator(sampled, {}, chosen.importance);
  const Strata all(sampled.job);
  const Strata* strata = importance && all.can_draw() ? &all : nullptr;
  std::vector<double> modes;
  if (estimate.control != false) modes = nearest_modes(sampled);
  if (!estimate.control && use == Use::kOneFunction && !control_will_last(sampled, modes))
    modes.clear();
  // The control's noise would part equal modes a little, and so hide the saddle that they are on.
  if (!estimate.control && use == Use::kFreshSteps && has_equal_modes(sampled)) modes.clear();
  if (modes.empty() && strata == nullptr) return chosen;

  const std::uint64_t samples =
      estimate.samples == kAutoSamples ? kTypicalSamples : estimate.samples;
  const bool spare = use == Use::kHessian && sampled.outside > 0;
  Choice choice(
      aims_of({backend, spare ? with_spare_row(sampled) : sampled, modes, strata, samples}, use),
      strata);
  if (!modes.empty()) {
    // A union's mean costs more for each further value among the shares.
    choice.fit_shares(sampled.general() ? 1.0 / 4 : 1.0 / 16);
    for (const std::vector<Index>& group : groups_of(sampled, use)) choice.fit_coefficient(group);
    if (!estimate.control && !(choice.mean_gain() > cost_of_control(sampled, samples)))
      choice.drop_control();
    const Index curvature = use == Use::kHessian ? kLowAim : kGradientAim;
    chosen.control = {choice.beta(kLossAim), choice.beta(kGradientAim), choice.beta(curvature),
                      std::move(modes)};
    chosen.gain = choice.gain(curvature);
  }
  chosen.importance.times = choice.cells();
  return chosen;
}

void report(const Estimator& estimator, const EstimateOptions& estimate, HessianResult& result) {
  const kernels::Control& control = estimator.control;
  result.importance = estimator.importance.any();
  if (control.any() || estimate.control == true)
    result.control = {control.loss, control.gradient, control.curvature, estimator.gain};
}

}  // namespace warmstart
