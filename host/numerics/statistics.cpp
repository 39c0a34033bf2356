#include "host/numerics/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace warmstart {
namespace {

/// P(|T| < sqrt(n) tan(angle)), which is a finite sum for a whole number n.
double student_mass(double angle, std::int64_t n) {
  const double cosine = std::cos(angle);
  const bool odd = n % 2 == 1;
  double sum = 0;
  double term = odd ? cosine : 1;
  for (std::int64_t k = n % 2; k + 2 <= n; k += 2) {
    sum += term;
    term *= cosine * cosine * static_cast<double>(k + 1) / static_cast<double>(k + 2);
  }
  sum *= std::sin(angle);
  return odd ? 2 / std::numbers::pi * (angle + sum) : sum;
}

}  // namespace

double student_quantile(std::int64_t degrees_of_freedom, double miss) {
  const std::int64_t n = std::min<std::int64_t>(degrees_of_freedom, 100'000);  // 1e-5 from normal
  double low = 0;
  double high = std::numbers::pi / 2;
  for (int i = 0; i < 60; ++i) {
    const double middle = (low + high) / 2;
    (student_mass(middle, n) < 1 - miss ? low : high) = middle;
  }
  return std::sqrt(static_cast<double>(n)) * std::tan(low);
}

double median(Vector values) {
  if (values.hasNaN()) return NAN;
  std::sort(values.begin(), values.end());
  return (values((values.size() - 1) / 2) + values(values.size() / 2)) / 2;
}

void RunningMean::add(double value) {
  const double offset = value - mean_;
  mean_ += offset / static_cast<double>(++count_);
  squares_ += offset * (value - mean_);
}

double RunningMean::standard_error() const {
  const auto n = static_cast<double>(count_);
  return count_ > 1 ? std::sqrt(squares_ / (n * (n - 1))) : NAN;
}

}  // namespace warmstart
