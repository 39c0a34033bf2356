// Where a fine-tuning task's inputs and labels come from.
#pragma once

#include <memory>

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
Matrix unit_rows(Matrix x);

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
  bool own_covariance = false;                   // it is merely that of `rows`

  std::optional<Vector> source;
  std::optional<Vector> target;
  std::optional<Vector> labels;  // of `rows`; by default the target's
  double noise = 0;              // the deviation of what is added to training labels

  /// A larger sample of the same draw extends a smaller one. All of `rows` come in their own order.
  [[nodiscard]] Sample sample(Index count, const Draw& draw) const;

  /// As most bounds on a ReLU network assume.
  [[nodiscard]] bool has_unit_inputs() const;

  /// Gaussian inputs with the covariance of the risk, of unit length if the task's own are.
  [[nodiscard]] std::shared_ptr<const Distribution> gaussian_inputs() const;

  /// Whether the risk must be a mean over rows, since nothing else tells the inputs' covariance.
  [[nodiscard]] bool samples_risk() const { return target && own_covariance; }

  /// Whether the labels are the target's outputs, as the bounds that name the teachers assume.
  [[nodiscard]] bool noiseless(const Sample& drawn) const;

  /// Exact. Absent without a target, or if Sigma is only that of the rows that are trained on.
  [[nodiscard]] std::optional<double> risk(const Vector& predictor) const;
};

/// Inputs beside the training sample: the user's own, fresh draws, or else rows of the task that
/// the largest sample leaves over.
struct OtherInputs {
  Index count = 0;
  std::shared_ptr<const Matrix> given;
  std::shared_ptr<const Distribution> distribution;
  kernels::Purpose purpose = kernels::Purpose::kPretraining;  // of the fresh draws
  Index first_spare = 0;            // where the left-over rows start in a draw's order
  std::optional<Vector> labels;     // of the given rows; by default a teacher's
  std::optional<double> threshold;  // halfway between the labels, if they take just two values

  /// How many of the task's rows they take.
  [[nodiscard]] Index spare_rows() const { return given || distribution ? 0 : count; }

  /// Those from `skip` on, and at most `most`.
  [[nodiscard]] Matrix rows(const Task& task, const Draw& draw, Index skip = 0,
                            Index most = std::numeric_limits<Index>::max()) const;
};

}  // namespace warmstart::finetune
