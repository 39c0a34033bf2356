// The model's score at given points, on the CPU in float64.
#pragma once

#include <cmath>
#include "host/numerics/linalg.hpp"
#include "warmstart/problem.hpp"

namespace warmstart {

/// The signal a and the noise sigma at one time.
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

/// Over the modes of a model.
class Posterior {
 public:
  explicit Posterior(const Model& model);

  /// The mean of the modes' means, for each column z = V'x at the time with this decay.
  [[nodiscard]] Matrix mean(const Matrix& z, double decay) const;

 private:
  Matrix means_;
  Vector log_weights_;
};

/// At each row of x, with one time for all or one for each. `center` is empty, or the mean that was
/// taken from the data before the model was trained. Throws std::invalid_argument for bad input.
Matrix model_score(const Model& model, const Vector& center, const Matrix& x, const Vector& t);

}  // namespace warmstart
