// One product on each of many batches, which shows whether a few of them carry the loss or the
// curvature.
#pragma once

#include "host/models/network/trial.hpp"

namespace warmstart {

class Survey {
 public:
  /// Of the seed's first batches. `scale` is as in EndTask.
  Survey(Network& network, std::uint64_t seed, std::function<void(double)> report,
         HessianTerm term = HessianTerm::kWhole, DeviceVector scale = {})
      : network_(network),
        seed_(seed),
        report_(std::move(report)),
        term_(term),
        scale_(std::move(scale)) {}

  /// Throws as require_finite() does.
  void extend_to(std::uint64_t batches);

  [[nodiscard]] double first_loss() const { return losses_[0]; }

  /// The batches so far with the longest products. One that the network fits well has little but
  /// rounding in its derivatives, which says nothing about their mean.
  [[nodiscard]] std::vector<BatchRange> heaviest(int count) const;

  /// The squared skewness of a batch's loss or of its product's length, whichever is greater. If
  /// one batch in n carries it all, that is about n.
  [[nodiscard]] double rarity(const Jitter& jitter) const;

  /// `least`, or the power of two above it at which a mean is near enough to normal. It goes on
  /// until it has seen four times that, or until that count is over `most`.
  std::uint64_t batches_needed(std::uint64_t least, std::uint64_t most, const Jitter& jitter);

 private:
  Network& network_;
  std::uint64_t seed_;
  std::function<void(double)> report_;
  HessianTerm term_;
  DeviceVector scale_;
  std::vector<double> losses_, lengths_;
};

/// The fewest batches whose mean is no more skewed than one of 16 exponential draws.
std::uint64_t batches_for_rarity(double rarity);

/// The factor on a standard error with which Student's interval holds for a mean of skewed batches.
double widening_for_rarity(double rarity, std::uint64_t batches);

/// Throws std::invalid_argument if `needed` is over `most`.
void require_enough_batches(double rarity, std::uint64_t needed, std::uint64_t most);

}  // namespace warmstart
