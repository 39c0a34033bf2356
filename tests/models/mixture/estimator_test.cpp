// What a run chooses when it is given no keys.
#include <gmock/gmock.h>

#include "host/models/mixture/open_loss.hpp"
#include "host/models/score/importance.hpp"
#include "host/models/score/times.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/coverage.hpp"
#include "tests/support/experiments.hpp"
#include "tests/support/problems.hpp"
#include "tests/support/program.hpp"

namespace warmstart::test {
namespace {

Problem as_trained(Problem problem) {
  problem.loss = {.t_low = 0.001, .t_high = 5, .weighting = Weighting::kNoise};
  return problem;
}

double half_width_share(const Interval& interval) {
  return width(interval) / 2 / std::abs(interval.value);
}

TEST(Strata, CellsShareOutEveryLawOfTime) {
  for (const Loss& loss :
       {Loss{.t_low = 1e-6, .t_high = 30},
        Loss{.t_low = 0.3, .t_high = 0.6, .times = Times::kLogUniform},
        Loss{.t_low = 1e-9, .t_high = 50, .times = Times::kLogNormal},
        Loss{.t_low = 0.5, .t_high = 9, .times = Times::kLogNormal},
        Loss{.times = Times::kListed, .listed = Vector{{2, 0.001, 0.5, 0.5, 0.51}}},
        Loss{.times = Times::kListed, .listed = Vector::LinSpaced(1000, 0.005, 5)}}) {
    kernels::Job job;
    set_times(job, loss);
    const Strata strata(job);
    ASSERT_TRUE(strata.can_draw());
    const auto cells = strata.cells(Vector::Unit(strata.size(), 0), Vector::Ones(strata.size()));
    double mean_ratio = 0;
    for (const kernels::TimeCell& cell : cells) {
      mean_ratio += cell.ratio / static_cast<double>(cells.size());
      EXPECT_GT(cell.ratio, 0);
      EXPECT_LT(cell.ratio, 50);  // no time is starved
      if (loss.times == Times::kListed) continue;
      EXPECT_THAT(time_at(job, cell.first + cell.mass / 2),
                  testing::AllOf(testing::Gt(cell.t_low), testing::Lt(cell.t_high)));
    }
    EXPECT_NEAR(mean_ratio, 1, 1e-12);
    EXPECT_TRUE(std::ranges::is_sorted(cells, {}, &kernels::TimeCell::t_low));
  }
}

TEST_P(EveryDevice, WithNoKeysARunMeetsItsAimAndQuadrature) {
  Problem rare = mixture(3, 1, 3);
  rare.data.means = rare.model.means = Matrix{{2}, {-2}, {60}};
  rare.data.weights = rare.model.weights = Vector{{1, 1, 2e-4}};
  for (const Problem& problem : {as_trained(mixture(2, 1, 2)), as_trained(mixture(7, 2, 2)),
                                 as_trained(with_free_means(mixture(3, 1, 2))), rare}) {
    const HessianResult result = hessian_on(backend(), problem, {.closed_form = false});
    const Interval& smallest = result.hessian.smallest;
    EXPECT_EQ(result.sampler, Sampler::kSobol);
    EXPECT_TRUE(result.importance);
    EXPECT_LE(half_width_share(smallest), 0.005);
    EXPECT_NEAR(smallest.value, exact(problem).hessian.smallest.value, width(smallest));
    EXPECT_LT(result.samples, kDefaultSamples / 2);
    EXPECT_THAT(result.warnings, testing::IsEmpty());
    EXPECT_FALSE(result.stopped);
  }
}

TEST(Estimator, ThePlanAimsBesideTheSymmetriesAndHasALimit) {
  const HessianResult symmetric = on_cpu(one_gaussian(1), {});
  EXPECT_LE(half_width_share(symmetric.modulo_symmetry.value().smallest.value()), 0.005);
  EXPECT_LT(symmetric.samples, 100'000);

  const HessianResult hard = on_cpu(as_trained(mixture(2, 1, 2)), plain({}));
  EXPECT_GT(half_width_share(hard.hessian.smallest), 0.005);
  EXPECT_THAT(hard.samples,
              testing::AllOf(testing::Gt(kDefaultSamples / 2), testing::Le(kDefaultSamples)));
}

TEST(Estimator, TheMatrixFreeMethodPlansItsCountToo) {
  const Problem problem = as_trained(mixture(6, 1, 2));
  const HessianResult result = on_cpu(problem, {.method = Method::kMatrixFree});
  EXPECT_TRUE(result.control && result.importance);
  EXPECT_LE(half_width_share(result.hessian.smallest), 0.005);
  EXPECT_NEAR(result.hessian.smallest.value, exact(problem).hessian.smallest.value,
              width(result.hessian.smallest));
}

TEST(Estimator, ItTakesTheControlOnlyWhereThatPays) {
  const EstimateOptions options{.samples = 1 << 16};
  EXPECT_TRUE(on_cpu(at_time(mixture(4, 2, 3), 0.05), options).control);
  EXPECT_FALSE(on_cpu(at_time(mixture(4, 2, 3), 3), options).control);
  EXPECT_FALSE(
      on_cpu(at_time(mixture(4, 2, 3), 0.05), {.samples = 1 << 16, .control = false}).control);
}

TEST(Estimator, OnARangeItCutsTheVarianceOfEveryKindOfModel) {
  constexpr int kSeeds = 12;
  const Settings range{"loss.t=[0.001, 5]", "data.dim=6"};
  for (const Problem& problem : {as_trained(mixture(6, 2, 3)), example_problem("union", range)}) {
    const auto scatter = [&](const EstimateOptions& options) {
      Matrix values(3, kSeeds);
      for (Index i = 0; const HessianResult& result : over_seeds(problem, options, kSeeds))
        values.col(i++) << result.hessian.smallest.value, result.largest.value, result.loss.value;
      return standard_errors(values);
    };
    const EstimateOptions options{.samples = 1 << 14, .closed_form = false};
    const Vector shares = scatter(options).cwiseQuotient(scatter(plain(options)));
    EXPECT_TRUE((shares.array() < 0.2).all()) << shares.transpose();
  }
}

TEST(Estimator, AnObjectiveStaysOneFunction) {
  const Problem problem = as_trained(mixture(4, 1, 2));
  const auto cpu = kernels::make_cpu_backend(2);
  const auto open = open_mixture(
      *cpu, problem, {.method = Method::kDirect, .precision = Precision::kDouble, .samples = 4096},
      2);
  OpenLoss& loss = *open;
  const Draws draws{.count = 4096};
  const Vector step = 1e-5 * Vector::LinSpaced(4, 1, 2);
  const auto [value, gradient] = loss.loss_and_gradient(loss.start(), draws);
  EXPECT_NEAR(value, exact(problem).loss.value, 3e-3 * value);
  const auto ahead = loss.loss_and_gradient(loss.start() + step, draws);
  const auto behind = loss.loss_and_gradient(loss.start() - step, draws);
  EXPECT_NEAR((ahead.first - behind.first) / 2, gradient.dot(step),
              1e-6 * gradient.norm() * step.norm());
  const Vector product = loss.product(loss.start(), step, draws);
  EXPECT_TRUE(near((ahead.second - behind.second) / 2, product, 1e-6 * product.norm()));
}

TEST_F(Program, AResultSaysWhatWasChosen) {
  const std::string job = "hessian --set loss.t=[0.02,2]";
  const auto chosen = json_of(job + " --out a");
  EXPECT_EQ(chosen["sampler"], "sobol");
  EXPECT_TRUE(chosen.contains("controlled") && chosen.contains("importance"));
  EXPECT_EQ(json_of("hessian a/config.toml")["smallest"], chosen["smallest"]);

  const auto named =
      json_of(job + " --samples 1e3 --set estimate.sampler=philox --set estimate.control=false");
  EXPECT_EQ(named["sampler"], "philox");
  EXPECT_FALSE(named.contains("controlled") || named.contains("importance"));
  expect_refusals(job,
                  {{"--set estimate.control=yes", "estimate.control", "\"auto\", true or false"},
                   {"--samples 0", "estimate.samples", "\"auto\""}});
}

}  // namespace
}  // namespace warmstart::test
