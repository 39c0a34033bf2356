// The exact method against formulas, and its own account of its error.
#include <numbers>

#include "tests/support/backends.hpp"
#include "tests/support/problems.hpp"
#include "tests/support/reference.hpp"

namespace warmstart::test {
namespace {

TEST(Exact, OneGaussianMatchesItsFormulaAtAnySize) {
  constexpr Index kDim = 1000;
  constexpr Index kLatent = 13;
  const double t = 0.8;
  const double c = 1 / std::expm1(2 * t);
  Vector wanted(kDim * kLatent);
  wanted << Vector::Zero(78),
      Vector::Constant((kDim - kLatent) * kLatent, 2 * c * c * (2 - std::exp(-2 * t))),
      Vector::Constant(91, 8 * c * c);
  const HessianResult result = exact(at_time(one_gaussian(1, kDim, kLatent), t));
  EXPECT_TRUE(near(all_eigenvalues(result), wanted, 1e-12));
  EXPECT_EQ(result.modulo_symmetry.value().modes, 78);
  EXPECT_TRUE(covers(result.modulo_symmetry->smallest.value(), wanted(78)));
}

TEST(Exact, MeanOverTimeMatchesItsAntiderivative) {
  // At V = 0 the loss is d c^2, and c^2 has the antiderivative -(c + ln sigma^2) / 2.
  const auto antiderivative = [](double t) {
    return -(1 / std::expm1(2 * t) + std::log(-std::expm1(-2 * t))) / 2;
  };
  Problem problem = one_gaussian(0);
  problem.loss = {LossKind::kScore, 1e-3, 4};
  const double wanted = 5 * (antiderivative(4) - antiderivative(1e-3)) / (4 - 1e-3);
  EXPECT_NEAR(exact(problem).loss.value, wanted, 1e-9 * wanted);
}

TEST(Exact, TheTwoLossesDifferByAConstant) {
  Problem problem = with_free_means(mixture(5, 2, 2));
  const HessianResult score = exact(problem);
  problem.loss.kind = LossKind::kDenoising;
  const HessianResult denoising = exact(problem);
  EXPECT_GT(denoising.loss.value, score.loss.value + 0.1);
  EXPECT_TRUE(near(denoising.gradient, score.gradient, 1e-8));
  EXPECT_TRUE(near(dense(denoising), dense(score), 1e-8 * norm(dense(score))));
}

TEST(Exact, DoesNotStepOverASharpPosterior) {
  // The Hessian comes almost wholly from the 1% of x next to the boundary between the modes.
  Problem problem = one_gaussian(1, 1, 1);
  problem.data = {Matrix{{1}}, Matrix{{24.7}}, {}, Law::kForward, {}, {}};
  problem.model = {Matrix{{1}}, Matrix{{200}, {-150}}, {}};

  // A Riemann sum of the reference over x ~ N(m, 1), whose target is m + x.
  const double m = 24.7 / std::sqrt(2.0);
  double wanted = 0;
  for (int i = -16'000; i <= 16'000; ++i) {
    const double offset = i / 2000.0;
    const reference::Sample sample{kEvenTime, reference::Column::Constant(1, m + offset),
                                   reference::Column::Constant(1, 2 * m + offset)};
    wanted += reference::by_dual_numbers(problem, {sample}).hessian(0, 0) *
              std::exp(-offset * offset / 2) / (2000 * std::sqrt(2 * std::numbers::pi));
  }
  EXPECT_NEAR(dense(exact(problem))(0, 0), wanted, 1e-9 * std::abs(wanted));
}

TEST(Exact, RefusesWhatItCannotAfford) {
  EXPECT_THROW(exact(mixture(16, 8, 16)), std::invalid_argument);
}

TEST(Exact, SplitsIntoSquaredAndCrossTerms) {
  Problem problem = mixture(5, 2, 2);
  const EstimateOptions options{.method = Method::kExact, .samples = 1, .terms = true};
  const HessianResult away = on_cpu(problem, options);
  EXPECT_TRUE(near(2 * (away.dense(*away.squared) + away.dense(*away.cross)), dense(away), 1e-12));
  EXPECT_EQ(away.squared->verdict, Verdict::kConvex);
  EXPECT_GT(norm(away.dense(*away.cross)), 0.01);

  problem.model.basis = problem.data.basis;
  const HessianResult at_truth = on_cpu(problem, options);
  EXPECT_LT(norm(at_truth.dense(*at_truth.cross)), 1e-13);
}

TEST(Exact, StandsBesideAnEstimateOnlyWhereCheap) {
  const Problem line = mixture(6, 1, 3);
  const HessianResult truth = exact(line);
  const ClosedForm beside =
      on_cpu(line, {.method = Method::kDirect, .samples = 1000}).exact.value();
  EXPECT_NEAR(beside.loss, truth.loss.value, 1e-9);
  EXPECT_NEAR(beside.smallest, truth.hessian.smallest.value, beside.error + 1e-9);
  EXPECT_FALSE(on_cpu(mixture(8, 5, 5), {.samples = 1000}).exact);
}

}  // namespace
}  // namespace warmstart::test
