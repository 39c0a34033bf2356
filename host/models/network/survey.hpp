// One product on each of many batches, which shows whether a few of them carry the loss or the
// curvature. It costs as much as four of the run's hundred or more products.
#pragma once

#include "host/estimate/own_model.hpp"
#include "host/models/network/trial.hpp"

namespace warmstart {

class Survey {
 public:
  /// Of the seed's first batches, with the unit vector v.
  Survey(Network& network, std::uint64_t seed, const Vector& v, std::function<void(double)> report)
      : network_(network), seed_(seed), v_(v), report_(std::move(report)) {}

  /// Throws as require_finite() does.
  void extend_to(std::uint64_t batches);

  [[nodiscard]] double first_loss() const { return losses_[0]; }

  /// The batches so far with the longest products. One that the network fits well has little but
  /// rounding in its derivatives, which says nothing about their mean.
  [[nodiscard]] std::vector<std::uint64_t> heaviest_keys(int count) const;

  /// The squared skewness of a batch's loss or of its product's length, whichever is greater. If
  /// one batch in n carries it all, that is about n.
  [[nodiscard]] double rarity(const Jitter& jitter) const;

  /// `least`, or the power of two above it at which a mean is near enough to normal. It goes on
  /// until it has seen four times that. Throws std::invalid_argument if it is over `most`.
  std::uint64_t batches_needed(std::uint64_t least, std::uint64_t most, const Trial& trial);

 private:
  Network& network_;
  std::uint64_t seed_;
  const Vector& v_;
  std::function<void(double)> report_;
  std::vector<double> losses_, lengths_;
};

/// The factor on a standard error with which Student's interval holds for a mean of skewed batches.
double widening_for_rarity(double rarity, std::uint64_t batches);

}  // namespace warmstart
