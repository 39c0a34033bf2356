#include "host/finetune/draws.hpp"

#include <algorithm>
#include <boost/math/special_functions/beta.hpp>

namespace warmstart::finetune {
namespace {

using Range = Quantity::Range;

/// The chance that each end of an interval misses.
constexpr double kMissAtOneEnd = 0.025;

// Student's half-width grows by the share kFewDraws / n^2 + kSkew * skewness / sqrt(n). The second
// term has the form of Johnson's correction. Both are sized so that a shifted chi-square of one
// degree, the risk with one direction unseen, is covered from two draws on.
constexpr double kFewDraws = 8;
constexpr double kSkew = 4;

/// Draws whose mean is this many times their geometric mean span orders of magnitude. For fewer
/// draws the limit is their number.
constexpr double kScattered = 20;

/// Such draws still settle a mean, once its standard error is below this share of it.
constexpr double kSettled = 0.1;

/// Adjusted for the sample's size. Zero for fewer than three values.
double skewness(const Eigen::ArrayXd& values) {
  const auto n = static_cast<double>(values.size());
  if (n < 3) return 0;
  const Eigen::ArrayXd offsets = values - values.mean();
  const double deviation = offsets.matrix().blueNorm() / std::sqrt(n - 1);
  return deviation > 0 ? (offsets / deviation).cube().sum() * n / ((n - 1) * (n - 2)) : 0;
}

/// Adds the error of the held-out rows, which more draws do not lessen, and cuts to the range.
Interval with_rows(Interval interval, const Quantity& quantity) {
  const double value = interval.value;
  const Interval rows = interval_over_rows(value, quantity);
  if (interval.low) {
    interval.low = value - std::hypot(value - *interval.low, value - rows.low.value_or(value));
    if (quantity.range != Range::kAny) interval.low = std::max(*interval.low, 0.0);
  }
  if (interval.high) {
    interval.high = value + std::hypot(*interval.high - value, rows.high.value_or(value) - value);
    if (quantity.range == Range::kShare) interval.high = std::min(*interval.high, 1.0);
  }
  return interval;
}

}  // namespace

Interval interval_over_rows(double value, const Quantity& quantity) {
  if (quantity.rows < 2 || !std::isfinite(quantity.row_error)) return {value, {}, {}};
  if (quantity.range == Range::kShare) return share_interval(value, quantity.rows);
  const double half = student_quantile(quantity.rows - 1) * quantity.row_error;
  if (quantity.range == Range::kAny || value == 0) return {value, value - half, value + half};
  // Squared errors are skewed, and their mean's logarithm is nearer to normal.
  return {value, value * std::exp(-half / value), value * std::exp(half / value)};
}

double skew_allowance(const Vector& values, std::int64_t count) {
  return kSkew * skewness(values) / std::sqrt(static_cast<double>(count));
}

void Draws::add(double value) {
  all_.add(value);
  if (kept_.size() < kMostKept) kept_.push_back(value);
}

double Draws::standard_error(const Quantity& quantity) const {
  const double error = all_.standard_error();
  if (error > 0 && quantity.tail <= 2) return NAN;
  return std::isfinite(quantity.row_error) ? std::hypot(error, quantity.row_error) : error;
}

Interval Draws::mean_interval(const Quantity& quantity) const {
  const double value = mean();
  if (count() < 2) return {value, {}, {}};
  if (quantity.range == Range::kFlag) return share_interval(value, count());
  const double error = all_.standard_error();
  if (error == 0) return with_rows({value, value, value}, quantity);

  const auto n = static_cast<double>(count());
  const Eigen::ArrayXd kept = Eigen::ArrayXd::Map(kept_.data(), std::ssize(kept_));
  const double half = student_quantile(count() - 1) * error;
  double skew = skew_allowance(kept, count());
  // A few draws hide most of their skew, so a positive figure gets at least that of a gamma law,
  // which is twice its deviation over its mean.
  if (quantity.range == Range::kPositive && value > 0)
    skew = std::max(skew, kSkew * 2 * error / value);
  const auto reach = [&](double side, double tail) -> std::optional<double> {
    if (tail <= 1) return std::nullopt;
    // Beyond the furthest draw, a power law has a mean of tail / (tail - 1) times that draw.
    return value +
           side * half * ((1 + kFewDraws / (n * n)) / (1 - 1 / tail) + std::max(side * skew, 0.0));
  };
  Interval interval{value, reach(-1, quantity.range == Range::kAny ? quantity.tail : INFINITY),
                    reach(1, quantity.tail)};
  if (quantity.range == Range::kPositive && kept.size() > 0) {
    const double geometric = std::exp(kept.log().mean());
    // Markov's inequality for the draws' product gives a lower end for any distribution.
    const double least = geometric * std::pow(kMissAtOneEnd, 1 / static_cast<double>(kept.size()));
    interval.low = std::max(*interval.low, std::min(least, value));
    // A few such draws carry the mean, and a larger one may be yet to come.
    if (quantity.unbounded && value > std::min(kScattered, n) * geometric &&
        error > kSettled * value)
      interval.high.reset();
  }
  return with_rows(interval, quantity);
}

std::optional<Interval> Draws::median_interval(const Quantity& quantity) const {
  const auto n = std::ssize(kept_);
  if (n < std::min<std::int64_t>(count(), kMostKept)) return std::nullopt;
  Vector sorted = Vector::Map(kept_.data(), n);
  std::sort(sorted.begin(), sorted.end());
  Interval interval{median(sorted), {}, {}};
  // The draw at place k, from 0, is above the median if at most k of n fair coins show heads.
  for (Index k = (n - 1) / 2; k >= 0 && !interval.low; --k) {
    if (boost::math::ibeta(static_cast<double>(n - k), static_cast<double>(k + 1), 0.5) <=
        kMissAtOneEnd)
      interval = {interval.value, sorted(k), sorted(n - 1 - k)};
  }
  return with_rows(interval, quantity);
}

}  // namespace warmstart::finetune
