#include "host/estimate/skew.hpp"

#include <cmath>

#include "warmstart/matrix.hpp"

namespace warmstart {

double squared_skewness(const std::vector<double>& values, double rounding) {
  Eigen::ArrayXd offsets = Eigen::ArrayXd::Map(values.data(), std::ssize(values));
  offsets -= offsets.mean();
  const double widest = offsets.abs().maxCoeff();
  if (widest <= rounding) return 0;
  offsets /= widest;
  return std::pow(offsets.cube().mean(), 2) / std::pow(offsets.square().mean(), 3);
}

}  // namespace warmstart
