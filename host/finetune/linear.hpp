// Closed forms for linear and deep linear networks: where training ends, and bounds on its risk.
// Symbols and theorem numbers follow docs/finetuning.md.
#pragma once

#include <limits>
#include <optional>

#include "host/finetune/covariance.hpp"

namespace warmstart::finetune {

inline constexpr double kInfiniteDepth = std::numeric_limits<double>::infinity();

/// One sample a row.
struct Sample {
  Matrix x;
  Vector y;
};

/// What a sample says about a linear predictor. Rows may be dependent, and labels inconsistent.
struct Fit {
  explicit Fit(const Sample& sample);

  /// The part of v that the rows span, and the rest.
  [[nodiscard]] Vector seen(const Vector& v) const { return basis * (basis.transpose() * v); }
  [[nodiscard]] Vector unseen(const Vector& v) const { return v - seen(v); }

  [[nodiscard]] double norm() const { return singular.size() > 0 ? singular(0) : 0; }

  Matrix basis;      // of the rows' span
  Vector singular;   // descending, without those below 1e-12 |X|
  Vector predictor;  // X^+ y
};

/// Whether the flow of a deep network ends at zero, a saddle, without fitting the labels.
bool stalls(const Fit& fit, const Vector& source);

/// The limit of gradient flow from balanced layers whose product is `source` (Theorems 4.1, 5.2).
/// Absent only at infinite depth, when the inputs see nothing of the source.
std::optional<Vector> flow_limit(const Fit& fit, const Vector& source, double depth);

/// With leading layers frozen the limit is this multiple of the source (Theorem 5.5).
double frozen_scale(const Sample& sample, const Vector& source, double free_layers);

/// For a linear network that has gone the share `progress` of its way along each of the fit's
/// directions: the risk that label noise of unit variance adds, on average.
double risk_of_noise(const Fit& fit, const Covariance& sigma, const Vector& progress);

/// Over Gaussian inputs, P(risk > x) falls as x to the minus these powers. Noise in the labels is
/// divided by X's least singular value, which is often tiny when n is near the inputs' rank.
double tail_from_noise(Index count, Index rank);

/// Frozen layers and infinite depth divide by the length of the source's outputs.
inline double tail_from_rescaling(Index count) { return static_cast<double>(count) / 2; }

/// Theorem 4.2's B_k(error), for k from 1 to the last positive eigenvalue.
Vector rank_bounds(const Covariance& sigma, const Vector& difference, double error);

/// The g that stands for E in Theorem 4.2. The paper leaves c open.
double concentration(const Covariance& sigma, Index count, double c, double delta);

/// Theorem 5.4 for Sigma = I, with the epsilon that this sample needs.
struct DepthBounds {
  double epsilon;
  double printed;  // on the risk at infinite depth
  double corrected;
  double depth_one;
  double depth_one_mean;  // exact, over Gaussian inputs
};

/// Absent unless 0 < n < d, neither teacher is zero, and epsilon < 1.
std::optional<DepthBounds> depth_bounds(const Fit& fit, const Vector& source, const Vector& target);

}  // namespace warmstart::finetune
