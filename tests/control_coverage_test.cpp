// What the control variate does over many seeds: to the intervals' coverage and to the variance.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include "bench/workloads.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/coverage.hpp"
#include "tests/support/problems.hpp"
#include "warmstart/train.hpp"

namespace warmstart::test {
namespace {

Problem opposite_modes(double mean, double t_low, double t_high) {
  Problem problem = mixture(4, 1, 2);
  problem.data.means = problem.model.means = Matrix{{mean}, {-mean}};
  problem.loss = {.t_low = t_low, .t_high = t_high};
  return problem;
}

/// Soft and sharp posteriors, narrow and wide ranges, wrong means, a rare mode and finite data.
std::vector<std::pair<std::string, Problem>> hard_for_a_control() {
  std::vector<std::pair<std::string, Problem>> problems;
  for (const double mean : {0.7, 1.5, 3.5, 6.0}) {
    for (const auto& [low, high] :
         {std::pair{0.02, 0.02}, {0.3, 0.3}, {1.5, 1.5}, {0.02, 2.0}, {0.001, 5.0}})
      problems.emplace_back(fmt::format("means of {}, t from {} to {}", mean, low, high),
                            opposite_modes(mean, low, high));
  }
  for (const double high : {0.05, 2.0}) {
    const auto add = [&](const std::string& name) -> Problem& {
      return problems
          .emplace_back(fmt::format("{}, t up to {}", name, high), opposite_modes(1.5, 0.05, high))
          .second;
    };
    add("wrong means").model.means = Matrix{{2.5}, {-0.5}};
    add("a rare mode").data.weights = Vector{{0.99, 0.01}};
    add("free means").model.free = Free::kAll;
    add("the noise weighting").loss.weighting = Weighting::kNoise;
    Problem& finite = add("five points");
    finite.data.latents = Matrix{{2.1}, {-0.4}, {1.2}, {-2.6}, {-1.3}};
    finite.loss.kind = LossKind::kDenoising;
  }
  return problems;
}

/// The worst case is the shortest run that does not warn.
TEST(ControlCoverage, SlowARunThatDoesNotWarnCoversQuadrature) {
  constexpr int kSeeds = 200;
  int runs = 0;
  int covered = 0;
  for (const auto& [name, problem] : hard_for_a_control()) {
    const double truth = exact(problem).hessian.smallest.value;
    for (const Sampler sampler : {Sampler::kPhilox, Sampler::kSobol}) {
      EstimateOptions options{
          .samples = 2048, .closed_form = false, .sampler = sampler, .control = true};
      while (options.samples < 100'000 && on_cpu(problem, options).rests_on_rare_samples)
        options.samples += options.samples / 4;
      if (options.samples >= 100'000) continue;
      const auto count = std::ranges::count_if(
          over_seeds(problem, options, kSeeds),
          [&](const HessianResult& result) { return covers(result.hessian.smallest, truth); });
      EXPECT_GE(count, least_covered(kSeeds)) << name;
      runs += kSeeds;
      covered += static_cast<int>(count);
    }
  }
  RecordProperty("covered", fmt::format("{} of {}", covered, runs));
  EXPECT_GE(runs, 40 * kSeeds);
  EXPECT_GE(covered, 0.93 * runs);
}

/// The near pair's switches are common, and must not hide how rare those to the far mode are.
TEST(ControlCoverage, SlowAFarModeBesideANearPairCoversOrWarns) {
  constexpr int kSeeds = 200;
  int missed = 0;
  for (const double far : {7.0, 9.0, 10.5, 12.4}) {
    for (const Free free : {Free::kBasis, Free::kAll}) {
      Problem problem = at_time(mixture(3, 1, 3), 0.1);
      problem.data.means = problem.model.means = Matrix{{far}, {1.0}, {-2.2}};
      problem.model.free = free;
      const HessianResult truth = exact(problem);
      for (const auto& [sampler, control] :
           {std::pair{Sampler::kPhilox, true}, {Sampler::kSobol, true}, {Sampler::kSobol, false}}) {
        const EstimateOptions options{
            .samples = 16'384, .closed_form = false, .sampler = sampler, .control = control};
        std::array<int, 2> sound{};
        for (const HessianResult& result : over_seeds(problem, options, kSeeds)) {
          const bool low = covers(result.hessian.smallest, truth.hessian.smallest.value);
          const bool high = covers(result.largest, truth.largest.value);
          sound[0] += low || result.rests_on_rare_samples ? 1 : 0;
          sound[1] += high || result.rests_on_rare_samples ? 1 : 0;
          missed += low && high ? 0 : 1;
        }
        EXPECT_GE(std::ranges::min(sound), least_covered(kSeeds)) << "a mode at " << far;
      }
    }
  }
  EXPECT_GT(missed, 3 * kSeeds) << "these problems no longer need the warning";
}

TEST(ControlCoverage, TrainingsLastLossAllowsForSwitchesThatItDidNotMeet) {
  constexpr int kSeeds = 40;
  Problem problem = opposite_modes(4, 0.05, 0.05);
  problem.model.means = Matrix{{4.3}, {-3.5}};
  Descent descent;
  descent.steps = 20;
  descent.tolerance = 0;
  int covered = 0;
  for (std::uint64_t seed = 0; seed < kSeeds; ++seed) {
    const TrainResult result =
        train(problem, descent, {.samples = 2048, .seed = seed, .control = true},
              {.backend = BackendChoice::kCpu});
    const double truth = exact({problem.data, result.model, problem.loss}).loss.value;
    const double error = result.loss.standard_error.value();
    covered += std::abs(result.loss.value - truth) <= 2.13 * error ? 1 : 0;
    EXPECT_LT(error, truth / 10);
  }
  EXPECT_GE(covered, least_covered(kSeeds));
}

/// Quadrature cannot reach these, so the truth is a far longer run on other samples.
TEST(ControlCoverage, SlowTheBenchmarksWorkloadsCoverWithoutAWarning) {
  constexpr int kSeeds = 60;
  for (const bench::Workload& workload :
       {bench::kWorkloads[0], bench::kWorkloads[1], bench::kWorkloads[2]}) {
    Problem problem = workload.problem();
    problem.loss = {.t_low = 0.02, .t_high = 2};
    EstimateOptions options{
        .samples = 1 << 23, .seed = kSeeds, .closed_form = false, .control = true};
    const double truth = on_cpu(problem, options).hessian.smallest.value;
    options.samples = 1 << 17;
    const auto count = std::ranges::count_if(
        over_seeds(problem, options, kSeeds), [&](const HessianResult& result) {
          return result.warnings.empty() && covers(result.hessian.smallest, truth);
        });
    EXPECT_GE(count, least_covered(kSeeds)) << workload.name;
  }
}

/// The variances over seeds of the loss, the gradient and both extreme eigenvalues.
Eigen::Array4d variances(const std::vector<HessianResult>& results) {
  Matrix values(std::ssize(results), 3 + results[0].gradient.size());
  for (Index i = 0; const HessianResult& result : results)
    values.row(i++) << result.loss.value, result.hessian.smallest.value, result.largest.value,
        result.gradient.transpose();
  const Vector each = (values.rowwise() - values.colwise().mean()).colwise().squaredNorm();
  return {each(0), each(1), each(2), each.tail(each.size() - 3).sum()};
}

/// From t = 1 on, the whole control would raise the variance.
TEST(ControlCoverage, SlowItNeverAddsATenthToAVariance) {
  constexpr int kSeeds = 200;
  for (const double t : {0.7, 1.0, 1.5, 3.0}) {
    for (Problem problem :
         {opposite_modes(1.5, t, t), opposite_modes(4, t, t), at_time(mixture(6, 2, 4), t)}) {
      for (const Sampler sampler : {Sampler::kPhilox, Sampler::kSobol}) {
        if (t == 1) problem.model.means *= 0.6;
        EstimateOptions options{.samples = 8192, .closed_form = false, .sampler = sampler};
        const Eigen::Array4d plain = variances(over_seeds(problem, options, kSeeds));
        options.control = true;
        const Eigen::Array4d ratios = variances(over_seeds(problem, options, kSeeds)) / plain;
        EXPECT_TRUE((ratios <= 1.1).all())
            << "t = " << t << ", K = " << problem.data.means.rows() << ", sampler "
            << static_cast<int>(sampler) << ": " << ratios.transpose();
      }
    }
  }
}

}  // namespace
}  // namespace warmstart::test
