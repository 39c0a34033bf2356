// Momentum, Adam and weight decay. tests/python/test_training.py compares them with Optax.
#include <gmock/gmock.h>

#include "host/models/mixture/train.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/problems.hpp"
#include "tests/support/reference.hpp"

namespace warmstart::test {
namespace {

TEST_P(EveryBackend, OptimizersFollowTheReferenceOnFreshSamples) {
  for (const OptimizerKind kind : {OptimizerKind::kMomentum, OptimizerKind::kAdam}) {
    Problem problem = with_free_means(mixture(6, 2, 3));
    problem.loss = {.t_low = 0.1, .t_high = 2, .weighting = Weighting::kNoise};
    const TrainResult result = train_on(
        backend(), problem,
        {.steps = 4,
         .step_size = 0.02,
         .tolerance = 0,
         .predict_rate = false,
         .optimizer = {.kind = kind, .momentum = 0.8, .betas = {0.7, 0.9}, .weight_decay = 0.3}},
        plain({.method = Method::kDirect,
               .precision = Precision::kDouble,
               .samples = 70,
               .seed = 5}));

    Vector point(18);
    point << problem.model.basis.transpose().reshaped(), problem.model.means.transpose().reshaped();
    Eigen::ArrayXd mean = Eigen::ArrayXd::Zero(18);
    Eigen::ArrayXd square = mean;
    for (int step = 1; step <= 4; ++step) {
      const Eigen::ArrayXd gradient =
          reference::by_dual_numbers(problem, reference::draw(problem, 5, 70UL * (step - 1), 70))
              .gradient;
      if (kind == OptimizerKind::kMomentum) {
        mean = 0.8 * mean + gradient + 0.3 * point.array();
        point.array() -= 0.02 * mean;
      } else {
        mean = 0.7 * mean + 0.3 * gradient;
        square = 0.9 * square + 0.1 * gradient.square();
        point.array() -= 0.02 * (mean / (1 - std::pow(0.7, step)) /
                                     ((square / (1 - std::pow(0.9, step))).sqrt() + 1e-8) +
                                 0.3 * point.array());
      }
      problem.model.basis = unflatten(point.data(), 6, 2);
      problem.model.means = unflatten(point.data() + 12, 3, 2);
    }
    EXPECT_TRUE(near(result.model.basis, problem.model.basis, 1e-9));
    EXPECT_TRUE(near(result.model.means, problem.model.means, 1e-9));
  }
}

TEST(Optimizers, AdamByQuadratureLeavesTheSpanAsTheWholeGradientSays) {
  Problem problem = mixture(9, 1, 2);
  const Descent adam{.steps = 1, .step_size = 0.01, .optimizer = {.kind = OptimizerKind::kAdam}};
  const Matrix signs = exact(problem).gradient.cwiseSign();
  EXPECT_TRUE(near(train(problem, adam, {.method = Method::kExact}).model.basis,
                   problem.model.basis - 0.01 * signs, 1e-6));
  EXPECT_THAT([&] { train(problem, adam, {.method = Method::kReduced, .samples = 100}); },
              testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr("leaves the span")));
}

TEST(Optimizers, AutomaticMomentumFindsTheTruthFromSeveralStarts) {
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    Problem problem = mixture(12, 2, 3, seed);
    if (seed % 2 == 1) problem.loss = {.t_low = 0.01, .t_high = 3, .weighting = Weighting::kNoise};
    const TrainResult result =
        train(problem, {.steps = 3000, .optimizer = {.kind = OptimizerKind::kMomentum}},
              {.samples = 1024, .seed = seed});
    EXPECT_TRUE(result.converged()) << seed;
    EXPECT_LT(result.history.back().subspace_error.value(), 1e-3) << seed;
  }
}

TEST(Optimizers, WeightDecayRestsWhereItBalancesTheGradient) {
  for (const OptimizerKind kind : {OptimizerKind::kGd, OptimizerKind::kMomentum}) {
    Problem problem = mixture(5, 1, 2);
    const TrainResult result = train(problem, {.optimizer = {.kind = kind, .weight_decay = 0.5}},
                                     {.method = Method::kExact});
    ASSERT_TRUE(result.converged());
    problem.model = result.model;
    const HessianResult at = exact(problem);
    EXPECT_TRUE(near(at.gradient, -0.5 * result.model.basis, 1e-4));
    EXPECT_NEAR(result.loss.value, at.loss.value, 1e-8);
  }
}

}  // namespace
}  // namespace warmstart::test
