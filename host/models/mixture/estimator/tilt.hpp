// Draws that reach the places where a quadratic u of standard normals is near 0, however rare those
// are and whatever their shape. The normal law times exp(theta u) is again normal, and theta is
// chosen so that u has mean 0 under it.
#pragma once

#include "host/numerics/linalg.hpp"

namespace warmstart {

/// A line in the space of the normals.
struct ProbeLine {
  Vector through, axis;
  double weight = 1;  // the normal law's density of such lines, over that of drawing this one
};

class Tilt {
 public:
  /// u = value + slope'c + c' bend c / 2, where c = axes'n and the axes are orthonormal.
  Tilt(const Matrix& axes, double value, const Vector& slope, const Matrix& bend);

  /// From two independent draws of the normals. The line passes through the first, once that is
  /// tilted, and runs the way that u rises fastest at the second.
  [[nodiscard]] ProbeLine line(const Vector& normals, const Vector& guide) const;

 private:
  void set_theta(double theta);

  Matrix axes_;  // turned so that the bend is diagonal
  Eigen::ArrayXd slope_, bend_;
  Eigen::ArrayXd mean_, variance_;  // of the tilted law
};

}  // namespace warmstart
