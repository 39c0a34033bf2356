#include "host/estimate/stopping.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "host/estimate/batches.hpp"
#include "host/estimate/bracket.hpp"
#include "host/estimate/radius.hpp"
#include "host/numerics/statistics.hpp"

namespace warmstart {
namespace {

/// A planned count aims at an interval that reaches this share of its value to each side.
constexpr double kPlannedError = 0.005;

/// Sobol points do better than the forecast, so one beyond this count gets a look of a 16th of it.
constexpr std::uint64_t kFarForecast = 1 << 22;

constexpr double kNever = std::numeric_limits<double>::infinity();

Reading reading_of(const Look& look, Quantity quantity, double t_quantile,
                   const HessianResult& result) {
  const Interval smallest = smallest_without_symmetry(result);
  const Interval& end = quantity == Quantity::kLargest ? result.largest : smallest;
  Reading reading{.value = end.value,
                  .sampling = kNever,
                  .rounding = result.rounding_floor,
                  .smallest = smallest,
                  .sign_hidden = look.doubts.sign};
  if (end.low && end.high) reading.sampling = (*end.high - *end.low) / 2 - reading.rounding;
  if (quantity == Quantity::kSmallest || quantity == Quantity::kLargest) return reading;
  const Measured& measured = quantity == Quantity::kLoss ? result.loss : result.gradient_norm;
  reading.value = measured.value;
  reading.sampling = t_quantile * measured.standard_error.value_or(0);
  reading.rounding = measured.rounding;
  return reading;
}

}  // namespace

Looks::Looks(const Stopping& rules, std::uint64_t most_samples, std::uint64_t first_look)
    : rules_(rules),
      planned_(most_samples == kAutoSamples && !rules.any()),
      most_(most_samples == kAutoSamples ? kDefaultSamples : most_samples),
      count_(rules.any() || planned_ ? std::min(most_, first_look) : most_) {}

void Looks::move_on(std::uint64_t count) {
  ++number_;
  first_ += count_;
  count_ = count;
}

bool Looks::slowed_by(const Interval& aimed, double rounding) const {
  const double aim = kPlannedError * std::abs(aimed.value);
  // Losing this share of the aim doubles the samples, which costs as much as float64 does.
  constexpr double kCostlyShare = 0.3;
  return planned_ && count_ < kFarForecast && rounding > kCostlyShare * aim && aimed.low &&
         aimed.high && *aimed.high - *aimed.low > 2 * aim;
}

bool Looks::fit_repeat(std::uint64_t taken, const Times& times) {
  if (!rules_.seconds) return true;
  constexpr double kSlowerInDouble = 2.5;
  const double share =
      (*rules_.seconds - times.elapsed - times.analysis) / (kSlowerInDouble * times.sampling);
  if (share < 0.25) return false;
  if (share < 1)
    count_ =
        std::max(kFewestSamples, static_cast<std::uint64_t>(share * static_cast<double>(taken)));
  return true;
}

bool Looks::plan_another(const Interval& aimed, double rounding) {
  // More samples do not close an interval that Lanczos has left open.
  if (!planned_ || !aimed.low || !aimed.high) return false;
  const double sampling = (*aimed.high - *aimed.low) / 2 - rounding;
  const double room = std::max(kPlannedError * std::abs(aimed.value) - rounding, rounding / 2);
  // A first look that barely suffices may be narrow by chance.
  if (sampling <= (number_ == 1 ? room / 2 : room)) return false;
  // Sixteen batches know the variance to a third, so aim beyond the forecast.
  const double wanted =
      static_cast<double>(count_) * std::max(2.0, 2 * std::pow(sampling / room, 2));
  const std::uint64_t most = std::bit_floor(most_ - first_ - count_);
  std::uint64_t next =
      wanted < static_cast<double>(most) ? std::bit_ceil(static_cast<std::uint64_t>(wanted)) : most;
  if (next >= kFarForecast && number_ == 1) next = kFarForecast / 16;
  if (next <= count_) return false;
  move_on(next);
  return true;
}

double Looks::quantile_at(int look) const {
  if (!on_accuracy()) return kStudent;  // the clock knows nothing of the samples
  // The shares add up to 1. Most runs end at the second or third look.
  const double share = look == 1 ? 0.1 : 0.3 / (look <= 3 ? 1 : (look - 3.0) * (look - 2.0));
  return student_quantile(kBatches - 1, 0.05 * share);
}

double Looks::target(double size) const {
  return std::max(rules_.absolute.value_or(0), rules_.relative.value_or(0) * size);
}

bool Looks::hopeless(const Reading& reading) const {
  constexpr double kOutOfReach = 0.9;  // of the target
  return on_accuracy() && (!rules_.sign || reading.sign_hidden) &&
         reading.rounding >= kOutOfReach * target(std::abs(reading.value) + reading.sampling);
}

double Looks::growth_needed(const Reading& reading) const {
  double shrink = kNever;
  if (const double room = target(std::abs(reading.value)) - reading.rounding; room > 0)
    shrink = reading.sampling / room;
  if (const Interval& smallest = reading.smallest;
      rules_.sign && !reading.sign_hidden && smallest.low && smallest.high) {
    shrink = std::min(
        shrink, 2 * (*smallest.high - *smallest.low) / std::abs(*smallest.high + *smallest.low));
  }
  return std::pow(shrink * quantile_at(number_ + 1) / t_quantile(), 2);
}

std::optional<Stopped> Looks::judge(const Reading& reading, std::uint64_t taken,
                                    const Times& times) {
  Stopped stopped;
  stopped.looks = number_;
  stopped.samples_drawn = first_ + taken;
  stopped.student = t_quantile();
  stopped.error = reading.sampling + reading.rounding;
  if (rules_.absolute || rules_.relative) stopped.target = target(std::abs(reading.value));
  const auto because = [&](StopReason reason) {
    stopped.reason = reason;
    return stopped;
  };
  if (stopped.error <= stopped.target) return because(StopReason::kError);
  if (rules_.sign && verdict_of(reading.smallest) != Verdict::kUnresolved)
    return because(StopReason::kSign);
  if (hopeless(reading)) return because(StopReason::kRounding);

  const auto count = static_cast<double>(taken);
  const double rate = count / std::max(times.sampling, 1e-9);
  const double growth = growth_needed(reading);
  if (std::isfinite(growth) && growth > 1) {
    stopped.samples_needed = growth * count;
    stopped.seconds_needed = growth * count / rate;
  }
  // More samples do not close an interval that Lanczos has left open.
  if (taken >= most_ || reading.sampling == kNever) return because(StopReason::kSamples);

  // Sixteen batches know the variance to a third, so aim beyond the forecast. One that is far off
  // gets a cheap look first.
  const double aimed = std::max(2.0, 1.8 * growth);
  double next = count * (aimed <= 256 ? aimed : std::min(aimed / 16, rules_.sign ? 16.0 : 64.0));
  if (rules_.seconds) {
    constexpr double kTimeToUse = 0.95;
    const double affordable =
        kTimeToUse * rate * (*rules_.seconds - times.elapsed - times.analysis);
    if (affordable <= count) return because(StopReason::kSeconds);
    if (next > affordable / 4) next = std::min(affordable, std::max(next, aimed * count));
  }
  move_on(std::min(most_, static_cast<std::uint64_t>(std::min(next, 2e18))));
  return std::nullopt;
}

void Looks::keep(Archive& archive) {
  archive("number", number_);
  archive("first", first_);
  archive("count", count_);
}

AfterLook after_look(const Look& look, const EstimateOptions& estimate, Looks& looks,
                     HessianResult& result) {
  const bool may_repeat =
      estimate.precision == Precision::kAuto && result.precision == Precision::kMixed;
  if (!look.finite) return may_repeat ? AfterLook::kRepeatInDouble : AfterLook::kOverflow;
  const Reading reading = reading_of(look, estimate.stop.quantity, looks.t_quantile(), result);
  const Interval& aimed = reading.smallest;
  if (may_repeat &&
      (look.doubts.any() || looks.hopeless(reading) ||
       looks.slowed_by(aimed, result.rounding_floor)) &&
      looks.fit_repeat(result.samples, look.times))
    return AfterLook::kRepeatInDouble;
  // Lanczos's residual is on one side of the interval, and more samples do not shrink it either.
  const double residual = result.hessian.eigenvalues.front().residual.value_or(0);
  if (looks.plan_another(aimed, result.rounding_floor + residual / 2)) return AfterLook::kNextLook;
  if (!estimate.stop.any() || result.stopped) return AfterLook::kDone;
  result.stopped = looks.judge(reading, result.samples, look.times);
  return result.stopped ? AfterLook::kDone : AfterLook::kNextLook;
}

}  // namespace warmstart
