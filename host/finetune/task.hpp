// Where a fine-tuning task's inputs and labels come from.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "host/finetune/linear.hpp"
#include "kernels/random.hpp"

namespace warmstart::finetune {

/// One repeat of an experiment. Its streams start at first(), far from any other repeat's.
struct Draw {
  std::uint64_t seed = 0;
  std::uint64_t repeat = 0;

  [[nodiscard]] std::uint64_t first() const { return repeat << 40; }
};

/// `count` of the numbers below `total` in random order. A longer list extends a shorter one.
std::vector<Index> random_rows(Index total, Index count, const Draw& draw);

/// Gives each row unit length. A zero row stays zero.
void normalize_rows(Matrix& x);

/// Centred Gaussian inputs, which `normalize` then puts on the unit sphere.
struct Distribution {
  Covariance covariance;
  bool normalize = false;

  /// Rows skip, ..., skip + count - 1 of the stream.
  [[nodiscard]] Matrix rows(Index count, const Draw& draw, kernels::Purpose purpose,
                            std::uint64_t skip = 0) const;
};

struct Task {
  /// Inputs are drawn from `rows` if given, and else from the distribution.
  std::shared_ptr<const Matrix> rows;
  std::shared_ptr<const Distribution> distribution;
  std::shared_ptr<const Covariance> covariance;  // for the risk and its bounds
  bool own_covariance = false;                   // that of `rows`

  std::optional<Vector> source;
  std::optional<Vector> target;
  std::optional<Vector> labels;  // of `rows`; by default the target's
  double noise = 0;              // the deviation of what is added to training labels

  /// A larger sample of the same draw extends a smaller one. All of `rows` come in their own order.
  [[nodiscard]] Sample sample(Index count, const Draw& draw) const;

  /// Those of `rows`, without noise.
  [[nodiscard]] Sample pick(const std::vector<Index>& chosen) const;

  /// Whether the labels are the target's outputs, as the bounds that name the teachers assume.
  [[nodiscard]] bool noiseless(const Sample& drawn) const;

  /// Exact. Absent without a target, or if Sigma is only that of the rows that are trained on.
  [[nodiscard]] std::optional<double> risk(const Vector& predictor) const;
};

}  // namespace warmstart::finetune
