#include "host/models/network/trial.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "host/bad_input.hpp"
#include "host/estimate/batches.hpp"
#include "host/estimate/own_model.hpp"
#include "host/models/network/differences.hpp"
#include "host/numerics/random.hpp"
#include "host/numerics/statistics.hpp"
#include "host/runtime/session.hpp"

namespace warmstart {
namespace {

/// Of three, the median is safe from one batch that lies on a ReLU's kink.
constexpr int kTrialBatches = 3;

constexpr std::uint64_t kKinkBatches = 64;
constexpr std::uint64_t kKinkLinesOnOneBatch = 4;

/// A run takes more batches than it was asked for only up to this count.
constexpr std::uint64_t kMostUnasked = 1024;

/// Between float32's rounding unit and TF32's, at which a kink's jump is lost in rounding.
constexpr double kCoarsestChecked = 3e-5;

std::invalid_argument does_not_repeat(const Network& network, const std::string& evidence) {
  const bool jax = network.framework == "JAX";
  return bad_input(
      "the loss does not repeat: {}. The usual causes are a data loader or an iterator, NumPy's or "
      "Python's random numbers, a counter or other state that the loss changes, and weights or "
      "data that changed meanwhile; draw the batch and all its noise from {}",
      evidence, jax ? "the key" : "the generator");
}

std::pair<double, Vector> finite_gradient(Network& network, std::uint64_t key) {
  auto found = network.gradient(key);
  require_finite(std::isfinite(found.first), "loss");
  require_finite(found.second.allFinite(), "gradient");
  return found;
}

void mark_used(const Network& network, const Vector& values, std::vector<bool>& used) {
  Index first = 0;
  for (std::size_t b = 0; b < used.size(); first += network.blocks[b++].size)
    used[b] = used[b] || !values.segment(first, network.blocks[b].size).isZero(0);
}

/// One batch at the user's weights, with a unit vector along which it curves strongly.
struct Reference {
  std::uint64_t key = 0;
  double loss = 0;
  Vector gradient, v, product;
};

Reference reference_of(Network& network, std::uint64_t key, Vector start, std::vector<bool>& used) {
  auto found = finite_gradient(network, key);
  Reference at{key, found.first, std::move(found.second), {}, std::move(start)};
  mark_used(network, at.gradient, used);
  for (int power = 0; power < 4 && !at.product.isZero(0); ++power) {
    at.v = at.product.stableNormalized();
    at.product = network.product(key, at.v);
    require_finite(at.product.allFinite(), "second derivative");
    mark_used(network, at.product, used);
  }
  return at;
}

/// A GPU may add in any order. Near a minimum the terms of its sums cancel, so a replay is allowed
/// what a tiny move of the weights would change. The second replay follows another batch, and the
/// first follows at once, so no cycle passes both.
void check_replay(Network& network, std::uint64_t seed, const Vector& start, Trial& trial) {
  const std::uint64_t key = Network::key(seed, 0);
  const auto first = finite_gradient(network, key);
  const auto at_once = network.gradient(key);
  const auto other = finite_gradient(network, Network::key(seed, 1));
  const auto later = network.gradient(key);
  const double curvature = reference_of(network, key, start, trial.uses_block).product.stableNorm();
  const double slope = first.second.norm();
  const double move = 16 * std::min(network.epsilon, 0x1p-23) * std::max(network.point.norm(), 1.0);
  trial.loss_tolerance =
      1e-3 * std::abs(first.first - other.first) + move * (slope + move * curvature);
  // Once the loss repeats, the gradient can differ only in the backward pass's sums.
  const double tolerance = 1e-2 * (first.second - other.second).norm() +
                           std::max(16 * network.epsilon, 1e-3) * slope + 64 * move * curvature;
  for (const auto* again : {&at_once, &later}) {
    require_same_loss(network, first.first, again->first, trial.loss_tolerance);
    const double jitter = (again->second - first.second).norm();
    if (!(jitter <= tolerance))
      throw does_not_repeat(network, "one batch gave two different gradients");
    trial.replay_jitter = std::max(trial.replay_jitter, jitter);
  }
}

/// Scaling v shows the precision in which products are really taken, which autocast or TF32 make
/// coarser than the weights' type. Moving each weight by that share then changes every rounding of
/// the forward pass too.
Jitter jitter_of(Network& network, const Reference& at, const Vector& signs) {
  const double length = std::max(at.product.stableNorm(), 1e-300);
  const auto change = [&] {
    return (network.product(at.key, 0.7 * at.v) / 0.7 - at.product).stableNorm();
  };
  const double linear = change();
  const double share = std::clamp(linear / length, network.epsilon, 0.01);
  network.move(network.point.cwiseProduct((1 + share * signs.array()).matrix()));
  const auto moved = network.gradient(at.key);
  const double product = std::max(linear, change());
  network.move(network.point);
  require_finite(std::isfinite(moved.first + product), "loss or second derivative");
  return {.loss = std::abs(moved.first - at.loss),
          .gradient = (moved.second - at.gradient).stableNorm(),
          .product = product,
          .relative_product = product / length,
          .arithmetic = share};
}

/// Along the random unit vector `start`, the gradient and the direction of high curvature.
Comparison compare_products(Network& network, const Reference& at, const Vector& start,
                            const Jitter& jitter) {
  // In a large network the measured jitter is that of the kinks that one rounding unit crosses.
  const double smooth = network.product(at.key, start).stableNorm() * network.point.norm();
  const double noise = std::min(jitter.gradient, 4 * jitter.arithmetic * smooth) +
                       jitter.arithmetic * at.gradient.stableNorm();
  Comparison worst;
  for (const Vector* along : {&start, &at.gradient, &at.v}) {
    if (along->isZero(0)) continue;
    const Comparison found =
        compare_product(network, at.key, along->stableNormalized(), jitter, noise);
    if (found.match > worst.match) worst = found;
  }
  return worst;
}

std::invalid_argument wrong_products(const Network& network, double gap) {
  return bad_input(
      "autodiff's Hessian of this loss is wrong: in one direction it is {:.0f}% off the "
      "gradient's true change. The usual causes are {}, a custom operation with no second "
      "derivative, and a kink at these very weights, such as a norm of zeros. Write the loss with "
      "plain operations, and take any fixed target from a copy of the network",
      100 * gap,
      network.framework == "JAX"
          ? "stop_gradient"
          : "a detached tensor, reentrant checkpointing, spectral norm in train() mode");
}

constexpr std::uint64_t kSurveyedForEach = 4;

/// A mean of n batches is then no more skewed than one of 16 exponential draws.
constexpr double kBatchesForRarity = 4;

/// One product on each of many batches, which shows whether a few of them carry the loss or the
/// curvature. It costs as much as four of the run's hundred or more products.
class Survey {
 public:
  /// Of the seed's first batches, with the unit vector v.
  Survey(Network& network, std::uint64_t seed, const Vector& v, std::function<void(double)> report)
      : network_(network), seed_(seed), v_(v), report_(std::move(report)) {}

  /// Throws as require_finite() does.
  void extend_to(std::uint64_t batches) {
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

  [[nodiscard]] double first_loss() const { return losses_[0]; }

  /// The batches so far with the longest products. One that the network fits well has little but
  /// rounding in its derivatives, which says nothing about their mean.
  [[nodiscard]] std::vector<std::uint64_t> heaviest_keys(int count) const {
    std::vector<std::uint64_t> keys(lengths_.size());
    std::iota(keys.begin(), keys.end(), 0);
    std::ranges::stable_sort(keys, std::greater(), [&](std::uint64_t b) { return lengths_[b]; });
    keys.resize(count);
    for (std::uint64_t& key : keys) key = Network::key(seed_, key);
    return keys;
  }

  /// The squared skewness of a batch's loss or of its product's length, whichever is greater. If
  /// one batch in n carries it all, that is about n.
  [[nodiscard]] double rarity(const Jitter& jitter) const {
    const double share = 4 * std::max(jitter.arithmetic, jitter.relative_product);
    return std::max(
        squared_skewness(losses_, 4 * (jitter.loss + jitter.arithmetic * std::abs(losses_[0]))),
        squared_skewness(lengths_, share * lengths_[0]));
  }

  /// `least`, or the power of two above it at which a mean is near enough to normal. It goes on
  /// until it has seen four times that. Throws std::invalid_argument if it is over `most`.
  std::uint64_t batches_needed(std::uint64_t least, std::uint64_t most, const Trial& trial) {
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

 private:
  Network& network_;
  std::uint64_t seed_;
  const Vector& v_;
  std::function<void(double)> report_;
  std::vector<double> losses_, lengths_;
};

}  // namespace

void require_finite(bool finite, const char* name) {
  if (finite) return;
  throw std::runtime_error(fmt::format(
      "the network's {} is not finite on one of its batches; look for an overflow, for a "
      "logarithm, root or norm at zero, or for a batch whose labels are all ignored",
      name));
}

void require_same_loss(const Network& network, double first, double again, double tolerance) {
  constexpr double kRepeatTolerance = 1e-6;
  // A loss that is not finite is another fault.
  if (!std::isfinite(first) || !std::isfinite(again) ||
      std::abs(again - first) <=
          tolerance + std::max(kRepeatTolerance, 2 * network.epsilon) * std::abs(first))
    return;
  throw does_not_repeat(network,
                        fmt::format("one batch gave {:.7g} and then {:.7g}", first, again));
}

Trial try_network(Network& network, const EstimateOptions& estimate, const RunOptions& run) {
  const std::uint64_t seed = estimate.seed;
  const auto checking = stage_of(run, "checking the loss");
  checking(0);
  Trial trial;
  trial.uses_block.resize(network.blocks.size());
  const Vector start = random_normal(1, network.point.size(), ~seed, kernels::Purpose::kDirections)
                           .transpose()
                           .normalized();
  check_replay(network, seed, start, trial);
  std::vector<std::uint64_t> keys(kBatches);
  for (int b = 0; b < kBatches; ++b) keys[b] = Network::key(seed, b);
  trial.same_inputs = network.same_inputs(keys);
  Survey survey(network, seed, start, stage_of(run, "looking for rare batches"));
  survey.extend_to(trial.same_inputs ? kBatches : kFewestSurveyed);
  keys = survey.heaviest_keys(kTrialBatches);

  Eigen::Matrix<double, kTrialBatches, 6> measures;
  std::array<Comparison, kTrialBatches> comparisons;
  for (int b = 0; b < kTrialBatches; ++b) {
    checking((b + 1) / (kTrialBatches + 1.0));
    const Reference at = reference_of(network, keys[b], start, trial.uses_block);
    const Jitter jitter = jitter_of(network, at, random_signs(start.size(), ~seed, b));
    measures.row(b) << jitter.loss, jitter.gradient, jitter.product, jitter.relative_product,
        jitter.arithmetic, at.product.stableNorm();
    comparisons[b] = compare_products(network, at, start, jitter);
  }
  const auto middle = [&](int column) { return median(measures.col(column)); };
  trial.jitter = {middle(0), middle(1), middle(2), middle(3), middle(4)};
  trial.loss_tolerance += 4 * trial.jitter.loss;
  // A compiled loss may have frozen one draw into its gradient, and another into its product.
  require_same_loss(network, network.gradient(Network::key(seed, 0)).first, survey.first_loss(),
                    trial.loss_tolerance);
  std::ranges::sort(comparisons, {}, &Comparison::match);
  const Comparison& compared = comparisons[kTrialBatches / 2];
  if (compared.match == Match::kWrong) throw wrong_products(network, compared.gap);

  const bool ruled = estimate.stop.any();
  trial.batches = survey.batches_needed(
      ruled ? kBatches : estimate.samples,
      ruled ? estimate.samples : std::max(estimate.samples, kMostUnasked), trial);
  trial.rarity = survey.rarity(trial.jitter);

  bool kinks = compared.match == Match::kKinks;
  const std::uint64_t lines =
      trial.rarity == 0 ? kKinkLinesOnOneBatch : std::max(kKinkBatches, trial.batches);
  for (std::uint64_t b = 0; b < lines && !kinks; ++b) {
    stage_of(run, "looking for kinks")(static_cast<double>(b) / static_cast<double>(lines));
    kinks = gradient_jumps(network, seed, b, trial.jitter, middle(5));
  }
  network.move(network.point);
  if (kinks) {
    trial.unchecked = Unchecked::kKinks;
  } else if (trial.jitter.arithmetic > kCoarsestChecked) {
    trial.unchecked = Unchecked::kCoarse;
  } else if (compared.match == Match::kUnclear) {
    trial.unchecked = Unchecked::kUnclear;
  }
  return trial;
}

}  // namespace warmstart
