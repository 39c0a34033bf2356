// Summaries of independent repeats.
#pragma once

#include <cstdint>

#include "host/estimate/linalg.hpp"

namespace warmstart {

/// The 97.5% quantile of Student's t.
double student_quantile(std::int64_t degrees_of_freedom);

/// NaN if any value is.
double median(Vector values);

/// The mean of values that arrive in portions, and its standard error.
class RunningMean {
 public:
  void add(double value);

  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] double mean() const { return mean_; }

  /// NaN for fewer than two values.
  [[nodiscard]] double standard_error() const;

 private:
  std::int64_t count_ = 0;
  double mean_ = 0;
  double squares_ = 0;  // about the mean
};

}  // namespace warmstart
