// Gradient descent: its gradients, where it ends, and how it stops.
#include <numeric>

#include "host/models/mixture/measures.hpp"
#include "host/models/mixture/objective.hpp"
#include "host/models/mixture/train.hpp"
#include "host/models/score/nearest.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/problems.hpp"
#include "tests/support/reference.hpp"

namespace warmstart::test {
namespace {

TrainResult train_exactly(const Problem& problem, const Descent& descent = {}) {
  return train(problem, descent, {.method = Method::kExact});
}

Descent fixed_steps(std::int64_t steps, double step_size) {
  Descent descent;
  descent.steps = steps;
  descent.step_size = step_size;
  descent.tolerance = 0;
  return descent;
}

/// D = 2, d = 1, means +-4 and A = 0.12 at t = 2, from V = 0.07.
Problem two_modes_on_a_line(double model_mean) {
  return {{Matrix::Constant(2, 1, 0.12), Matrix{{4}, {-4}}, {}, Law::kSubspace, {}, {}},
          {Matrix::Constant(2, 1, 0.07), Matrix{{model_mean}}, {}, true},
          {LossKind::kTeacher, 2, 2}};
}

TEST_P(EveryBackend, StepsFollowTheReferenceGradient) {
  for (const bool fresh : {true, false}) {
    for (const FreeBlocks free : {FreeBlocks{true}, FreeBlocks{true, true}}) {
      Problem problem = mixture(5, 2, 3);
      problem.model.free = free;
      problem.loss = {LossKind::kDenoising, 0.3, 1};
      Descent descent = fixed_steps(3, 0.01);
      descent.fresh_samples = fresh;
      descent.means_rate = 3;
      descent.predict_rate = false;
      const TrainResult result = train_on(backend(), problem, descent,
                                          plain({.method = Method::kDirect,
                                                 .precision = Precision::kDouble,
                                                 .samples = 70,
                                                 .seed = 5}));

      for (int step = 0; step < 3; ++step) {
        const auto at = reference::by_finite_differences(
            problem, reference::draw(problem, 5, fresh ? 70 * step : 0, 70));
        EXPECT_NEAR(result.history[step].loss, at.loss, 1e-8);
        problem.model.basis -= 0.01 * unflatten(at.gradient.data(), 5, 2);
        if (free.means) problem.model.means -= 0.03 * unflatten(at.gradient.data() + 10, 3, 2);
      }
      EXPECT_TRUE(near(result.model.basis, problem.model.basis, 1e-8));
      EXPECT_TRUE(near(result.model.means, problem.model.means, 1e-8));
    }
  }
}

TEST_P(EveryBackend, GradientOnlyPathAgreesWithTheHessians) {
  Problem symmetric = with_free_means(mixture(9, 3, 1));
  symmetric.model.symmetric = true;
  for (const Problem& problem : {mixture(8, 5, 5), with_free_means(mixture(30, 7, 9)), symmetric}) {
    MixtureObjective objective = objective_within(problem.model.basis, backend(), problem,
                                                  plain({.precision = Precision::kMixed}));
    const FirstOrder at =
        objective.evaluate(objective.point_of(problem.model), {.seed = 1, .count = 3001});
    const HessianResult wanted = on_cpu(
        problem,
        plain({.precision = Precision::kDouble, .samples = 3001, .seed = 1, .closed_form = false}));
    EXPECT_NEAR(at.loss, wanted.loss.value, 2e-5 * at.loss);
    EXPECT_TRUE(near(lift(objective.span(), problem.model.basis.cols(), at.gradient),
                     wanted.gradient, 2e-5 * wanted.gradient.norm()));
    // A result's error also allows for rare samples, which adds little here.
    EXPECT_THAT(wanted.gradient_norm.standard_error.value() / at.gradient_error.norm(),
                testing::AllOf(testing::Gt(0.999), testing::Lt(1.1)));
  }
}

TEST_P(EveryDevice, FewShotReachesTheTruthFromGoodMeans) {
  const TrainResult paper = train_on(backend(), two_modes_on_a_line(4), {}, {.samples = 2000});
  EXPECT_TRUE(paper.converged());
  EXPECT_TRUE(near(paper.model.basis, Matrix::Constant(2, 1, 0.12), 1e-6));
  EXPECT_GT(paper.history.back().step_size.value(), 100);

  const Problem problem = mixture(12, 2, 3);
  const TrainResult result = train_on(backend(), problem, {}, {.samples = 2000});
  EXPECT_TRUE(result.converged());
  EXPECT_TRUE(near(result.model.basis, problem.data.basis, 1e-4));
  EXPECT_LT(result.history.back().subspace_error.value(), 1e-4);
}

TEST_P(EveryDevice, FewShotReachesTheClosedFormsWrongMinimumFromBadMeans) {
  // With its mean at 0 the model is linear, c V V'x, and the best V V' is A A' times the regression
  // slope of g*(z) on z, over c. Here z = A'x = |A|^2 (m + n), and by symmetry one mode will do.
  const double m = 4 * std::exp(-2.0);
  const double c = 1 / std::expm1(4.0);
  double product = 0;
  double square = 0;
  for (int i = -900; i <= 900; ++i) {
    const double z = 0.0288 * (m + i / 100.0);
    const double density = std::exp(-i * i / 2e4);
    product += density * z * (m * std::tanh(m * z) + c * z);
    square += density * z * z;
  }
  const Matrix wanted = Matrix::Constant(2, 1, 0.12 * std::sqrt(product / square / c));

  const TrainResult sampled = train_on(backend(), two_modes_on_a_line(0), {}, {.samples = 10'000});
  EXPECT_TRUE(sampled.converged());
  EXPECT_TRUE(near(sampled.model.basis, wanted, 1e-4));
  EXPECT_NEAR(sampled.history.back().subspace_error.value(), 0.452, 0.001);
  EXPECT_TRUE(near(train_exactly(two_modes_on_a_line(0)).model.basis, wanted, 1e-6));
}

TEST_P(EveryDevice, ConstrainedDescentStaysOrthonormalAndConverges) {
  Problem problem = mixture(7, 3, 4);
  problem.model.basis = polar_factor(problem.model.basis);
  problem.model.constraint = Constraint::kOrthonormal;
  const TrainResult result = train_on(backend(), problem, {}, {.samples = 2000});
  EXPECT_LT(orthonormality_error(result.model.basis), 1e-14);
  EXPECT_TRUE(near(result.model.basis, problem.data.basis, 1e-4));
}

TEST(Train, PretrainingRecoversTheMeansUpToOrderAndRotation) {
  Problem problem = with_free_means(mixture(5, 2, 2, 1));
  const Matrix turn{{0.6, 0.8}, {-0.8, 0.6}};
  problem.model.basis = times(problem.model.basis, turn);
  problem.model.means = 0.7 * times(problem.data.means, turn).colwise().reverse();
  Descent descent;
  descent.steps = 5000;
  descent.means_rate = 10;
  const TrainResult result = train(problem, descent, {.samples = 1000});
  EXPECT_GT(result.history.front().means_error.value(), 0.2);
  EXPECT_LT(result.history.back().means_error.value(), 1e-3);
  EXPECT_TRUE(near(outer(result.model.means, result.model.basis).colwise().reverse(),
                   outer(problem.data.means, problem.data.basis), 3e-3));
}

TEST(Train, AutomaticStepSurvivesCurvatureThatGrowsOnTheWay) {
  Problem problem = mixture(6, 1, 2);
  problem.model.basis *= 0.05;
  Descent descent;
  descent.eigenvalues_every = 1;
  const TrainResult result = train_exactly(problem, descent);
  EXPECT_TRUE(result.converged());
  EXPECT_GT(result.history.back().largest.value(),
            3 * std::abs(result.history.front().largest.value()));
  for (std::size_t i = 1; i < result.history.size(); ++i) {
    EXPECT_LE(result.history[i].loss, result.history[i - 1].loss + 1e-12);
  }
  EXPECT_LT(result.loss.value, 1e-10);
}

TEST(Train, FittedAndPredictedRatesMatchTheFormula) {
  // At the minimum the eigenvalues are 3 and 8, so steps of 0.05 shrink the error by 0.85.
  Problem problem = one_gaussian(1, 4, 1);
  problem.model.basis(0) += 0.1;
  const TrainResult result = train_exactly(problem, fixed_steps(100, 0.05));
  EXPECT_EQ(result.steps(), 100);
  EXPECT_FALSE(result.converged());
  EXPECT_NEAR(result.rate.fitted.value(), 0.85, 1e-4);
  EXPECT_NEAR(result.rate.predicted.value(), 0.85, 1e-6);
  EXPECT_NEAR(result.rate.condition_number.value(), 8.0 / 3, 1e-5);
}

TEST(Train, NoiseEndsARunThatCannotMeetItsTolerance) {
  Problem problem = mixture(6, 1, 2);
  problem.loss.kind = LossKind::kDenoising;
  const TrainResult result = train(problem, {}, {.samples = 10'000});
  EXPECT_EQ(result.stop, Stop::kNoise);
  EXPECT_LT(result.steps(), 200);
  EXPECT_LT(result.history.back().subspace_error.value(), 0.05);

  Descent fixed;
  fixed.fresh_samples = false;
  EXPECT_EQ(train(problem, fixed, {.samples = 10'000}).stop, Stop::kTolerance);
}

TEST(Train, AutoPrecisionCarriesOnBelowFloat32sFloor) {
  Descent descent;
  descent.tolerance = 1e-11;
  const TrainResult result = train(mixture(6, 1, 2), descent, {.samples = 1000});
  EXPECT_EQ(result.stop, Stop::kTolerance);
  EXPECT_EQ(result.precision, Precision::kDouble);
  const TrainResult mixed =
      train(mixture(6, 1, 2), descent, {.precision = Precision::kMixed, .samples = 1000});
  EXPECT_EQ(mixed.stop, Stop::kRounding);
  EXPECT_EQ(mixed.warnings.size(), 1);
}

TEST(Train, StartingAtTheMinimumTakesNoStep) {
  const TrainResult result = train(one_gaussian(1), {}, {.samples = 1000});
  EXPECT_TRUE(result.converged());
  EXPECT_EQ(result.steps(), 0);
}

TEST(Train, HeldOutLossIsThatOfTheMixtureBehindAFiniteDraw) {
  Problem problem = mixture(6, 1, 2);
  problem.loss.kind = LossKind::kDenoising;
  Problem population = problem;
  problem.data.latents = Matrix{{0.3}, {2.5}};
  const TrainResult result = train_exactly(problem);
  population.model = result.model;
  EXPECT_NEAR(result.held_out.value().value, exact(population).loss.value, 1e-7);

  // Held-out points need not lie in the span that training moves in.
  std::mt19937_64 random(0);
  Descent descent;
  population.data = {};
  population.data.points = gaussian(2, 6, random);
  descent.held_out = population.data;
  EXPECT_NEAR(train_exactly(problem, descent).history.back().held_out.value(),
              exact(population).loss.value, 1e-7);
}

TEST(Train, DivergenceKeepsTheLastSoundState) {
  for (const Method method : {Method::kAuto, Method::kExact}) {
    for (const double step_size : {3.0, 1e200}) {
      const TrainResult result =
          train(mixture(6, 1, 2), fixed_steps(100, step_size), {.method = method, .samples = 1000});
      EXPECT_EQ(result.stop, Stop::kDiverged);
      EXPECT_NE(result.divergence.find("step " + std::to_string(result.steps() + 1)),
                std::string::npos);
      EXPECT_TRUE(result.model.basis.allFinite() && std::isfinite(result.loss.value));
    }
  }
}

TEST(Train, ThreadsDoNotChangeTheBits) {
  const auto run = [](int threads) {
    Descent descent;
    descent.steps = 20;
    return train(with_free_means(mixture(9, 3, 4)), descent, {.samples = 5000},
                 {.backend = BackendChoice::kCpu, .threads = threads});
  };
  EXPECT_TRUE(near(run(1).model.basis, run(3).model.basis, 0));
}

TEST(Measures, AssignmentIsTheCheapestOfAll) {
  std::mt19937_64 random(0);
  for (int trial = 0; trial < 30; ++trial) {
    const Matrix cost = gaussian(1 + trial % 6, 1 + trial % 6, random);
    const auto total = [&](const std::vector<Index>& order) {
      return cost(Eigen::indexing::all, order).trace();
    };
    std::vector<Index> order(cost.rows());
    std::iota(order.begin(), order.end(), 0);
    double best = total(order);
    while (std::next_permutation(order.begin(), order.end())) best = std::min(best, total(order));
    EXPECT_NEAR(total(cheapest_assignment(cost)), best, 1e-12);
  }
}

TEST(Measures, MeansErrorIgnoresOrderAndRotation) {
  std::mt19937_64 random(0);
  const Matrix truth = gaussian(12, 4, random);
  const Matrix same = times(truth, orthonormalize(gaussian(4, 4, random))).colwise().reverse();
  const Matrix no_hint = Matrix::Identity(4, 4);
  EXPECT_LT(means_error(same, truth, no_hint), 1e-14);
  EXPECT_NEAR(means_error(1.01 * same, truth, no_hint), 0.01 * truth.norm() / std::sqrt(12), 1e-12);
}

TEST(Measures, NearestDistanceIsAMeanOverRows) {
  EXPECT_NEAR(mean_nearest_distance(Matrix{{0, 0}, {10, 1}}, Matrix{{3, 4}, {10, 0}, {50, 50}}), 3,
              1e-12);
}

TEST(Train, ADescentOutlivesAHessianThatQuadratureCannotAfford) {
  Problem problem = one_gaussian(0.9, 1, 1);
  problem.data.latents = Vector::LinSpaced(4000, -1, 1);
  problem.model = {
      Matrix{{0.9}}, Vector::LinSpaced(1000, -0.5, 0.5), {}, false, FreeBlocks{true, true}};
  const TrainResult result = train_exactly(at_time(problem, 0.5), fixed_steps(1, 0.01));
  EXPECT_EQ(result.steps(), 1);
  EXPECT_FALSE(result.rate.predicted.has_value());
}

}  // namespace
}  // namespace warmstart::test
