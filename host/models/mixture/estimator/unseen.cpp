#include "host/models/mixture/estimator/unseen.hpp"

#include <algorithm>
#include <cmath>

#include "host/models/mixture/directions.hpp"
#include "host/models/mixture/score.hpp"

namespace warmstart {
namespace {

/// A run that expects this many samples of some size or more has begun to show them in its scatter.
constexpr double kSeen = 8;

/// The differences' step, over the size of a sample.
constexpr double kStep = 3e-4;

/// Samples that add `size` more than usual, and how many of them the run expects.
struct Event {
  double size, expected;
};

/// A run that meets none of the largest events is off by their mean, and one that meets a few is
/// off by their deviation.
Missed missed_of(std::vector<Event> events, double samples) {
  std::erase_if(events,
                [](const Event& event) { return !std::isfinite(event.size * event.expected); });
  std::ranges::stable_sort(events, std::greater(),
                           [](const Event& event) { return std::abs(event.size); });
  std::array<double, 2> means{};
  std::array<double, 2> deviations{};
  double larger = 0;
  for (const auto& [size, expected] : events) {
    const double unseen = -kSeen * std::exp(-larger / kSeen) * std::expm1(-expected / kSeen);
    const int side = size > 0 ? 1 : 0;
    means[side] += unseen * std::abs(size);
    deviations[side] = std::hypot(deviations[side], std::sqrt(unseen) * size);
    larger += expected;
  }
  return {.below = std::min(means[0], deviations[0]) / samples,
          .above = std::min(means[1], deviations[1]) / samples};
}

Vector dots(const Matrix& a, const Matrix& b) { return a.cwiseProduct(b).colwise().sum(); }

}  // namespace

Unseen::Unseen(const SampledProblem& sampled, std::uint64_t samples)
    : sampled_(sampled.outside > 0 ? with_spare_row(sampled) : sampled),
      padded_(sampled.outside > 0),
      samples_(static_cast<double>(samples)),
      step_(kStep / (1 + sampled.means.rowwise().norm().maxCoeff())),
      places_(probe_places(sampled_)) {}

std::vector<Model> Unseen::to_both_sides(const Vector& direction, bool spare) const {
  const Index d = sampled_.basis.cols();
  const Index inside = sampled_.basis_parameters() - (padded_ ? d : 0);
  Vector move = Vector::Zero(sampled_.core_size());
  if (spare) {
    move.segment(inside, d) = direction;
  } else {
    move.head(inside) = direction.head(inside);
    move.tail(sampled_.mode_parameters) = direction.tail(sampled_.mode_parameters);
  }
  return {displaced(sampled_.model, step_ * move), displaced(sampled_.model, -step_ * move)};
}

Missed Unseen::missed(std::vector<Model> models, double beta, const Value& value) const {
  models.insert(models.begin(), sampled_.model);
  const std::vector<Posterior> posteriors(models.begin(), models.end());
  std::vector<Event> events;
  double mean = 0;
  for (const Places& places : places_) {
    const Level level = Level::at(places.t);
    const double scale = level.decay / (level.sigma * level.sigma);
    const bool controlled = beta * places.share != 0;
    std::array<Residuals, 2> residuals;  // as they are, and under the control
    for (std::size_t i = 0; i < models.size(); ++i) {
      const Matrix& basis = models[i].basis;
      const Matrix z = inner(basis, places.x);
      residuals[0][i] = scale * (times(basis, posteriors[i].clean(z, level)) - places.target);
      if (controlled)
        residuals[1][i] = scale * (times(basis, posteriors[i].clean(z, level, places.fixed)) -
                                   places.fixed_target);
    }
    Vector values = value(residuals[0]);
    if (controlled) values -= beta * places.share * value(residuals[1]);
    values *= sampled_.job.weight.at(places.t);
    mean += values.head(places.ordinary).dot(places.mass.head(places.ordinary));
    for (Index i = 0; i < values.size(); ++i)
      events.push_back({values(i) * places.ratio(i), samples_ * places.mass(i) / places.ratio(i)});
  }
  for (Event& event : events) event.size -= mean;
  return missed_of(std::move(events), samples_);
}

Missed Unseen::loss() const {
  return missed({}, sampled_.job.control.loss, [](const Residuals& y) { return dots(y[0], y[0]); });
}

Missed Unseen::slope(const Vector& gradient) const {
  return missed(to_both_sides(gradient.stableNormalized(), false), sampled_.job.control.gradient,
                [&](const Residuals& y) -> Vector { return dots(y[0], y[1] - y[2]) / step_; });
}

Missed Unseen::curvature(const Vector& direction, bool spare, Term term) const {
  return missed(to_both_sides(direction, spare), sampled_.job.control.curvature,
                [&](const Residuals& y) -> Vector {
                  const Matrix slope = (y[1] - y[2]) / (2 * step_);
                  const Vector squared = dots(slope, slope);
                  const Vector cross = dots(y[0], y[1] + y[2] - 2 * y[0]) / (step_ * step_);
                  if (term == Term::kWhole) return 2 * (squared + cross);
                  return term == Term::kSquared ? squared : cross;
                });
}

}  // namespace warmstart
