#include "host/models/network/trial.hpp"

#include <algorithm>
#include <cmath>

#include "host/bad_input.hpp"
#include "host/estimate/batches.hpp"
#include "host/numerics/random.hpp"
#include "host/numerics/statistics.hpp"

namespace warmstart {
namespace {

/// Of three, the median is safe from one batch that lies on a ReLU's kink.
constexpr int kTrialBatches = 3;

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

/// A GPU may add in any order, so two gradients need only be close beside another batch's. The
/// second replay follows another batch, and the first follows at once, so no cycle passes both.
double check_replay(Network& network, std::uint64_t seed) {
  const std::uint64_t key = Network::key(seed, 0);
  const auto first = finite_gradient(network, key);
  const auto at_once = network.gradient(key);
  const auto other = finite_gradient(network, Network::key(seed, 1));
  const auto later = network.gradient(key);
  const double loss_tolerance = 1e-3 * std::abs(first.first - other.first);
  const double tolerance =
      1e-2 * (first.second - other.second).norm() + 16 * network.epsilon * first.second.norm();
  for (const auto* again : {&at_once, &later}) {
    require_same_loss(network, first.first, again->first, loss_tolerance);
    if (!((again->second - first.second).norm() <= tolerance))
      throw does_not_repeat(network, "one batch gave two different gradients");
  }
  return loss_tolerance;
}

/// Those of the run's first batches with the longest gradients. A batch that the network fits well
/// has little but rounding in its derivatives, which says nothing about their mean.
std::vector<std::uint64_t> heaviest_keys(Network& network, const EstimateOptions& estimate,
                                         const std::function<void()>& report) {
  std::vector<std::pair<double, std::uint64_t>> batches;
  for (std::uint64_t b = 0; b < std::min<std::uint64_t>(estimate.samples, 64); ++b) {
    report();
    const std::uint64_t key = Network::key(estimate.seed, b);
    batches.emplace_back(-finite_gradient(network, key).second.norm(), key);
  }
  std::ranges::sort(batches);
  std::vector<std::uint64_t> keys(kTrialBatches);
  for (int b = 0; b < kTrialBatches; ++b) keys[b] = batches[b].second;
  return keys;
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
          .relative_product = product / length};
}

/// The share of the gradient's true change along the unit vector v that the product lacks. Rounding
/// and a few kinks spoil central differences in another way at each step, so a gap counts only if
/// two steps agree on it.
std::optional<double> missing_share(Network& network, std::uint64_t key, const Vector& v,
                                    const Jitter& jitter) {
  const Vector product = network.product(key, v);
  const double scale = std::max(network.point.norm(), 1.0);
  const auto gradient_at = [&](double step) {
    network.move(network.point + step * v);
    return network.gradient(key).second;
  };
  std::optional<double> missing;
  Vector before;
  for (const double share : {1e-2, 2e-3, 4e-4, 8e-5, 1.6e-5, 3e-6}) {
    // A shorter step would be lost in rounding, which autocast makes coarser than the weights'.
    if (share < 8 * std::max(network.epsilon, jitter.relative_product)) break;
    const double h = share * scale;
    Vector bend = (gradient_at(h) - gradient_at(-h)) / (2 * h);
    const double gap = (bend - product).norm();
    if (gap <= 0.01 * product.norm()) {
      missing.reset();
      break;
    }
    if (before.size() > 0 && (bend - before).norm() < 0.3 * gap)
      missing = gap / std::max(bend.norm(), product.norm());
    before = std::move(bend);
  }
  network.move(network.point);
  return missing;
}

}  // namespace

void require_finite(bool finite, const char* name) {
  if (finite) return;
  throw std::runtime_error(fmt::format(
      "the network's {} is not finite on one of its batches; look for an overflow, for a "
      "logarithm, root or norm at zero, or for a batch whose labels are all ignored",
      name));
}

void require_same_loss(const Network& network, double first, double again, double tolerance) {
  // A loss that is not finite is another fault.
  if (!std::isfinite(first) || !std::isfinite(again) ||
      std::abs(again - first) <= tolerance + std::max(1e-6, 2 * network.epsilon) * std::abs(first))
    return;
  throw does_not_repeat(network,
                        fmt::format("one batch gave {:.7g} and then {:.7g}", first, again));
}

Trial try_network(Network& network, const EstimateOptions& estimate, const RunOptions& run) {
  const std::uint64_t seed = estimate.seed;
  const auto report = [&](int done) {
    if (run.progress) run.progress("checking the loss", done / (kTrialBatches + 1.0));
  };
  report(0);
  Trial trial;
  trial.loss_tolerance = check_replay(network, seed);
  std::vector<std::uint64_t> keys(kBatches);
  for (int b = 0; b < kBatches; ++b) keys[b] = Network::key(seed, b);
  trial.same_inputs = network.same_inputs(keys);
  keys = heaviest_keys(network, estimate, [&] { report(0); });
  trial.uses_block.resize(network.blocks.size());
  Eigen::Matrix<double, kTrialBatches, 4> jitters;
  std::vector<double> missing;
  const Vector start =
      random_normal(1, network.point.size(), ~seed, kernels::Purpose::kDirections).transpose();
  for (int b = 0; b < kTrialBatches; ++b) {
    report(b + 1);
    const Reference at = reference_of(network, keys[b], start, trial.uses_block);
    const Jitter jitter = jitter_of(network, at, random_signs(start.size(), ~seed, b));
    jitters.row(b) << jitter.loss, jitter.gradient, jitter.product, jitter.relative_product;
    std::optional<double> share = missing_share(network, at.key, start.normalized(), jitter);
    if (!share && !at.gradient.isZero(0))
      share = missing_share(network, at.key, at.gradient.stableNormalized(), jitter);
    if (share) missing.push_back(*share);
  }
  trial.jitter = {median(jitters.col(0)), median(jitters.col(1)), median(jitters.col(2)),
                  median(jitters.col(3))};
  trial.loss_tolerance += 4 * trial.jitter.loss;
  if (2 * missing.size() > kTrialBatches) trial.missing_curvature = std::ranges::min(missing);
  return trial;
}

}  // namespace warmstart
