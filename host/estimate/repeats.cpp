#include "host/estimate/repeats.hpp"

#include <algorithm>
#include <boost/math/special_functions/beta.hpp>

namespace warmstart {
namespace {

using Range = Support::Range;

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

/// Adds the error of the held-out rows, which more draws do not lessen, and cuts to the range.
Interval with_rows(Interval interval, const Support& support) {
  const double value = interval.value;
  const Interval rows = interval_over_rows(value, support);
  if (interval.low) {
    interval.low = value - std::hypot(value - *interval.low, value - rows.low.value_or(value));
    if (support.range != Range::kAny) interval.low = std::max(*interval.low, 0.0);
  }
  if (interval.high) {
    interval.high = value + std::hypot(*interval.high - value, rows.high.value_or(value) - value);
    if (support.range == Range::kShare) interval.high = std::min(*interval.high, 1.0);
  }
  return interval;
}

}  // namespace

Interval interval_over_rows(double value, const Support& support) {
  if (support.rows < 2 || !std::isfinite(support.row_error)) return {value, {}, {}};
  if (support.range == Range::kShare) return share_interval(value, support.rows);
  const double half = student_quantile(support.rows - 1) * support.row_error;
  if (support.range == Range::kAny || value == 0) return {value, value - half, value + half};
  // Squared errors are skewed, and their mean's logarithm is nearer to normal.
  return {value, value * std::exp(-half / value), value * std::exp(half / value)};
}

double skew_allowance(const Vector& values, std::int64_t count) {
  return kSkew * skewness(values) / std::sqrt(static_cast<double>(count));
}

void Repeats::add(double value) {
  all_.add(value);
  if (kept_.size() < kMostKept) kept_.push_back(value);
}

double Repeats::standard_error(const Support& support) const {
  const double error = all_.standard_error();
  if (error > 0 && support.tail <= 2) return NAN;
  return std::isfinite(support.row_error) ? std::hypot(error, support.row_error) : error;
}

Interval Repeats::mean_interval(const Support& support) const {
  const double value = mean();
  if (count() < 2) return {value, {}, {}};
  if (support.range == Range::kFlag) return share_interval(value, count());
  const double error = all_.standard_error();
  if (error == 0) return with_rows({value, value, value}, support);

  const auto n = static_cast<double>(count());
  const Eigen::ArrayXd kept = Eigen::ArrayXd::Map(kept_.data(), std::ssize(kept_));
  const double half = student_quantile(count() - 1) * error;
  double skew = skew_allowance(kept, count());
  // A few draws hide most of their skew, so a positive figure gets at least that of a gamma law,
  // which is twice its deviation over its mean.
  if (support.range == Range::kPositive && value > 0)
    skew = std::max(skew, kSkew * 2 * error / value);
  const auto reach = [&](double side, double tail) -> std::optional<double> {
    if (tail <= 1) return std::nullopt;
    // Beyond the furthest draw, a power law has a mean of tail / (tail - 1) times that draw.
    return value +
           side * half * ((1 + kFewDraws / (n * n)) / (1 - 1 / tail) + std::max(side * skew, 0.0));
  };
  Interval interval{value, reach(-1, support.range == Range::kAny ? support.tail : INFINITY),
                    reach(1, support.tail)};
  if (support.range == Range::kPositive && kept.size() > 0) {
    const double geometric = std::exp(kept.log().mean());
    // Markov's inequality for the draws' product gives a lower end for any distribution.
    const double least = geometric * std::pow(kMissAtOneEnd, 1 / static_cast<double>(kept.size()));
    interval.low = std::max(*interval.low, std::min(least, value));
    // A few such draws carry the mean, and a larger one may be yet to come.
    if (support.unbounded && value > std::min(kScattered, n) * geometric &&
        error > kSettled * value)
      interval.high.reset();
  }
  return with_rows(interval, support);
}

std::optional<Interval> Repeats::median_interval(const Support& support) const {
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
  return with_rows(interval, support);
}

}  // namespace warmstart
