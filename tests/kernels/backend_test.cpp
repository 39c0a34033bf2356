// The random stream, and what Backend::add_samples promises.
#include <gmock/gmock.h>

#include <bit>

#include "host/estimate/batches.hpp"
#include "kernels/random.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/given.hpp"
#include "tests/support/problems.hpp"
#include "tests/support/reference.hpp"

namespace warmstart::test {
namespace {

TEST(Stream, ReferencePassesPhiloxKnownAnswers) {
  using testing::ElementsAre;
  EXPECT_THAT(reference::philox({0, 0, 0, 0}, 0),
              ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(reference::philox({~0U, ~0U, ~0U, ~0U}, ~0ULL),
              ElementsAre(0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd));
  EXPECT_THAT(
      reference::philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0x299f31d0a4093822),
      ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

TEST(Stream, FirstNormalsAreCurands) {
  // The last two of curand_normal4 after curand_init(0, 0, 0); words 0 and 1 have other uses.
  std::array<double, 2> normals{};
  kernels::draw_on_host(0, kernels::Purpose::kSamples, 0, normals);
  EXPECT_NEAR(normals[0], -0.48206875, 1e-6);
  EXPECT_NEAR(normals[1], -0.61760885, 1e-6);
}

TEST_P(EveryBackend, SamplesAcrossTwoToThe32MatchTheReference) {
  constexpr std::uint64_t kSeed = 0xFEDCBA9876543210;
  const kernels::Range range{(5ULL << 32) - 21, 45};
  const Problem problem = mixture(2, 1, 2);
  const auto wanted = reference::by_dual_numbers(
      problem, reference::draw(problem, kSeed, range.first, range.count));
  for (const bool wide : {false, true}) {
    SampledProblem sampled(problem, {});
    sampled.job.seed = kSeed;
    sampled.job.double_precision = wide;
    const Vector moments = sum_range(backend(), sampled, range) / range.count;
    EXPECT_TRUE(near(assemble_hessian(sampled, moments)[0], wanted.hessian,
                     (wide ? 1e-13 : 2e-5) * norm(wanted.hessian)));
  }
}

TEST_P(EveryBackend, CountsEverySampleOnce) {
  // With a basis of 0 the residual is the target, here 1 for every sample.
  Problem problem = one_gaussian(0, 1, 1);
  problem.data = {};
  problem.data.points = Matrix{{std::sqrt(0.5)}};
  problem.loss.kind = LossKind::kDenoising;
  SampledProblem sampled(problem, {});
  for (const bool wide : {false, true}) {
    sampled.job.double_precision = wide;
    for (const std::uint64_t count : {0, 1, 13, 255, 257, 2049, 70'001}) {
      EXPECT_NEAR(sum_range(backend(), sampled, {3, count})(kernels::SumLayout::loss),
                  static_cast<double>(count), 0.1);
    }
  }
}

TEST_P(EveryBackend, UnequalSharesAddUpToTheWhole) {
  SampledProblem sampled(with_free_means(mixture(5, 2, 3)), {});
  sampled.job.double_precision = true;
  const Vector whole = sum_range(backend(), sampled, {0, 5000});
  const Vector shares = sum_range(backend(), sampled, {0, 13}) +
                        sum_range(backend(), sampled, {13, 3001}) +
                        sum_range(backend(), sampled, {3014, 1986});
  EXPECT_TRUE(near(shares, whole, 1e-13 * whole.norm()));
}

TEST_P(EveryBackend, ANaNReachesTheTensorCoresSums) {
  SampledProblem sampled(mixture(3, 2, 2), {});
  const int width = sampled.job.shape.draw_width();
  sampled.job.draws.assign(std::size_t{64} * width, 0.5);
  sampled.job.draws[std::size_t{37} * width] = std::bit_cast<double>(~0ULL >> 1);  // its weight
  const kernels::SumLayout layout(sampled.job.shape);
  const Vector sums = sum_range(backend(), sampled, {0, 64});
  EXPECT_TRUE(sums.tail(layout.size - layout.xx_s).array().isNaN().all());
}

TEST(Batches, CoverEverySampleOnce) {
  for (const std::uint64_t samples :
       {13ULL, 16ULL, (1ULL << 32) + 7, 1'000'000'000'000'000'000ULL}) {
    std::uint64_t next = 0;
    for (int b = 0; b < kBatches; ++b) {
      const kernels::Range range = even_share({0, samples}, kBatches, b);
      EXPECT_EQ(range.first, next);
      EXPECT_LE(range.count - samples / kBatches, 1);
      next += range.count;
    }
    EXPECT_EQ(next, samples);
  }
}

TEST_P(EveryBackend, EverySettingOfASmallShapeAgreesWithFloat64OnTheCpu) {
  std::vector<Problem> problems(5, mixture(4, 2, 3));
  problems[0].data.law = Law::kSubspace;
  problems[1].loss = {LossKind::kDenoising, 0.1, 2};
  problems[2].data.weights = Vector{{0.2, 0, 0.8}};
  problems[3].data.latents = mixture(4, 2, 11).data.means;
  problems[4] = mixture(9, 2, 3);  // reduces to four dimensions and a spare block
  for (const Problem& problem : problems) {
    const Matrix wanted = dense(
        on_cpu(problem, plain({.precision = Precision::kDouble, .samples = 20'000, .seed = 1})));
    EXPECT_TRUE(
        near(dense(estimate(problem, 20'000, Precision::kMixed)), wanted, 2e-5 * norm(wanted)));
  }
}

TEST(Threads, DoNotChangeTheBits) {
  for (const Problem& problem : {with_free_means(mixture(7, 3, 4)), mixture(40, 12, 3)}) {
    const auto run = [&](int threads) {
      return hessian(problem, {.precision = Precision::kMixed, .samples = 70'001},
                     {.backend = BackendChoice::kCpu, .threads = threads});
    };
    const HessianResult one = run(1);
    for (const int threads : {2, 5}) {
      const HessianResult many = run(threads);
      EXPECT_TRUE(near(many.hessian.core, one.hessian.core, 0));
      EXPECT_TRUE(near(many.gradient_error, one.gradient_error, 0));
      EXPECT_EQ(many.hessian.smallest.low, one.hessian.smallest.low);
      EXPECT_EQ(many.hessian.smallest.high, one.hessian.smallest.high);
    }
  }
}

void expect_progress_can_abandon(kernels::Backend& backend, std::uint64_t samples) {
  RunOptions run;
  run.progress = [](const std::string& /*stage*/, double share) {
    if (share > 0) throw std::range_error("enough");
  };
  EXPECT_THROW(hessian_on(backend, mixture(2, 1, 2),
                          {.precision = Precision::kMixed, .samples = samples}, run),
               std::range_error);
}

TEST_P(EveryBackend, ProgressReachesTheEndAndCanAbandonARun) {
  double done = 0;
  RunOptions run;
  run.progress = [&](const std::string& stage, double share) {
    if (stage != "sampling") return;
    EXPECT_GE(share, done);
    done = share;
  };
  hessian_on(backend(), mixture(2, 1, 2), {.precision = Precision::kMixed, .samples = 5000}, run);
  EXPECT_EQ(done, 1);
  expect_progress_can_abandon(backend(), 5000);
}

TEST_P(EveryDevice, ProgressCanAbandonAnEndlessRun) {
  expect_progress_can_abandon(backend(), 1'000'000'000'000'000);
}

}  // namespace
}  // namespace warmstart::test
