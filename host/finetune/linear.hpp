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
  Vector singular;   // descending, without those negligible beside |X|
  Vector predictor;  // X^+ y
};

/// Whether the flow of a deep network ends at zero, a saddle, without fitting the labels.
bool stalls(const Fit& fit, const Vector& source);

/// The limit of gradient flow from balanced layers whose product is `source` (Theorems 4.1, 5.2).
/// Absent only at infinite depth, when the inputs see nothing of the source.
std::optional<Vector> flow_limit(const Fit& fit, const Vector& source, double depth);

/// With leading layers frozen the limit is this multiple of the source (Theorem 5.5).
double frozen_scale(const Sample& sample, const Vector& source, double free_layers);

/// The minimum of (|X beta - y|^2 + penalty |beta - source|^2) / 2.
struct Ridge {
  /// Without a penalty, it takes the one that best predicts each label from the others.
  Ridge(const Sample& sample, const Fit& fit, const Vector& source, std::optional<double> given);

  double penalty;
  Vector predictor;
};

/// The constants of the g that stands for E in Theorem 4.2. The paper leaves c open.
struct Concentration {
  double c = 1;
  double delta = 1;

  [[nodiscard]] double g(const Covariance& sigma, Index count) const;
};

/// The bounds at depth 1, with the covariance error E and with g in its place.
struct RankBounds {
  RankBounds(const Covariance& sigma, const Vector& difference, double error, double g);

  double error, g;
  double simple;                            // E |difference|^2
  Vector by_rank, by_rank_with_g;           // Theorem 4.2's B_k, for k from 1 to the rank of Sigma
  std::optional<double> best, best_with_g;  // absent if Sigma is zero
  Index best_rank = 0;
};

/// Theorem 5.4 for Sigma = variance I, with the epsilon that this sample needs.
struct DepthBounds {
  double epsilon;
  double printed;  // on the risk at infinite depth
  double corrected;
  double depth_one;
  double depth_one_mean;  // exact, over Gaussian inputs
};

/// Absent unless 0 < n < d, neither teacher is zero, and epsilon < 1.
std::optional<DepthBounds> depth_bounds(const Fit& fit, const Vector& source, const Vector& target,
                                        double variance = 1);

}  // namespace warmstart::finetune
