#include "host/numerics/statistics.hpp"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <boost/math/special_functions/beta.hpp>
#include <cmath>

namespace warmstart {

double student_quantile(std::int64_t degrees_of_freedom, double miss) {
  const boost::math::students_t law(static_cast<double>(degrees_of_freedom));
  return quantile(complement(law, miss / 2));
}

Interval share_interval(double share, std::int64_t count) {
  const double hits = share * static_cast<double>(count);
  const double misses = (1 - share) * static_cast<double>(count);
  return {share, hits > 0 ? boost::math::ibeta_inv(hits, misses + 1, 0.025) : 0,
          misses > 0 ? boost::math::ibeta_inv(hits + 1, misses, 0.975) : 1};
}

double median(Vector values) {
  if (values.hasNaN()) return NAN;
  std::sort(values.begin(), values.end());
  return (values((values.size() - 1) / 2) + values(values.size() / 2)) / 2;
}

double skewness(const Vector& values) {
  const auto n = static_cast<double>(values.size());
  if (n < 3) return 0;
  const Vector offsets = values.array() - values.mean();
  const double deviation = offsets.blueNorm() / std::sqrt(n - 1);
  return deviation > 0 ? (offsets / deviation).array().cube().sum() * n / ((n - 1) * (n - 2)) : 0;
}

double squared_skewness(const std::vector<double>& values, double rounding) {
  const Vector all = Vector::Map(values.data(), std::ssize(values));
  return (all.array() - all.mean()).abs().maxCoeff() <= rounding ? 0 : std::pow(skewness(all), 2);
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
