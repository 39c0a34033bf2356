#include "host/models/network/survey.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "host/bad_input.hpp"
#include "host/estimate/own_model.hpp"
#include "host/numerics/statistics.hpp"

namespace warmstart {

namespace {

/// One random vector may be nearly at right angles to all that a heavy batch adds.
constexpr std::uint64_t kBatchesForVector = 32;

}  // namespace

void Survey::extend_to(std::uint64_t batches) {
  for (std::uint64_t first = losses_.size(); first < batches; first = losses_.size()) {
    report_(static_cast<double>(first) / static_cast<double>(batches));
    DeviceVector v = network_.random_vector(seed_, first / kBatchesForVector).normalized();
    if (scale_) v = network_.entrywise(scale_, v);
    const std::uint64_t count =
        std::min(kBatchesForVector - first % kBatchesForVector, batches - first);
    const Pass pass = network_.product(v, {seed_, first, count}, term_, true);
    require_finite(pass.losses.allFinite(), "loss");
    require_finite(pass.lengths.allFinite(), "second derivative");
    losses_.insert(losses_.end(), pass.losses.begin(), pass.losses.end());
    lengths_.insert(lengths_.end(), pass.lengths.begin(), pass.lengths.end());
  }
}

std::vector<BatchRange> Survey::heaviest(int count) const {
  std::vector<std::uint64_t> order(lengths_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::uint64_t b) { return lengths_[b]; });
  std::vector<BatchRange> found(count);
  for (int b = 0; b < count; ++b) found[b] = {seed_, order[b]};
  return found;
}

double Survey::rarity(const Jitter& jitter) const {
  const double share = 4 * std::max(jitter.arithmetic, jitter.relative_product);
  bool differ = false;  // by more than their vectors do
  for (std::size_t b = 0; b < lengths_.size(); ++b) {
    const double first = lengths_[b - b % kBatchesForVector];
    differ = differ || std::abs(lengths_[b] - first) > 4 * share * first;
  }
  return std::max(
      squared_skewness(losses_, 4 * (jitter.loss + jitter.arithmetic * std::abs(losses_[0]))),
      differ ? squared_skewness(lengths_, share * lengths_[0]) : 0);
}

std::uint64_t Survey::batches_needed(std::uint64_t least, std::uint64_t most,
                                     const Jitter& jitter) {
  constexpr std::uint64_t kSurveyedForEach = 4;
  const std::uint64_t epoch = network_.epoch;
  constexpr std::uint64_t kMostSurveyedWhole = 1024;  // so that no odd row can hide
  if (epoch <= kMostSurveyedWhole) extend_to(epoch);
  for (std::uint64_t count = least;;) {
    const std::uint64_t wanted = kSurveyedForEach * count;
    extend_to(std::max(kFewestSurveyed, epoch > count ? std::min(wanted, epoch) : wanted));
    const std::uint64_t needed = batches_for_rarity(rarity(jitter));
    if (needed <= count) return count;
    if (count >= most) return std::bit_ceil(needed);
    count = std::min(std::bit_ceil(needed), most);
  }
}

std::uint64_t batches_for_rarity(double rarity) {
  return static_cast<std::uint64_t>(std::ceil(4 * rarity));
}

double widening_for_rarity(double rarity, std::uint64_t batches) {
  return 1 + 3 * rarity / static_cast<double>(batches);
}

void require_enough_batches(double rarity, std::uint64_t needed, std::uint64_t most) {
  if (needed <= most) return;
  throw bad_input(
      "about one batch in {:.0f} carries the loss or its curvature, so no interval from {} "
      "batches would hold; use larger batches, or allow {} samples or more",
      rarity, most, needed);
}

}  // namespace warmstart
