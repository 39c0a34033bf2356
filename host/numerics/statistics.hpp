// Summaries of independent repeats.
#pragma once

#include <cstdint>

#include "host/numerics/linalg.hpp"
#include "warmstart/interval.hpp"

namespace warmstart {

/// The value that Student's |t| exceeds with probability `miss`.
double student_quantile(std::int64_t degrees_of_freedom, double miss = 0.05);

/// Clopper and Pearson's 95% interval for the mean of `count` independent values between 0 and 1.
Interval share_interval(double share, std::int64_t count);

/// NaN if any value is.
double median(Vector values);

/// Adjusted for the sample's size. Zero for fewer than three values.
double skewness(const Vector& values);

/// If one value in n carries them all, this is about n. A scatter within `rounding` counts for
/// nothing.
double squared_skewness(const std::vector<double>& values, double rounding);

/// The mean of values that arrive in portions, and its standard error.
class RunningMean {
 public:
  void add(double value);

  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] double mean() const { return mean_; }

  /// NaN for fewer than two values.
  [[nodiscard]] double standard_error() const;

  template <class Archive>
  void keep(Archive& archive) {
    archive("count", count_);
    archive("mean", mean_);
    archive("squares", squares_);
  }

 private:
  std::int64_t count_ = 0;
  double mean_ = 0;
  double squares_ = 0;  // about the mean
};

}  // namespace warmstart
