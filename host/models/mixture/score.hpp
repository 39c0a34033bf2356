// A mixture's posterior and score at given points, on the CPU in float64.
#pragma once

#include "host/models/score/frames.hpp"
#include "host/models/score/level.hpp"

namespace warmstart {

/// Over the modes of a model. Its functions take a column z = V'x for each point.
class Posterior {
 public:
  explicit Posterior(const Model& model);

  /// A row for each mode.
  [[nodiscard]] Matrix logits(const Matrix& z, const Level& level) const;
  [[nodiscard]] Matrix weights(const Matrix& z, const Level& level) const;

  /// The estimate of the clean latent, sigma^2 g / a.
  [[nodiscard]] Matrix clean(const Matrix& z, const Level& level) const;

  /// The same, with each point's posterior fixed on one mode.
  [[nodiscard]] Matrix clean(const Matrix& z, const Level& level,
                             const std::vector<Index>& modes) const;

 private:
  [[nodiscard]] Matrix weighted_clean(const Matrix& z, const Level& level,
                                      const Matrix& omega) const;

  Matrix means_;
  Vector log_weights_;
  std::vector<Frame> frames_;  // empty for a simple mixture
};

}  // namespace warmstart
