// The mean and the median of a figure over independent draws, with 95% intervals.
#pragma once

#include <cmath>

#include "host/numerics/statistics.hpp"

namespace warmstart {

/// What is known about a figure beside its draws.
struct Support {
  enum class Range { kAny, kPositive, kShare, kFlag };  // the reals, [0, inf), [0, 1], and 0 or 1
  Range range = Range::kPositive;

  /// P(figure > x) falls as x^-tail. The variance is finite only above 2, and the mean above 1.
  double tail = INFINITY;

  /// Whether draws that span orders of magnitude may be followed by a far larger one. A descent's
  /// figures cannot, since it begins above them.
  bool unbounded = true;

  /// If every draw is a mean over the same held-out rows: their number, and its standard error.
  Index rows = 0;
  double row_error = NAN;
};

/// The interval that the held-out rows alone leave. It has no ends without their error.
Interval interval_over_rows(double value, const Support& support);

/// The share of its half-width by which Student's interval must grow for a mean of `count` values
/// that are skewed as these are. It is negative for a tail to the left.
double skew_allowance(const Vector& values, std::int64_t count);

class Repeats {
 public:
  /// The median and the shape of the distribution come from this many draws at most.
  static constexpr std::size_t kMostKept = 100'000;

  void add(double value);

  [[nodiscard]] std::int64_t count() const { return all_.count(); }
  [[nodiscard]] double mean() const { return all_.mean(); }

  /// NaN for a single draw, or a tail that leaves no variance.
  [[nodiscard]] double standard_error(const Support& support) const;

  /// Student's interval, widened for few draws, for their skew and for a heavy tail. An end that
  /// the draws cannot bound is absent.
  [[nodiscard]] Interval mean_interval(const Support& support) const;

  /// From order statistics, which give ends from six draws on, whatever the distribution. Absent
  /// after a checkpoint that kept no draws.
  [[nodiscard]] std::optional<Interval> median_interval(const Support& support) const;

  template <class Archive>
  void keep(Archive& archive) {
    all_.keep(archive);
    archive.if_present("kept", kept_);
  }

 private:
  RunningMean all_;
  std::vector<double> kept_;
};

}  // namespace warmstart
