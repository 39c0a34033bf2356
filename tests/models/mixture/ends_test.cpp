// Both ends of the spectrum, and the means as the only free block.
#include <gmock/gmock.h>

#include "tests/support/backends.hpp"
#include "tests/support/coverage.hpp"
#include "tests/support/experiments.hpp"
#include "tests/support/problems.hpp"
#include "tests/support/reference.hpp"

namespace warmstart::test {
namespace {

constexpr Index kEnds = 3;
constexpr SpectrumOptions kListed{.count = kEnds, .probes = 2, .steps = 8, .list_ends = true};

/// Distinct eigenvalues; free means; and ends that are repeated within the core and outside it.
std::vector<Problem> problems_with_ends() {
  return {mixture(4, 2, 2, 1), with_free_means(mixture(3, 1, 2, 2)), one_gaussian(0.7, 4, 3),
          one_gaussian(1.2, 7, 3), mixture(9, 1, 2, 3)};
}

TEST(Ends, EveryMethodListsEigenpairsOfItsOwnHessian) {
  for (const Problem& problem : problems_with_ends()) {
    for (const Method method :
         {Method::kExact, Method::kReduced, Method::kDirect, Method::kMatrixFree}) {
      SCOPED_TRACE(name_of(method));
      EstimateOptions options = plain({.method = method,
                                       .precision = Precision::kDouble,
                                       .samples = 2000,
                                       .closed_form = false,
                                       .spectrum = kListed});
      options.spectrum.tolerance = 1e-9;
      const HessianResult found = on_cpu(problem, options);
      if (method == Method::kMatrixFree) options.method = Method::kDirect;
      const Matrix whole = dense(on_cpu(problem, options));
      const Vector values = eigenvalues(whole);
      const double tolerance = 1e-7 * norm(whole);
      EXPECT_NEAR(found.largest.value, values.maxCoeff(), tolerance);
      for (const auto& [end, wanted] : {std::pair<SpectrumEnd, Vector>{found.lowest, values},
                                        {found.highest, values.reverse()}}) {
        ASSERT_EQ(end.values.size(), kEnds);
        EXPECT_TRUE(near(outer(end.vectors, end.vectors), Matrix::Identity(kEnds, kEnds), 1e-7));
        for (Index j = 0; j < kEnds; ++j) {
          EXPECT_NEAR(end.values[j].value, wanted(j), tolerance);
          EXPECT_TRUE(near(end.vectors.row(j) * whole, wanted(j) * end.vectors.row(j), tolerance));
        }
      }
    }
  }
}

/// Counts each of the six intervals on its own, against quadrature.
void expect_ends_cover(const Problem& problem, EstimateOptions options, int seeds) {
  const int runs = seeds_of(seeds);
  const Vector truth = all_eigenvalues(exact(problem));
  std::array<int, 2 * kEnds> covered{};
  options.closed_form = false;
  options.spectrum = kListed;
  for (const HessianResult& found : over_seeds(problem, options, runs)) {
    for (Index j = 0; j < kEnds; ++j) {
      covered[j] += static_cast<int>(covers(found.lowest.values.at(j), truth(j)));
      covered[kEnds + j] +=
          static_cast<int>(covers(found.highest.values.at(j), truth.reverse()(j)));
    }
  }
  EXPECT_THAT(covered, testing::Each(testing::Ge(least_of_many(runs)))) << "of " << runs;
}

TEST(Ends, EachIntervalCoversAlsoInsideARepeatedEigenvalue) {
  for (const Problem& problem : problems_with_ends()) {
    for (const Method method : {Method::kReduced, Method::kDirect})
      expect_ends_cover(problem, plain({.method = method, .samples = 20'000}), 1500);
  }
}

TEST(Ends, EachIntervalCoversByDefaultAndOverARangeOfTime) {
  Problem problem = mixture(4, 2, 2, 1);
  expect_ends_cover(problem, {.samples = 1 << 14}, 1500);
  problem.loss = {.t_low = 0.05, .t_high = 2, .weighting = Weighting::kNoise};
  expect_ends_cover(problem, {.samples = 50'000}, 1500);
}

TEST(Ends, EachMatrixFreeIntervalCovers) {
  for (const Problem& problem : {mixture(4, 2, 2, 1), one_gaussian(0.7, 4, 3)})
    expect_ends_cover(problem, plain({.method = Method::kMatrixFree, .samples = 4096}), 600);
}

TEST_P(EveryBackend, FreeMeansAloneGiveTheirBlockOfTheReference) {
  Problem problem = with_free_means(mixture(5, 2, 3));
  problem.model.means.array() += 0.3;
  problem.loss = {.t_low = 0.2, .t_high = 1, .weighting = Weighting::kV};
  const auto wanted = reference::by_dual_numbers(problem, reference::draw(problem, 5, 0, 70));
  const Matrix block = wanted.hessian.bottomRightCorner(6, 6);
  problem.model.free = {.means = true};
  const HessianResult found = estimate(problem, 70, Precision::kDouble, Method::kDirect, 5);
  EXPECT_EQ(found.parameters, 6);
  EXPECT_TRUE(near(found.gradient, wanted.gradient.tail(6), 1e-11 * norm(wanted.gradient)));
  EXPECT_TRUE(near(dense(found), block, 1e-11 * norm(block)));
}

TEST(FreeMeans, EveryMethodAgreesWithTheBlockOfQuadrature) {
  Problem problem = with_free_means(mixture(7, 1, 2));
  problem.model.means.array() += 0.3;
  const Vector truth = eigenvalues(dense(exact(problem)).bottomRightCorner(2, 2));
  problem.model.free = {.means = true};
  EXPECT_TRUE(near(all_eigenvalues(exact(problem)), truth, 1e-8));
  for (const Method method : {Method::kReduced, Method::kDirect, Method::kMatrixFree}) {
    const HessianResult found = on_cpu(problem, {.method = method, .samples = 100'000});
    EXPECT_NEAR(found.hessian.smallest.value, truth(0), width(found.hessian.smallest));
    EXPECT_NEAR(found.largest.value, truth(1), width(found.largest));
    EXPECT_LT(width(found.largest), 0.05 * truth(1));
  }
}

}  // namespace
}  // namespace warmstart::test
