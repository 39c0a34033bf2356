#include "host/estimate/skew.hpp"

#include <cmath>

#include "host/numerics/statistics.hpp"

namespace warmstart {

double squared_skewness(const std::vector<double>& values, double rounding) {
  const Vector all = Vector::Map(values.data(), std::ssize(values));
  return (all.array() - all.mean()).abs().maxCoeff() <= rounding ? 0 : std::pow(skewness(all), 2);
}

}  // namespace warmstart
