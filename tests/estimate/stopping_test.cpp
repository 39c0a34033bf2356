// Stopping rules: they end, they meet their targets, and the intervals keep their coverage.
#include "host/estimate/stopping.hpp"

#include "tests/support/backends.hpp"
#include "tests/support/problems.hpp"

namespace warmstart::test {
namespace {

/// By the plain estimator, since the control leaves one Gaussian no error to wait for.
HessianResult until(const Problem& problem, const Stopping& rules, std::uint64_t seed = 0,
                    std::uint64_t most = 1'000'000'000'000,
                    Precision precision = Precision::kAuto) {
  return on_cpu(problem, plain({Method::kAuto, precision, most, seed, false, false, rules}));
}

TEST(Stopping, IntervalsKeepTheirCoverageUnderRepeatedLooks) {
  // The eigenvalue is 3, fifteen times, and the target takes several looks.
  int covered = 0;
  for (int seed = 0; seed < 300; ++seed) {
    const HessianResult result = until(one_gaussian(1, 16, 1), {.relative = 0.01}, seed);
    ASSERT_EQ(result.stopped.value().reason, StopReason::kError);
    EXPECT_GT(result.stopped->looks, 1);
    EXPECT_LE(width(result.hessian.smallest) / 2, 0.01 * result.hessian.smallest.value);
    covered += covers(result.hessian.smallest, 3) ? 1 : 0;
  }
  EXPECT_GE(covered, 285);
}

TEST(Stopping, WaitingForASignRarelyFindsOneThatIsNotThere) {
  // Normal batch means around zero. Looking this often at 2.13 standard errors errs in most runs.
  std::mt19937_64 random(0);
  int wrong = 0;
  constexpr int kRuns = 2000;
  for (int run = 0; run < kRuns; ++run) {
    Looks looks({.sign = true}, 1'000'000'000'000'000'000);
    std::optional<Stopped> stopped;
    while (!stopped) {
      const Vector means = gaussian(16, 1, random) / std::sqrt(looks.range().count);
      const double half =
          looks.t_quantile() * std::sqrt((means.array() - means.mean()).square().sum() / 15 / 16);
      stopped = looks.judge(
          {means.mean(), half, 0, {means.mean(), means.mean() - half, means.mean() + half}},
          looks.range().count, {0, 1, 0});
    }
    wrong += stopped->reason == StopReason::kSign ? 1 : 0;
  }
  EXPECT_LT(wrong, 0.05 * kRuns + 3 * std::sqrt(0.05 * kRuns));
}

TEST(Stopping, ASignThatOneLookLeavesOpenIsResolved) {
  // For D = d = 1 the Hessian is 12 v^2 - 4.
  const HessianResult result = until(one_gaussian(std::sqrt(1.0 / 3) + 0.01, 1, 1), {.sign = true});
  EXPECT_EQ(result.stopped.value().reason, StopReason::kSign);
  EXPECT_EQ(result.hessian.verdict, Verdict::kConvex);
}

TEST(Stopping, TheForecastMatchesTheSamplesThatTheTargetTakes) {
  // The loss is 9/16 with the standard deviation sqrt(2) times that.
  const HessianResult result =
      until(one_gaussian(0.5, 1, 1), {.absolute = 1e-4, .quantity = Quantity::kLoss}, 0, 100'000,
            Precision::kDouble);
  const Stopped& stopped = result.stopped.value();
  EXPECT_EQ(stopped.reason, StopReason::kSamples);
  EXPECT_EQ(result.samples, 100'000);
  EXPECT_NEAR(
      std::log(stopped.samples_needed.value() / (2 * std::pow(stopped.student * 0.5625 / 1e-4, 2))),
      0, 1.2);
  EXPECT_TRUE(warns(result, "would take about"));
}

TEST(Stopping, ARuleMayNameTheLargestEigenvalue) {
  const HessianResult result =
      until(one_gaussian(1, 4, 1), {.absolute = 0.03, .quantity = Quantity::kLargest});
  EXPECT_GT(result.stopped.value().looks, 1);
  EXPECT_NEAR(result.stopped->error, width(result.largest) / 2, 1e-12);
  EXPECT_LE(result.stopped->error, 0.03);
  EXPECT_NEAR(result.largest.value, 8, 0.06);
}

TEST(Stopping, TargetsBelowRoundingEndWithThatExplanation) {
  for (const auto& [scale, rules] :
       {std::pair<double, Stopping>{1, {.relative = 0.01, .quantity = Quantity::kLoss}},
        {0.5, {.absolute = 1e-18}}}) {
    const HessianResult result = until(one_gaussian(scale), rules);
    EXPECT_EQ(result.stopped.value().reason, StopReason::kRounding);
    EXPECT_EQ(result.precision, Precision::kDouble);
    EXPECT_TRUE(warns(result, "more than rounding allows"));
  }
  EXPECT_EQ(until(one_gaussian(1), {.sign = true}).stopped.value().reason, StopReason::kSign)
      << "its zeros are the symmetries'";
  EXPECT_TRUE(warns(until(one_gaussian(0.5), {.relative = 1e-7}, 0, 1e12, Precision::kMixed),
                    "\"double\""));
}

TEST(Stopping, ATimeBudgetEndsARunThatWouldTakeYears) {
  const HessianResult result = until(one_gaussian(0.5, 1, 1), {.seconds = 0.3}, 0, 1e18);
  EXPECT_EQ(result.stopped.value().reason, StopReason::kSeconds);
  EXPECT_NEAR(result.loss.value, 0.5625,
              6 * 0.5625 * std::sqrt(2.0 / result.samples) + result.loss.rounding);
}

}  // namespace
}  // namespace warmstart::test
