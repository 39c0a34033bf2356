// The forward process at one time.
#pragma once

#include <cmath>

namespace warmstart {

/// The signal a and the noise sigma.
struct Level {
  double decay;
  double sigma;

  static Level at(double t) { return {std::exp(-t), std::sqrt(-std::expm1(-2 * t))}; }

  /// ln(a / sigma), and back.
  static double log_ratio(double t) { return -t - std::log(at(t).sigma); }
  static Level from_log_ratio(double value) {
    return {1 / std::hypot(1, std::exp(-value)), 1 / std::hypot(1, std::exp(value))};
  }
};

}  // namespace warmstart
