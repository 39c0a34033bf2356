#include "host/models/network/survey.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "host/bad_input.hpp"
#include "host/numerics/statistics.hpp"

namespace warmstart {
namespace {

constexpr std::uint64_t kSurveyedForEach = 4;

/// A mean of n batches is then no more skewed than one of 16 exponential draws.
constexpr double kBatchesForRarity = 4;

}  // namespace

void Survey::extend_to(std::uint64_t batches) {
  network_.aim(v_);
  while (losses_.size() < batches) {
    report_(0);
    const double loss = network_.add_product(Network::key(seed_, losses_.size()), false).first;
    const Vector product = network_.take(1);
    require_finite(std::isfinite(loss), "loss");
    require_finite(product.allFinite(), "second derivative");
    losses_.push_back(loss);
    lengths_.push_back(product.stableNorm());
  }
}

std::vector<std::uint64_t> Survey::heaviest_keys(int count) const {
  std::vector<std::uint64_t> keys(lengths_.size());
  std::iota(keys.begin(), keys.end(), 0);
  std::ranges::stable_sort(keys, std::greater(), [&](std::uint64_t b) { return lengths_[b]; });
  keys.resize(count);
  for (std::uint64_t& key : keys) key = Network::key(seed_, key);
  return keys;
}

double Survey::rarity(const Jitter& jitter) const {
  const double share = 4 * std::max(jitter.arithmetic, jitter.relative_product);
  return std::max(
      squared_skewness(losses_, 4 * (jitter.loss + jitter.arithmetic * std::abs(losses_[0]))),
      squared_skewness(lengths_, share * lengths_[0]));
}

std::uint64_t Survey::batches_needed(std::uint64_t least, std::uint64_t most, const Trial& trial) {
  if (trial.same_inputs && rarity(trial.jitter) == 0) return least;
  for (std::uint64_t count = least;;) {
    extend_to(std::max(kFewestSurveyed, kSurveyedForEach * count));
    const double rare = rarity(trial.jitter);
    const auto needed = static_cast<std::uint64_t>(std::ceil(kBatchesForRarity * rare));
    if (needed <= count) return count;
    if (count >= most) {
      throw bad_input(
          "about one batch in {:.0f} carries the loss or its curvature, so no interval from {} "
          "batches would hold; use larger batches, or set estimate.samples to {} or more",
          rare, count, std::bit_ceil(needed));
    }
    count = std::min(std::bit_ceil(needed), most);
  }
}

double widening_for_rarity(double rarity, std::uint64_t batches) {
  return 1 + 3 * rarity / static_cast<double>(batches);
}

}  // namespace warmstart
