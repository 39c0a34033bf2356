#include "host/estimate/missed.hpp"

#include <algorithm>
#include <cmath>

namespace warmstart {

Measured with_missed(Measured measured, const Missed& missed) {
  if (auto& error = measured.standard_error)
    error = std::hypot(*error, std::max(missed.below, missed.above));
  return measured;
}

Interval MissedCurvature::widened(const Interval& interval) const {
  Interval wide = interval;
  const auto reach = [&](double end, double missed) {
    return std::hypot(end - interval.value, t_quantile_ * missed);
  };
  for (const auto& [value, missed] : along_) {
    if (interval.low && wide.low && value >= interval.value)
      wide.low = std::min(*wide.low, value - reach(*interval.low, missed.below));
    if (interval.high && wide.high && value <= interval.value)
      wide.high = std::max(*wide.high, value + reach(*interval.high, missed.above));
  }
  return wide;
}

}  // namespace warmstart
