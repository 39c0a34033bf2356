#include "host/models/network/stages.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "host/bad_input.hpp"
#include "host/estimate/batches.hpp"
#include "host/estimate/bracket.hpp"
#include "host/models/network/stage_noise.hpp"
#include "host/models/network/survey.hpp"
#include "host/numerics/statistics.hpp"
#include "host/runtime/session.hpp"

namespace warmstart {
namespace {

/// The solver's share of the error that is allowed, on whole passes and on samples.
constexpr double kSolverShareOfExact = 0.9;
constexpr double kSolverShareOfSampled = 0.2;

/// A first sample is solved only to this share of the norm.
constexpr double kRoughSolve = 0.03;

/// From this rarity on, the heaviest batches' own eigenvectors are measured.
constexpr double kSuspectRarity = 0.5;

constexpr std::uint64_t kMostGrowth = 8;

/// A search takes a shorter vector for zero.
constexpr double kLeastFloat64Norm = 1e-28;
constexpr double kLeastFloat32Norm = 1e-15;

class Stages {
 public:
  Stages(Network& network, EndTask task, const RunOptions& run)
      : network_(network), task_(std::move(task)), run_(run), pair_(std::move(task_.start)) {}

  EndFound run() {
    // Without data, the first batch shows whether it is all that there is.
    const bool few = network_.epoch <= kCheapPass || network_.in_order;
    for (std::uint64_t count = few ? take_passes() : take_samples(); count > 0;)
      count = stage(count);
    const Interval whole = widen(interval_, floor());
    stopped_.samples_drawn = next_;
    stopped_.target = aim(whole.value);
    stopped_.error = whole.low ? (*whole.high - *whole.low) / 2 : INFINITY;
    if (stopped_.error <= *stopped_.target) {
      stopped_.reason = StopReason::kError;
    } else if (whole.low && room(whole.value) + floor() > *stopped_.target) {
      stopped_.reason = StopReason::kRounding;
    }
    return {task_.sign > 0 ? whole : negated(whole), pair_, *task_.rounding, exact_, stopped_};
  }

 private:
  [[nodiscard]] double aim(double value) const {
    return std::max(task_.absolute, task_.relative * std::abs(value));
  }

  [[nodiscard]] double floor(double norm) const {
    const double share =
        std::max(task_.rounding.value_or(0), kRoundingSafety * least_rounding(network_));
    return std::max(share * norm, network_.in_float64() ? kLeastFloat64Norm : kLeastFloat32Norm);
  }
  [[nodiscard]] double floor() const { return floor(pair_.norm); }

  /// The error that rounding leaves to the solver and the samples.
  [[nodiscard]] double room(double value, double norm) const {
    return std::max(aim(value) - floor(norm), floor(norm) / 2);
  }
  [[nodiscard]] double room(double value) const { return room(value, pair_.norm); }

  [[nodiscard]] DeviceVector scaled(const DeviceVector& v) const {
    return task_.scale ? network_.entrywise(task_.scale, v) : v;
  }

  DeviceVector random_vector() { return network_.random_vector(task_.seed, drawn_++); }

  BatchRange take(std::uint64_t units) {
    const std::uint64_t unit = noise_.unit;
    const BatchRange range{task_.seed, (next_ + unit - 1) / unit * unit, units * unit};
    next_ = range.first + range.count;
    return range;
  }

  /// These two choose the unit, and return the first stage's count of them.
  std::uint64_t take_passes() {
    noise_ = {.unit = network_.whole(), .rarity = noise_.rarity};
    untested_ = true;
    return 1;
  }

  std::uint64_t take_samples() {
    survey();
    return fewest_units() >= network_.epoch ? take_passes() : fewest_units();
  }

  void survey() {
    if (!heaviest_.empty()) return;
    Survey survey(network_, ~task_.seed, stage_of(run_, "looking for rare batches"), task_.term,
                  task_.scale);
    const Jitter jitter{.arithmetic = task_.rounding.value_or(least_rounding(network_))};
    const bool in_parts = noise_.unit < network_.epoch;
    survey.batches_needed(
        kBatches, in_parts ? std::min(network_.epoch, task_.most_batches) : task_.most_batches,
        jitter);
    noise_.rarity = survey.rarity(jitter);
    heaviest_ = survey.heaviest(2);
  }

  [[nodiscard]] std::uint64_t fewest_units() const {
    return (std::max<std::uint64_t>(kBatches, batches_for_rarity(noise_.rarity)) - 1) /
               noise_.unit +
           1;
  }

  DeviceVector product(const DeviceVector& v) {
    stage_of(run_, fmt::format("stage {}, of {} batches", stopped_.looks, solved_.count))(0);
    const DeviceVector along = scaled(v);
    const Pass pass = network_.product(along, solved_, task_.term, false);
    require_finite(pass.losses.allFinite(), "loss");
    require_finite(std::isfinite(pass.mean.dot(pass.mean)), "second derivative");
    if (losses_.size() == 0) losses_ = pass.losses;
    constexpr double kReplayShare = 1e-3;
    const double tolerance = kReplayShare * losses_.cwiseAbs().mean();
    for (Index b = 0; b < losses_.size(); ++b)
      require_same_loss(network_, losses_(b), pass.losses(b), tolerance);
    if (std::exchange(untested_, false))
      exact_ = passes_repeat(network_, solved_, task_.term, along, pass.mean);
    return scaled(pass.mean);
  }

  void check() {
    if (pair_.norm == 0 && network_.gradient(solved_).mean.norm() == 0) throw uses_no_parameter();
    if (pair_.norm == 0 && task_.term == HessianTerm::kGaussNewton) {
      throw bad_input(
          "the loss is linear in the outputs, so its Gauss-Newton term is 0; let outputs return "
          "the logits, and compute the loss from them");
    }
    // A batch that the network fits well has little but rounding in its derivatives.
    std::vector<BatchRange> worst;
    for (Vector left = losses_; std::ssize(worst) < std::min<Index>(2, left.size());) {
      Index b = 0;
      left.maxCoeff(&b);
      left(b) = -INFINITY;
      worst.push_back({task_.seed, solved_.first + b});
    }
    DeviceVector along = scaled(pair_.vector);
    const double length = along.norm();
    along = length > 0 ? 1 / length * along : pair_.vector;
    const Jitter jitter = try_along(network_, worst, along);
    const double shift = pair_.norm > 0 ? jitter.quotient * length * length / pair_.norm : 0;
    task_.rounding = kRoundingSafety * std::max(jitter.arithmetic, shift);
  }

  /// On units that did not choose v, with the rarity that its batches show.
  std::pair<Vector, double> fresh_quotients(const DeviceVector& v, std::uint64_t units) {
    stage_of(run_, fmt::format("stage {}, on fresh batches", stopped_.looks))(0);
    const Pass pass = network_.product(scaled(v), take(units), task_.term, true);
    require_finite(pass.losses.allFinite(), "loss");
    require_finite(pass.quotients.allFinite(), "second derivative");
    return {task_.sign * pass.quotients_in(static_cast<Index>(units)),
            squared_skewness({pass.quotients.begin(), pass.quotients.end()}, floor())};
  }

  Rival rival_along(const DeviceVector& v) {
    constexpr std::uint64_t kFewestBatches = 128;
    constexpr std::uint64_t kFewestUnits = 4;
    const std::uint64_t batches = std::max(kFewestBatches, 4 * batches_for_rarity(noise_.rarity));
    const auto [quotients, rarity] =
        fresh_quotients(v, std::max(kFewestUnits, batches / noise_.unit));
    return {quotients.mean(), deviation_of(quotients), rarity};
  }

  /// A few rows can carry an eigenvector of their own, which a sample with too few of them lacks.
  void measure_outliers() {
    if (noise_.rarity < kSuspectRarity || !noise_.outliers.empty()) return;
    for (const BatchRange& batch : heaviest_) {
      const EndSolver on_batch{
          .network = network_,
          .apply =
              [&](const DeviceVector& v) {
                return scaled(network_.product(scaled(v), batch, task_.term, false).mean);
              },
          .sign = task_.sign,
          .tolerance = [&](const RitzPair& pair) { return kRoughSolve * pair.norm + floor(0); },
          .random_vector = [&] { return random_vector(); },
          .most_products = task_.most_products};
      noise_.outliers.push_back(rival_along(on_batch.solve().vector));
    }
  }

  EndSolver stage_solver() {
    return {.network = network_,
            .apply = [this](const DeviceVector& v) { return product(v); },
            .sign = task_.sign,
            .tolerance =
                [this, rough = pair_.vector ? 0 : kRoughSolve](const RitzPair& pair) {
                  const double all = room(pair.value, pair.norm);
                  return exact_ ? kSolverShareOfExact * all
                                : std::max(kSolverShareOfSampled * all, rough * pair.norm);
                },
            .random_vector = [this] { return random_vector(); },
            .most_products = task_.most_products,
            .is_exact = [this] { return exact_; },
            .on_neighbour =
                [this](Index rank, const DeviceVector& v, double value) {
                  if (solved_.count < kBatches) return;  // this stage cannot be the last
                  survey();
                  noise_.neighbours.resize(rank);
                  noise_.neighbours.emplace_back(rival_along(v)).value = value;
                }};
  }

  /// Solves on so many units. Returns the next stage's count, or 0 if the run is done.
  std::uint64_t stage(std::uint64_t count) {
    ++stopped_.looks;
    solved_ = take(count);
    losses_ = {};
    const EndSolver solver = stage_solver();
    pair_ = pair_.vector ? solver.refine(pair_) : solver.solve();
    if (!task_.rounding) check();
    if (exact_) {
      // The checks may have left less room.
      if (pair_.limit && pair_.value - *pair_.limit > room(pair_.value))
        pair_ = solver.refine(pair_);
      pair_ = solver.confirm(std::move(pair_));
      interval_ = {pair_.value, pair_.limit, pair_.value};
      return 0;
    }
    survey();
    if (count >= fewest_units()) return judge(solver, count);
    if (noise_.unit < network_.epoch && network_.epoch <= fewest_units()) return take_passes();
    if (batches_for_rarity(noise_.rarity) > solved_.count)
      require_enough_batches(noise_.rarity, batches_for_rarity(noise_.rarity), task_.most_batches);
    return fewest_units();
  }

  /// The costly search for a limit waits until the interval is likely to be narrow enough.
  std::uint64_t judge(const EndSolver& solver, std::uint64_t count) {
    const std::uint64_t most = std::max<std::uint64_t>(task_.most_batches / noise_.unit, 1);
    const auto narrow = [&](std::optional<double> limit) {
      noise_.solved = pair_.value;
      interval_ = noise_.interval(count, limit);
      // Margins that are too wide must not pass because the two values happen to cross.
      return !limit || std::max(*interval_.high - *interval_.low, noise_.margins(count)) <=
                           2 * room(interval_.value);
    };
    const auto measure = [&] {
      const auto [quotients, rarity] = fresh_quotients(pair_.vector, noise_.fresh_count(count));
      noise_.fresh = quotients;
      noise_.rarity = std::max(noise_.rarity, rarity);
    };
    measure();
    measure_outliers();
    const double before = pair_.value - solver.tolerance(pair_);
    bool done = narrow(pair_.limit.value_or(before));
    if (done || count >= most) {
      pair_ = solver.confirm(std::move(pair_));
      if (pair_.value < before) measure();
      done = narrow(pair_.limit);
    }
    stopped_.student = noise_.student();
    if (done) return 0;

    const double needed =
        noise_.forecast(count, (2 - kSolverShareOfSampled) * room(interval_.value));
    const bool pass_is_cheaper = static_cast<double>(network_.epoch) <= needed;
    if (noise_.unit < network_.epoch && pass_is_cheaper) return take_passes();
    if (count >= most) {
      stopped_.samples_needed = needed * static_cast<double>(noise_.unit);
      stopped_.seconds_needed = clock_.seconds() * needed / static_cast<double>(count);
      return 0;
    }
    // A forecast that is far off gets a stage of a quarter of it first.
    const auto reach = static_cast<double>(kMostGrowth * count);
    const auto next =
        static_cast<std::uint64_t>(needed <= reach ? needed : std::min(reach, needed / 4));
    return std::min(std::max(next, count + count / 4 + 1), most);
  }

  Network& network_;
  EndTask task_;
  const RunOptions& run_;
  Stopwatch clock_;

  std::uint64_t next_ = 0;            // the first batch that no stage has taken
  std::uint64_t drawn_ = 1ULL << 61;  // the next random vector
  std::vector<BatchRange> heaviest_;  // empty before the survey
  bool untested_ = false;             // whether the passes repeat
  bool exact_ = false;

  BatchRange solved_;
  Vector losses_;  // of those batches
  RitzPair pair_;
  StageNoise noise_;
  Interval interval_;  // of sign * H, without rounding
  Stopped stopped_;
};

}  // namespace

EndFound find_end(Network& network, EndTask task, const RunOptions& run) {
  network.require(task.term);
  return Stages(network, std::move(task), run).run();
}

}  // namespace warmstart
