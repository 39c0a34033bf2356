#include "host/models/network/stage_noise.hpp"

#include "host/estimate/batches.hpp"
#include "host/estimate/bracket.hpp"
#include "host/models/network/survey.hpp"
#include "host/numerics/statistics.hpp"

namespace warmstart {

double deviation_of(const Vector& quotients) {
  return standard_errors(quotients.transpose())(0) *
         std::sqrt(static_cast<double>(quotients.size()));
}

/// A fresh batch costs one product and a solved one about ten, so there are more of the former.
std::uint64_t StageNoise::fresh_count(std::uint64_t count) const {
  constexpr std::uint64_t kFreshForEach = 4;
  constexpr std::uint64_t kFewestPasses = 8;
  return std::max({kFreshForEach * count, kFewestPasses, kFreshForEach * kBatches / unit});
}

/// Under 5%, since a stage is the likelier to end the run when its interval is narrow by chance.
double StageNoise::student() const {
  constexpr double kStageMiss = 0.04;
  return student_quantile(fresh.size() - 1, kStageMiss);
}

/// The margin of a mean over so many units of that rarity, for each deviation of one.
double StageNoise::errors_of(std::uint64_t units, double skewed) const {
  return student() * widening_for_rarity(skewed, units * unit) /
         std::sqrt(static_cast<double>(units));
}

double StageNoise::outer_margin(std::uint64_t count) const {
  double most = errors_of(count, rarity) * deviation_of(fresh);
  for (const std::vector<Rival>* rivals : {&neighbours, &outliers}) {
    for (const Rival& rival : *rivals) {
      const double margin = errors_of(count, std::max(rarity, rival.rarity)) * rival.deviation;
      most = std::max(most, margin - std::max(rival.value - solved, 0.0));
    }
  }
  return most;
}

double StageNoise::margins(std::uint64_t count) const {
  return outer_margin(count) + errors_of(fresh_count(count), rarity) * deviation_of(fresh);
}

/// Sampling pushes the solved value outwards and the fresh one inwards, by about as much.
Interval StageNoise::interval(std::uint64_t count, std::optional<double> limit) const {
  const double beyond = solved - limit.value_or(solved) + outer_margin(count);
  Interval found = bracket(Vector::Constant(1, solved), Vector::Constant(1, beyond), 0, 0,
                           {{{}, [&](const Vector& /*weights*/) { return fresh; }}},
                           student() * widening_for_rarity(rarity, fresh.size() * unit));
  found.value = (solved + fresh.mean()) / 2;
  if (!limit) found.low.reset();
  return found;
}

double StageNoise::forecast(std::uint64_t count, double width) const {
  constexpr double kLuck = 1.2;  // for the noise between the two values
  constexpr std::uint64_t kFarthest = 1ULL << 50;
  const double bias = std::max(fresh.mean() - solved, 0.0) * static_cast<double>(count);
  std::uint64_t units = count;
  while (units < kFarthest && bias / static_cast<double>(units) + kLuck * margins(units) > width)
    units += units / 16 + 1;
  return static_cast<double>(units);
}

}  // namespace warmstart
