// The Sobol sampler: its points, and the honesty and size of its errors.
#include <bit>

#include "host/estimate/batches.hpp"
#include "host/models/mixture/reduction.hpp"
#include "host/models/mixture/sums.hpp"
#include "kernels/math/plan.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/coverage.hpp"
#include "tests/support/given.hpp"
#include "tests/support/problems.hpp"
#include "tests/support/program.hpp"

namespace warmstart::test {
namespace {

EstimateOptions with_sobol(std::uint64_t samples, std::uint64_t seed = 0,
                           Precision precision = Precision::kDouble,
                           Method method = Method::kAuto) {
  EstimateOptions options{.method = method,
                          .precision = precision,
                          .samples = samples,
                          .seed = seed,
                          .closed_form = false};
  options.sampler = Sampler::kSobol;
  options.control = options.importance = false;
  return options;
}

TEST(Sobol, TheDirectionsAreJoeAndKuos) {
  // The numbers m_1 to m_5 of the first five coordinates, as in SciPy.
  const std::vector<std::vector<std::uint32_t>> wanted{
      {1, 1, 1, 1, 1}, {1, 3, 5, 15, 17}, {1, 3, 3, 9, 29}, {1, 3, 1, 5, 31}, {1, 1, 1, 11, 31}};
  const std::vector<std::uint32_t> tables = kernels::sobol_tables({2, 1, 1}, 0);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    for (int k = 0; k < 5; ++k) {
      std::uint32_t reversed = 0;
      for (int bit = 0; bit <= k; ++bit) reversed |= (wanted[i][k] >> bit & 1) << (k - bit);
      EXPECT_EQ(tables[i * kernels::SobolLayout::size + (1U << k)], reversed) << i << " " << k;
    }
  }
  EXPECT_EQ(tables[kernels::SobolLayout::byte(3) + 128], 1U << 31);
}

TEST(Sobol, EachBatchPutsOneNormalInEachEqualShareOfTheLine) {
  // With V = 1, A = 0 and a mean of 0, g is c sigma times the ambient normal.
  Problem problem = one_gaussian(1, 1, 1);
  problem.model.basis.setOnes();
  problem.data.basis.setZero();
  SampledProblem sampled(problem, Matrix());
  sampled.job.double_precision = true;
  sampled.job.sobol = kernels::sobol_tables(sampled.job.shape, 5);
  constexpr int kCount = 4096;
  std::vector<kernels::Range> ranges(kCount);
  for (std::uint64_t i = 0; i < kCount; ++i) ranges[i] = {(3ULL << 32) + (1ULL << 31) + i, 1};
  const kernels::SumLayout layout(sampled.job.shape);
  Matrix sums = Matrix::Zero(layout.size, kCount);
  kernels::make_cpu_backend(1)->add_samples(
      sampled.job, ranges, {sums.data(), static_cast<std::size_t>(sums.size())}, {});
  std::vector<int> counts(kCount / 2);  // the sign is lost
  for (const double square : sums.row(layout.gg)) {
    const double place = std::erf(std::sqrt(square)) * kCount / 2;
    ++counts.at(static_cast<std::size_t>(place));
    // Each lies in the middle of a share of 2^-32.
    EXPECT_NEAR(std::fmod(place * 0x1p32 / kCount, 1), 0.5, 1e-4);
  }
  EXPECT_EQ(std::ranges::count(counts, 2), kCount / 2);
}

TEST_P(EveryBackend, SobolPointsAreThoseOfTheCpu) {
  Problem timed = mixture(4, 2, 3);
  timed.loss = {LossKind::kDenoising, 0.3, 1};
  timed.data.weights = Vector{{1, 2, 4}};
  const auto options = [](Precision precision) {
    return with_sobol(16 * 777 + 5, 0, precision, Method::kDirect);
  };
  const Matrix wanted = on_cpu(timed, options(Precision::kDouble)).hessian.core;

  // One batch will do for a problem with more normals than Sobol coordinates.
  SampledProblem wide(mixture(140, 1, 2), {});
  choose_samples(wide.job, Sampler::kSobol, 0);
  wide.job.sobol_shift = ~0U;
  const auto wide_hessian = [&](kernels::Backend& on, Precision precision) {
    wide.job.double_precision = precision == Precision::kDouble;
    return assemble_hessian(wide, sum_range(on, wide, {11ULL << 32, 200}))[0];
  };
  const Matrix wide_wanted = wide_hessian(*kernels::make_cpu_backend(2), Precision::kDouble);

  for (const auto& [precision, limit] :
       {std::pair{Precision::kDouble, 1e-13}, {Precision::kMixed, 5e-4}}) {
    const Matrix found = hessian_on(backend(), timed, options(precision)).hessian.core;
    EXPECT_LT((found - wanted).norm(), limit * wanted.norm());
    EXPECT_LT((wide_hessian(backend(), precision) - wide_wanted).norm(),
              limit * wide_wanted.norm());
  }
}

TEST(Sobol, TheBracketKeepsItsCoverageAndIsNarrower) {
  Problem timed = with_free_means(mixture(3, 1, 2));
  timed.loss.t_high = 1.5;
  // The second has an eigenvalue repeated 15 times; the last has more normals than Sobol
  // coordinates.
  for (const auto& [problem, seeds] : {std::pair{mixture(5, 2, 2), 400},
                                       {one_gaussian(1, 16, 1), 400},
                                       {timed, 400},
                                       {one_gaussian(0.5, 130, 1), 40}}) {
    const HessianResult truth = on_cpu(problem, {.method = Method::kExact});
    const int trials = seeds_of(seeds);
    int smallest = 0;
    int loss = 0;
    double ratio = 0;
    for (int seed = 0; seed < trials; ++seed) {
      EstimateOptions options =
          with_sobol(seed % 2 == 0 ? 16384 : 20000, seed, Precision::kDouble, Method::kDirect);
      const HessianResult result = on_cpu(problem, options);
      const Interval& ours = result.hessian.smallest;
      smallest +=
          ours.low <= truth.hessian.smallest.value && ours.high >= truth.hessian.smallest.value ? 1
                                                                                                : 0;
      loss += std::abs(result.loss.value - truth.loss.value) <=
                      kStudent * result.loss.standard_error.value() + 1e-20
                  ? 1
                  : 0;
      options.sampler = Sampler::kPhilox;
      const Interval other = on_cpu(problem, options).hessian.smallest;
      ratio += (*ours.high - *ours.low) / (*other.high - *other.low) / trials;
    }
    const double fewest = 0.95 * trials - 3 * std::sqrt(0.95 * 0.05 * trials);
    EXPECT_GE(smallest, fewest);
    EXPECT_GE(loss, fewest);
    // With a range of t, SciPy's Sobol points give 0.2 to 0.6 on problems of this kind.
    const bool easy = problem.data.basis.rows() < 100 && problem.loss.t_low == problem.loss.t_high;
    EXPECT_LT(ratio, easy ? 0.5 : 1);
  }
}

TEST_F(Program, SobolIsRecordedAndRefusedPastItsLength) {
  const std::string sobol = " --set estimate.sampler=sobol";
  EXPECT_EQ(json_of("hessian --samples 1e4" + sobol)["sampler"], "sobol");
  EXPECT_EQ(json_of("hessian --set stop.relative=0.01" + sobol)["stop"]["reason"], "error");
  EXPECT_EQ(json_of("train --samples 4096" + sobol)["fewshot"]["converged"], true);
  expect_refusals("hessian" + sobol, {{"--samples 7e10", "estimate.samples", "philox"}});
}

TEST(Sobol, AShareThatEveryBatchRoundsAlikeIsStillCovered) {
  // A batch of 1,024 points holds 20.07 of the second mode.
  Problem problem = one_gaussian(1.1, 2, 1);
  problem.data.means = problem.model.means = Matrix{{0}, {20}};
  problem.data.weights = problem.model.weights = Vector{{0.9804, 0.0196}};
  const HessianResult truth = exact(problem = at_time(problem, 0.5));
  int covered = 0;
  int losses = 0;
  for (std::uint64_t seed = 0; seed < 1000; ++seed) {
    const HessianResult result =
        on_cpu(problem, with_sobol(1 << 14, seed, Precision::kMixed, Method::kAuto));
    covered += covers(result.hessian.smallest, truth.hessian.smallest.value) ? 1 : 0;
    losses += std::abs(result.loss.value - truth.loss.value) <=
                      kStudent * result.loss.standard_error.value()
                  ? 1
                  : 0;
  }
  EXPECT_GE(covered, 930);
  EXPECT_GE(losses, 930);
}

}  // namespace
}  // namespace warmstart::test
