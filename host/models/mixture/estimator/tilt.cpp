#include "host/models/mixture/estimator/tilt.hpp"

#include <algorithm>
#include <cmath>

namespace warmstart {

Tilt::Tilt(const Matrix& axes, double value, const Vector& slope, const Matrix& bend) {
  constexpr int kHalvings = 30;
  const Eigenpairs pairs = eigenpairs(bend);
  axes_ = times(axes, pairs.vectors);
  slope_ = inner(pairs.vectors, slope);
  bend_ = pairs.values;
  // Below 0 a switch adds in proportion to exp(u), so a theta above 1 would overshoot.
  double low = 0;
  double high = 1 / std::max(bend_.maxCoeff(), 1.0);
  for (int i = 0; i < kHalvings; ++i) {
    const double theta = (low + high) / 2;
    set_theta(theta);
    const double mean = value + (slope_ * mean_ + bend_ * (mean_.square() + variance_) / 2).sum();
    (mean < 0 ? low : high) = theta;
  }
  set_theta(low);
}

void Tilt::set_theta(double theta) {
  variance_ = 1 / (1 - theta * bend_);
  mean_ = theta * slope_ * variance_;
}

ProbeLine Tilt::line(const Vector& normals, const Vector& guide) const {
  const Eigen::ArrayXd plain = inner(axes_, normals);
  const Eigen::ArrayXd tilted = mean_ + variance_.sqrt() * plain;
  const Eigen::ArrayXd aim = mean_ + variance_.sqrt() * inner(axes_, guide).array();
  const Eigen::ArrayXd axis = (slope_ + bend_ * aim).matrix().stableNormalized();
  // Twice the logarithms of the two laws' ratio: at the point, and for its place along the line.
  const double whole = (plain.square() - tilted.square() + variance_.log()).sum();
  const double precision = (axis.square() / variance_).sum();
  const double along = std::pow((axis * plain / variance_.sqrt()).sum(), 2) / precision -
                       std::pow((axis * tilted).sum(), 2) - std::log(precision);
  return {normals + times(axes_, (tilted - plain).matrix()), times(axes_, axis.matrix()),
          std::exp((whole - along) / 2)};
}

}  // namespace warmstart
