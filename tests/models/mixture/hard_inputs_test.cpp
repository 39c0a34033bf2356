// Inputs of the kinds that broke other Hessian, mixture and Monte Carlo tools.
#include "host/estimate/radius.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/given.hpp"
#include "tests/support/problems.hpp"

namespace warmstart::test {
namespace {

TEST_P(EveryDevice, SmallestEigenvalueIsTheMostNegativeNotTheNearestZero) {
  const HessianResult result = estimate(one_gaussian(0.5), 200'000);
  EXPECT_EQ(result.hessian.verdict, Verdict::kNonconvex);
  EXPECT_TRUE(near(all_eigenvalues(result).head(10), Vector::Constant(10, -3), 0.1));
  EXPECT_GT(all_eigenvalues(result)(10), -1.1);
}

TEST_P(EveryDevice, SymmetryZerosAreSetApartAndNeverNonconvex) {
  for (const Precision precision : {Precision::kMixed, Precision::kDouble, Precision::kAuto}) {
    for (std::uint64_t seed = 0; seed < 4; ++seed) {
      const HessianResult result =
          estimate(one_gaussian(1), 30'000, precision, Method::kAuto, seed);
      const Vector values = all_eigenvalues(result);
      EXPECT_LE(values.head(10).cwiseAbs().maxCoeff(), result.rounding_floor);
      EXPECT_NEAR(values(10), 3, 0.2);
      EXPECT_EQ(result.hessian.verdict, Verdict::kUnresolved);
      const ModuloSymmetry rest = result.modulo_symmetry.value();
      EXPECT_EQ(rest.modes, 10);
      EXPECT_NEAR(rest.smallest.value().value, 3, 0.2);
      EXPECT_EQ(rest.verdict, Verdict::kConvex);
    }
  }
}

TEST_P(EveryDevice, BracketCoversAnEigenvalueRepeatedFifteenTimes) {
  constexpr int kRuns = 200;
  int covered = 0;
  for (int seed = 0; seed < kRuns; ++seed) {
    const Interval smallest =
        estimate(one_gaussian(1, 16, 1), 8192, Precision::kMixed, Method::kDirect, seed)
            .hessian.smallest;
    covered += covers(smallest, 3) ? 1 : 0;
    EXPECT_LT(width(smallest), 0.5);
  }
  EXPECT_GE(covered, 180);  // true 95% coverage falls below this once in 800 tries
}

TEST_P(EveryBackend, LossAtTheTruthIsZero) {
  const HessianResult result = estimate(one_gaussian(1), 2000, Precision::kDouble);
  EXPECT_LE(result.loss.value, result.loss.rounding);
  EXPECT_LT(result.loss.rounding, 1e-20);
  EXPECT_LE(result.loss.standard_error.value(), result.loss.rounding);
}

TEST_P(EveryBackend, ThreeModesAtZeroEqualOne) {
  const Problem one = one_gaussian(0.7);
  Problem three = one;
  three.data.means = three.model.means = Matrix::Zero(3, 5);
  const Matrix wanted = dense(estimate(one, 1000, Precision::kDouble));
  EXPECT_TRUE(near(dense(estimate(three, 1000, Precision::kDouble)), wanted, 1e-13 * norm(wanted)));
}

TEST_P(EveryBackend, AJobRepeatsExactlyAfterAnother) {
  for (const Problem& problem : {mixture(4, 2, 2), with_free_means(mixture(5, 3, 2))}) {
    const HessianResult first = estimate(problem, 3001, Precision::kMixed);
    estimate(mixture(7, 4, 6, 9), 777, Precision::kDouble);
    const HessianResult again = estimate(problem, 3001, Precision::kMixed);
    EXPECT_TRUE(near(dense(again), dense(first), 0));
    EXPECT_EQ(again.loss.value, first.loss.value);
    EXPECT_EQ(again.hessian.smallest.low, first.hessian.smallest.low);
  }
}

TEST_P(EveryBackend, ThirteenSamplesGiveAValueAndNoInterval) {
  const HessianResult result = estimate(mixture(4, 2, 2), 13);
  EXPECT_EQ(result.samples, 13);
  EXPECT_GT(result.loss.value, 0);
  EXPECT_FALSE(result.loss.standard_error || result.hessian.smallest.low ||
               result.hessian.smallest.high);
  EXPECT_EQ(result.hessian.verdict, Verdict::kUnresolved);
  EXPECT_TRUE(warns(result, "too few"));
}

TEST_P(EveryBackend, ScoreSurvivesMeansOfNormOneHundred) {
  // The target is placed so that the loss is the squared distance of the score from the right one.
  const Matrix x{{70, 1}};
  const Matrix score{{100 / std::sqrt(2.0) - 70, -2}};
  Problem problem;
  problem.data.points = (score + 2 * x) / std::sqrt(2.0);
  problem.model = {Matrix{{1}, {0}}, Matrix{{100}, {-100}}, {}};
  problem.loss = {LossKind::kDenoising, kEvenTime, kEvenTime};
  for (const bool wide : {false, true}) {
    SampledProblem sampled(problem, {});
    sampled.job.double_precision = wide;
    const Vector moments = moments_at(backend(), sampled, x);
    EXPECT_TRUE(moments.allFinite());
    EXPECT_LT(std::sqrt(moments(kernels::SumLayout::loss)), wide ? 1e-12 : 1e-4);
  }
}

TEST_P(EveryBackend, AModeOfWeightZeroDropsOut) {
  Problem three = with_free_means(mixture(4, 2, 3));
  Problem two = three;
  two.data.means = two.model.means = three.data.means.bottomRows(2);
  three.data.weights = three.model.weights = Vector{{0, 0.5, 0.5}};
  const HessianResult with = estimate(three, 1000, Precision::kDouble);
  const HessianResult without = estimate(two, 1000, Precision::kDouble);

  const std::vector<Index> used{0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13};
  EXPECT_NEAR(with.loss.value, without.loss.value, 1e-14);
  EXPECT_TRUE(near(dense(with)(used, used), dense(without), 1e-13 * norm(dense(without))));
  EXPECT_EQ(with.gradient.segment(8, 2).norm(), 0);
  EXPECT_EQ(dense(with).middleRows(8, 2).norm(), 0);
  EXPECT_TRUE(warns(with, "weight 0"));
}

TEST_P(EveryDevice, ExtremeTimesGiveTheRightSignOrNameTheCause) {
  for (const double t : {1e-4, 10.0, 30.0}) {
    for (const double scale : {0.5, 1.0, 1.5}) {
      Problem problem = at_time(mixture(8, 5, 2), t);
      problem.model.basis = scale * problem.data.basis;
      const HessianResult known = exact(problem);
      const Curvature& truth = known.hessian;
      for (const Precision precision : {Precision::kMixed, Precision::kAuto}) {
        SCOPED_TRACE(testing::Message() << "t = " << t << ", scale = " << scale);
        const HessianResult result = estimate(problem, 50'000, precision);
        const Interval& smallest = result.hessian.smallest;
        EXPECT_NEAR(smallest.value, truth.smallest.value, width(smallest));
        if (result.hessian.verdict != Verdict::kUnresolved) {
          EXPECT_EQ(result.hessian.verdict, truth.verdict);
        } else if (verdict_without_symmetry(result) != Verdict::kUnresolved) {
          EXPECT_EQ(verdict_without_symmetry(result), verdict_without_symmetry(known));
        } else if (width(smallest_without_symmetry(result)) < 3 * result.rounding_floor) {
          EXPECT_TRUE(warns(result, "rounding ("));
        } else {
          EXPECT_TRUE(warns(result, "sampling error"));
        }
      }
    }
  }
}

TEST_P(EveryDevice, AutoPrecisionRecoversASignThatFloat32Loses) {
  Problem problem = at_time(mixture(3, 2, 3), 1e-4);
  problem.model.basis = problem.data.basis;
  const HessianResult mixed = estimate(problem, 100'000, Precision::kMixed);
  EXPECT_EQ(mixed.hessian.verdict, Verdict::kUnresolved);
  EXPECT_TRUE(warns(mixed, "\"double\""));

  const HessianResult automatic = estimate(problem, 100'000);
  EXPECT_EQ(automatic.precision, Precision::kDouble);
  EXPECT_EQ(automatic.hessian.verdict, Verdict::kConvex);  // at V = A it is a mean of squares
  EXPECT_EQ(estimate(at_time(problem, 0.5), 100'000).precision, Precision::kMixed);
}

TEST_P(EveryBackend, OverflowMovesToFloat64OrSaysSo) {
  Problem problem = mixture(3, 1, 1);
  problem.model.basis *= 1e12;
  EXPECT_THROW(estimate(problem, 100, Precision::kMixed), std::runtime_error);
  const HessianResult result = estimate(problem, 100);
  EXPECT_EQ(result.precision, Precision::kDouble);
  EXPECT_TRUE(std::isfinite(result.loss.value));
  problem.model.basis *= 1e100;
  EXPECT_THROW(estimate(problem, 100), std::runtime_error);
}

}  // namespace
}  // namespace warmstart::test
