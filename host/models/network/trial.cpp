#include "host/models/network/trial.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "host/bad_input.hpp"
#include "host/estimate/batches.hpp"
#include "host/estimate/own_model.hpp"
#include "host/models/network/differences.hpp"
#include "host/models/network/survey.hpp"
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

/// Far from the random vectors that belong to batches.
constexpr std::uint64_t kTrialStart = 1ULL << 62;

std::invalid_argument does_not_repeat(const Network& network, const std::string& evidence) {
  const bool jax = network.framework == "JAX";
  if (network.epoch > 0) {
    return bad_input(
        "the loss does not repeat: {}. The usual causes are a loss that changes its batch in "
        "place, a data set or transform with a random generator of its own, and weights or data "
        "that changed meanwhile; draw all noise from {}",
        evidence, jax ? "the key" : "the global generators of PyTorch, NumPy or Python");
  }
  return bad_input(
      "the loss does not repeat: {}. The usual causes are a data loader or an iterator, NumPy's or "
      "Python's random numbers, a counter or other state that the loss changes, and weights or "
      "data that changed meanwhile; give a loader as `data`, or draw the batch and all its noise "
      "from {}",
      evidence, jax ? "the key" : "the generator");
}

Pass finite_gradient(Network& network, const BatchRange& batch) {
  Pass found = network.gradient(batch);
  require_finite(std::isfinite(found.loss()), "loss");
  require_finite(std::isfinite(found.mean.norm()), "gradient");
  return found;
}

DeviceVector product_on(const BatchRange& batch, const DeviceVector& v) {
  return v.network->product(v, batch, HessianTerm::kWhole, false).mean;
}

void mark_used(const DeviceVector& values, std::vector<bool>& used) {
  const Vector maxima = values.network->maxima(values);
  for (std::size_t b = 0; b < used.size(); ++b) used[b] = used[b] || maxima(b) != 0;
}

/// One batch at the user's weights, with a unit vector along which it curves strongly.
struct Reference {
  BatchRange batch;
  double loss = 0;
  DeviceVector gradient, v, product;
};

Reference reference_of(Network& network, const BatchRange& batch, const DeviceVector& start,
                       std::vector<bool>& used) {
  const Pass found = finite_gradient(network, batch);
  Reference at{batch, found.loss(), found.mean, {}, start};
  mark_used(at.gradient, used);
  for (int power = 0; power < 4 && at.product.norm() > 0; ++power) {
    at.v = at.product.normalized();
    at.product = product_on(batch, at.v);
    require_finite(std::isfinite(at.product.norm()), "second derivative");
    mark_used(at.product, used);
  }
  return at;
}

/// How far the weights may as well have moved, for kernels that add in any order.
double unseen_move(const Network& network) {
  return 16 * std::min(network.epsilon, 0x1p-23) * std::max(network.length, 1.0);
}

/// A GPU may add in any order. Near a minimum the terms of its sums cancel, so a replay is allowed
/// what a tiny move of the weights would change. The second replay follows another batch, and the
/// first follows at once, so no cycle passes both.
void check_replay(Network& network, std::uint64_t seed, const DeviceVector& start, Trial& trial) {
  const BatchRange batch{seed, 0};
  const Pass first = finite_gradient(network, batch);
  const Pass at_once = network.gradient(batch);
  const Pass other = finite_gradient(network, {seed, 1});
  const Pass later = network.gradient(batch);
  const double curvature = reference_of(network, batch, start, trial.uses_block).product.norm();
  const double slope = first.mean.norm();
  const double move = unseen_move(network);
  trial.loss_tolerance =
      1e-3 * std::abs(first.loss() - other.loss()) + move * (slope + move * curvature);
  // Once the loss repeats, the gradient can differ only in the backward pass's sums.
  const double tolerance = 1e-2 * (first.mean - other.mean).norm() +
                           std::max(16 * network.epsilon, 1e-3) * slope + 64 * move * curvature;
  for (const Pass* again : {&at_once, &later}) {
    require_same_loss(network, first.loss(), again->loss(), trial.loss_tolerance);
    if (!((again->mean - first.mean).norm() <= tolerance))
      throw does_not_repeat(network, "one batch gave two different gradients");
  }
}

/// Scaling v shows the precision in which products are really taken, which autocast or TF32 make
/// coarser than the weights' type. Moving each weight by that share then changes every rounding of
/// the forward pass too. That move is at most the share `most_move`.
Jitter jitter_of(Network& network, const Reference& at, double most_move = 1) {
  Jitter jitter;
  const auto measure_product = [&] {
    const DeviceVector change = 1 / 0.7 * product_on(at.batch, 0.7 * at.v) - at.product;
    require_finite(std::isfinite(change.norm()), "second derivative");
    jitter.product = std::max(jitter.product, change.norm());
    jitter.quotient = std::max(jitter.quotient, std::abs(change.dot(at.v)));
    jitter.relative_product = jitter.product / std::max(at.product.norm(), 1e-300);
  };
  measure_product();
  jitter.arithmetic = std::clamp(jitter.relative_product, network.epsilon, 0.01);
  network.move(std::min(jitter.arithmetic, most_move) *
               network.entrywise(network.weights(),
                                 network.random_vector(at.batch.seed, at.batch.first, false)));
  const Pass moved = finite_gradient(network, at.batch);
  measure_product();
  network.move({});
  jitter.loss = std::abs(moved.loss() - at.loss);
  jitter.gradient = (moved.mean - at.gradient).norm();
  return jitter;
}

/// The length of a gradient's rounding error. `typical` is that of a random unit vector's product.
double gradient_noise(const Reference& at, const Jitter& jitter, double typical) {
  // In a large network the measured jitter is that of the kinks that one rounding unit crosses.
  const double smooth = typical * at.v.network->length;
  return std::min(jitter.gradient, 4 * jitter.arithmetic * smooth) +
         jitter.arithmetic * at.gradient.norm();
}

/// Along the random unit vector `start`, the gradient and the direction of high curvature.
Comparison compare_products(Network& network, const Reference& at, const DeviceVector& start,
                            const Jitter& jitter) {
  const double noise = gradient_noise(at, jitter, product_on(at.batch, start).norm());
  Comparison worst;
  for (const DeviceVector* along : {&start, &at.gradient, &at.v}) {
    if (along->norm() == 0) continue;
    const DeviceVector v = along->normalized();
    const Comparison found =
        compare_product(network, at.batch, v, product_on(at.batch, v), jitter, noise);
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

/// One pass, if that is cheap and all passes are alike, or else as many as the survey asks for.
void choose_batches(Network& network, const EstimateOptions& estimate, const DeviceVector& v,
                    Survey& survey, Trial& trial) {
  const bool ruled = estimate.stop.any();
  const std::uint64_t most = ruled ? estimate.samples : std::max(estimate.samples, kMostUnasked);
  const BatchRange pass{estimate.seed, 0, network.whole()};
  const auto repeats = [&] {
    return passes_repeat(network, pass, HessianTerm::kWhole, v, product_on(pass, v));
  };
  trial.batches = ruled ? kBatches : estimate.samples;
  const bool cheap =
      network.in_order || pass.count <= (ruled ? std::min(kCheapPass, most) : trial.batches);
  const bool alike = survey.rarity(trial.jitter) == 0;
  trial.exact = cheap && (network.epoch > 0 || alike) && repeats();
  if (trial.exact) return;
  if (!(trial.same_inputs && alike))
    trial.batches = survey.batches_needed(trial.batches, most, trial.jitter);
  trial.rarity = survey.rarity(trial.jitter);
  trial.exact = !cheap && pass.count <= trial.batches && repeats();
  if (!trial.exact) require_enough_batches(trial.rarity, trial.batches, most);
}

}  // namespace

std::invalid_argument uses_no_parameter() {
  return bad_input(
      "the loss does not depend on any picked parameter; compute it from the network that it is "
      "given, and do not detach it, turn gradients off or use reentrant checkpointing. In "
      "float16 its derivatives may also underflow");
}

double least_rounding(const Network& network) {
  constexpr double kFloat32Sums = 5e-7;
  return network.in_float64() ? kDoubleRounding / kRoundingSafety
                              : std::max(network.epsilon, kFloat32Sums);
}

bool passes_repeat(Network& network, const BatchRange& pass, HessianTerm term,
                   const DeviceVector& v, const DeviceVector& product) {
  // A loss may also seed a generator of its own from the one that it is given.
  const std::uint64_t unseen = network.epoch == 0 ? 2 : 0;
  const std::uint64_t batches = network.has_drawn() ? kBatches : unseen;
  // What the same rows may give in another order.
  const double reordered = network.in_float64() ? 1e-12 : 1e-5 + 2 * network.epsilon;
  for (BatchRange other = pass; other.first < pass.first + batches;) {
    other.first += pass.count;
    const DeviceVector again = network.product(v, other, term, false).mean;
    if (!((again - product).norm() < reordered * product.norm()))
      return !network.has_drawn() && again.norm() == 0 && product.norm() == 0;
  }
  return true;
}

Jitter try_along(Network& network, const std::vector<BatchRange>& batches, const DeviceVector& v) {
  for (std::size_t b = 0;; ++b) {
    const BatchRange& batch = batches[b];
    const Pass product = network.product(v, batch, HessianTerm::kWhole, false);
    const double typical =
        product_on(batch, network.random_vector(batch.seed, kTrialStart).normalized()).norm();
    const Pass gradient = finite_gradient(network, batch);
    const Reference at{batch, gradient.loss(), gradient.mean, v, product.mean};
    // A longer move would really change the eigenvalue of a classifier that is sure of its rows.
    const Jitter jitter = jitter_of(network, at, network.epsilon);
    // The jitter of a loss that does not repeat is no measure of its rounding.
    const double move = std::max(unseen_move(network), jitter.arithmetic * network.length);
    require_same_loss(network, product.loss(), at.loss,
                      4 * jitter.arithmetic * std::abs(at.loss) +
                          move * (at.gradient.norm() + move * at.product.norm()));
    const Comparison found =
        compare_product(network, batch, v, at.product, jitter, gradient_noise(at, jitter, typical));
    if (found.match != Match::kWrong) return jitter;
    if (b + 1 == batches.size()) throw wrong_products(network, found.gap);
  }
}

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
  const DeviceVector start = network.random_vector(seed, kTrialStart).normalized();
  check_replay(network, seed, start, trial);
  trial.same_inputs = network.epoch == 0 && network.same_inputs({seed, 0, kBatches});
  Survey survey(network, seed, stage_of(run, "looking for rare batches"));
  survey.extend_to(std::clamp<std::uint64_t>(network.epoch, kBatches, kFewestSurveyed));
  if (network.epoch == 0 && !trial.same_inputs) survey.extend_to(kFewestSurveyed);
  const std::vector<BatchRange> heaviest = survey.heaviest(kTrialBatches);

  Eigen::Matrix<double, kTrialBatches, 7> measures;
  std::array<Comparison, kTrialBatches> comparisons;
  for (int b = 0; b < kTrialBatches; ++b) {
    checking((b + 1) / (kTrialBatches + 1.0));
    const Reference at = reference_of(network, heaviest[b], start, trial.uses_block);
    const Jitter jitter = jitter_of(network, at);
    measures.row(b) << jitter.loss, jitter.gradient, jitter.product, jitter.relative_product,
        jitter.quotient, jitter.arithmetic, at.product.norm();
    comparisons[b] = compare_products(network, at, start, jitter);
  }
  const auto middle = [&](int column) { return median(measures.col(column)); };
  trial.jitter = {middle(0), middle(1), middle(2), middle(3), middle(4), middle(5)};
  trial.loss_tolerance += 4 * trial.jitter.loss;
  // A compiled loss may have frozen one draw into its gradient, and another into its product.
  require_same_loss(network, network.gradient({seed, 0}).loss(), survey.first_loss(),
                    trial.loss_tolerance);
  std::ranges::sort(comparisons, {}, &Comparison::match);
  const Comparison& compared = comparisons[kTrialBatches / 2];
  if (compared.match == Match::kWrong) throw wrong_products(network, compared.gap);

  choose_batches(network, estimate, start, survey, trial);

  bool kinks = compared.match == Match::kKinks;
  std::uint64_t lines = std::max(kKinkBatches, trial.batches);
  if (trial.exact || (trial.same_inputs && trial.rarity == 0))
    lines = std::clamp(network.epoch, kKinkLinesOnOneBatch, kKinkBatches);
  for (std::uint64_t b = 0; b < lines && !kinks; ++b) {
    stage_of(run, "looking for kinks")(static_cast<double>(b) / static_cast<double>(lines));
    kinks = gradient_jumps(network, {seed, b}, trial.jitter, middle(6));
  }
  network.move({});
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
