#include "host/models/network/hessian.hpp"

#include <fmt/ranges.h>

#include <cfloat>

#include "host/bad_input.hpp"
#include "host/estimate/options.hpp"
#include "host/estimate/own_model.hpp"
#include "host/models/network/trial.hpp"
#include "host/runtime/session.hpp"
#include "host/warn.hpp"
#include "kernels/blas.hpp"

namespace warmstart {
namespace {

/// The most batches in a running sum, which may be in float32.
constexpr std::uint64_t kMostInOneSum = 64;

constexpr std::int64_t kTraceProbes = 16;

/// A product that jitters by more than this share has passed through float32 somewhere.
constexpr double kFloat64Jitter = 1e-10;
constexpr double kFloat32Sums = 5e-7;

/// The factor on a standard error with which Student's interval holds for a mean of skewed batches.
double widening_for_rarity(double rarity, std::uint64_t batches) {
  return 1 + 3 * rarity / static_cast<double>(batches);
}

class NetworkObjective : public BatchObjective {
 public:
  NetworkObjective(std::shared_ptr<Network> network, Trial trial)
      : network_(std::move(network)), trial_(std::move(trial)) {}

  [[nodiscard]] std::vector<Block> blocks() const override { return network_->blocks; }

  [[nodiscard]] Precision precision() const override {
    return in_float64() && trial_.jitter.relative_product < kFloat64Jitter ? Precision::kDouble
                                                                           : Precision::kMixed;
  }

  FirstOrder evaluate(const Vector& point, const Draws& draws) override {
    network_->move(point);
    look_ = draws;
    losses_.clear();
    FirstOrder at = BatchObjective::evaluate(point, draws);
    // Kernels that do not repeat their sums leave a scatter even on one batch.
    const bool jitters = trial_.replay_jitter > 0 && trial_.rarity == 0;
    noiseless_ = at.loss_error <= (jitters ? trial_.loss_tolerance : 0) &&
                 at.gradient_error.blueNorm() <= trial_.replay_jitter && trial_.rarity == 0 &&
                 !at.gradient.isZero(0);
    at.loss_error *= widening_for_rarity(trial_.rarity, draws.count);
    at.gradient_error *= widening_for_rarity(trial_.rarity, draws.count);
    return at;
  }

  double batch_loss(const Vector& /*point*/, const Draws& group, Vector& gradient) override {
    double sum = 0;
    for (std::uint64_t i = group.first; i < group.first + group.count; ++i) {
      if (look_.progress) look_.progress(0);
      sum += losses_.emplace_back(
          guarded([&] { return network_->add_gradient(Network::key(group.seed, i)); }));
      require_finite(std::isfinite(sum), "loss");
      take_if_due(gradient, group, i);
    }
    return sum / static_cast<double>(group.count);
  }

  Vector batch_product(const Vector& /*point*/, const Vector& v, const Draws& group) override {
    return product(v, group, false).mean;
  }

  /// The point is that of the last evaluate().
  Products products(const Vector& /*point*/, const Draws& draws) override {
    return [this, draws](const Vector& v) { return product(v, draws, true); };
  }

  /// Rounding errors that differ among 16 batches shrink fourfold in their mean, and those that are
  /// a share of the Hessian do not. Running sums and the vector's own rounding set the least floor.
  Rounding rounding(const Vector& /*point*/, const FirstOrder& at, double hessian_norm) override {
    constexpr double kSafety = 4;
    const Jitter& jitter = trial_.jitter;
    const double least =
        std::max(network_->epsilon, in_float64() ? kDoubleRounding / kSafety : kFloat32Sums);
    return {.loss = std::max(jitter.loss, network_->epsilon * std::abs(at.loss)),
            .gradient = std::max(jitter.gradient, least * at.gradient.norm()),
            .hessian = kSafety * std::max(std::max(least, jitter.relative_product) * hessian_norm,
                                          jitter.product / 4)};
  }

  HessianProduct on_last_look(const Vector& v) { return product(v, look_, false); }

  void leave_run() {
    look_.progress = {};
    checkpoints = nullptr;
  }

  [[nodiscard]] bool noiseless() const { return noiseless_; }

  Checkpoints* checkpoints = nullptr;

 private:
  [[nodiscard]] bool in_float64() const { return network_->epsilon <= DBL_EPSILON; }

  /// Ctrl-C mostly arrives inside the user's loss. The work so far is then saved.
  template <class Call>
  std::invoke_result_t<Call> guarded(const Call& call) try {
    return call();
  } catch (...) {
    if (checkpoints != nullptr) checkpoints->freeze();
    throw;
  }

  /// After batch i, moves the running sum into the mean if it is full or complete.
  void take_if_due(Vector& mean, const Draws& draws, std::uint64_t i) {
    const std::uint64_t done = i + 1 - draws.first;
    if (done != draws.count && done % kMostInOneSum != 0) return;
    Vector part = guarded([&] { return network_->take(1 / static_cast<double>(draws.count)); });
    if (done > kMostInOneSum) part += mean;
    mean = std::move(part);
  }

  HessianProduct product(const Vector& v, Draws draws, bool quotients) {
    HessianProduct found{.mean = {}, .quotients = Vector::Zero(kBatches)};
    // Where all the look's batches are one and the same, the first stands for them.
    const bool once = noiseless_ && draws.first == look_.first;
    if (once) draws.count = 1;
    guarded([&] { network_->aim(v); });
    for (int g = 0; g < kBatches; ++g) {
      const kernels::Range group = even_share({draws.first, draws.count}, kBatches, g);
      for (std::uint64_t i = group.first; i < group.first + group.count; ++i) {
        if (draws.progress) draws.progress(0);
        const std::pair<double, double> batch =
            guarded([&] { return network_->add_product(Network::key(draws.seed, i), quotients); });
        check_loss(i, batch.first);
        found.quotients(g) += batch.second / static_cast<double>(group.count);
        take_if_due(found.mean, draws, i);
      }
    }
    if (once) found.quotients.setConstant(found.quotients.sum());
    // Every error of an eigenvalue or of the trace comes from the scatter of these.
    const Vector scatter = found.quotients.array() - found.quotients.mean();
    found.quotients += (widening_for_rarity(trial_.rarity, draws.count) - 1) * scatter;
    return found;
  }

  /// Every product must meet the loss that its batch gave at first.
  void check_loss(std::uint64_t index, double loss) {
    const std::uint64_t place = index - look_.first;
    if (place == losses_.size()) losses_.push_back(loss);
    if (place < losses_.size())
      require_same_loss(*network_, losses_[place], loss, trial_.loss_tolerance);
  }

  std::shared_ptr<Network> network_;
  Trial trial_;
  Draws look_;
  std::vector<double> losses_;  // of the look's batches, and then of the fresh ones
  bool noiseless_ = false;
};

void add_idle_blocks(const Network& network, const std::vector<bool>& used, HessianResult& result) {
  std::vector<std::string> idle;
  Index first = 0;
  for (std::size_t b = 0; b < used.size(); first += network.blocks[b++].size) {
    if (!used[b] && result.gradient_error.segment(first, network.blocks[b].size).isZero(0) &&
        result.gradient.segment(first, network.blocks[b].size).isZero(0))
      idle.push_back(network.blocks[b].name);
  }
  if (idle.size() == used.size()) {
    throw bad_input(
        "the loss does not depend on any picked parameter; compute it from the network that it is "
        "given, and do not detach it, turn gradients off or use reentrant checkpointing. In "
        "float16 its derivatives may also underflow");
  }
  if (idle.empty()) return;
  const std::size_t shown = std::min<std::size_t>(idle.size(), 3);
  warn(result.warnings,
       "the loss does not depend on {}{}, which adds eigenvalues of zero; leave that out of "
       "`parameters`, unless a detach or reentrant checkpointing hides its use",
       fmt::join(std::span(idle).first(shown), ", "),
       idle.size() > shown ? fmt::format(" and {} more", idle.size() - shown) : "");
}

void withhold_verdict(Unchecked unchecked, HessianResult& result) {
  if (unchecked == Unchecked::kNo) return;
  result.hessian.verdict = Verdict::kUnresolved;
  const char* cause =
      "differences of the gradient do not bear out autodiff's Hessian, as among many kinks or "
      "near an exact fit in float32";
  if (unchecked == Unchecked::kKinks)
    cause = "the gradient jumps near these weights, as at the kinks of ReLU, abs or max";
  if (unchecked == Unchecked::kCoarse)
    cause = "arithmetic that is coarser than float32 would hide kinks and wrong derivatives";
  warn(result.warnings,
       "{}; the eigenvalues are autodiff's and lack the curvature of any kinks, so there is no "
       "verdict",
       cause);
}

/// An eigenvalue x adds about 2 x^2 to the variance of a probe. If the probes miss its vector, the
/// trace and their scatter are both too low, so a part of that is always allowed for.
void widen_trace(std::int64_t probes, HessianResult& result) {
  std::optional<double>& error = result.matrix_free->trace.standard_error;
  const double ends = std::hypot(result.hessian.smallest.value, result.largest.value);
  if (error && result.parameters > 1)
    error = std::hypot(*error, ends / std::sqrt(2 * static_cast<double>(probes)));
}

void add_poor_batches(const NetworkObjective& objective, const Network& network, const Trial& trial,
                      HessianResult& result) {
  if (objective.noiseless()) {
    warn(
        result.warnings,
        "every batch gave the same values, so the intervals are those of that one batch; unless it "
        "is all your data, draw each batch from the {}",
        network.framework == "JAX" ? "key" : "generator");
  } else if (trial.same_inputs) {
    warn(
        result.warnings,
        "the first 16 batches gave the module the same inputs, so the intervals allow only for "
        "noise such as dropout; unless those inputs are all your data, draw each batch's rows from "
        "the generator");
  }
}

}  // namespace

NetworkHessian network_hessian(const std::shared_ptr<Network>& network, EstimateOptions estimate,
                               const RunOptions& run) {
  if (estimate.samples < kBatches) {
    throw bad_input("estimate.samples is {}, and counts a network's batches; give 16 or more",
                    estimate.samples);
  }
  validate_options(estimate, kBatches);
  if (!network->point.allFinite())
    throw bad_input("a picked parameter has an entry that is not finite; correct it");
  require_memory_for_ends(network->point.size(), estimate.spectrum);

  const kernels::SerialBlas serial;
  const Trial trial = try_network(*network, estimate, run);
  const auto objective = std::make_shared<NetworkObjective>(network, trial);
  estimate.precision = objective->precision();
  const bool drew_on = trial.batches > (estimate.stop.any() ? kBatches : estimate.samples);
  estimate.samples = std::max(estimate.samples, trial.batches);
  objective->checkpoints = checkpoints_of(run);
  // A batch's mean is nearer to normal than one sample is, so one in each of the 16 groups will do.
  const MatrixFreePlan plan{
      .fewest_samples = kBatches,
      .first_look = trial.batches,
      .trace_probes = kTraceProbes,
      .without_quotients = [&](const Vector& v) { return objective->on_last_look(v); },
      .no_verdict = trial.unchecked != Unchecked::kNo,
      .probe_stream = drew_on ? trial.batches : 0};
  HessianResult result = analyze_own_model(*objective, network->point, estimate, run, plan, {},
                                           "convert the network and its data to float64");
  add_idle_blocks(*network, trial.uses_block, result);
  withhold_verdict(trial.unchecked, result);
  widen_trace(std::max(kTraceProbes, estimate.spectrum.probes), result);
  add_poor_batches(*objective, *network, trial, result);
  objective->leave_run();
  return {std::move(result),
          [objective](const Vector& v) { return objective->on_last_look(v).mean; },
          trial.unchecked != Unchecked::kNo};
}

}  // namespace warmstart
