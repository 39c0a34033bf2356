// Weighted losses and laws of t, against the reference and between the methods.
#include <gmock/gmock.h>

#include "host/models/mixture/hessian.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/coverage.hpp"
#include "tests/support/experiments.hpp"
#include "tests/support/problems.hpp"
#include "tests/support/reference.hpp"
#include "warmstart/sample.hpp"
#include "warmstart/train.hpp"

namespace warmstart::test {
namespace {

/// Each weighting at a fixed time and under two laws, and each law under three weightings.
std::vector<Loss> weighted_losses() {
  std::vector<Loss> losses;
  for (int w = 0; w < 6; ++w) {
    const auto weighting = static_cast<Weighting>(w);
    losses.push_back({.t_low = 0.7, .t_high = 0.7, .weighting = weighting});
    for (const int law : {w % 4, (w + 2) % 4}) {
      losses.push_back({.kind = w % 3 == 0 ? LossKind::kDenoising : LossKind::kScore,
                        .t_low = w == 4 ? 0.3 : 0.02,
                        .t_high = 3,
                        .weighting = weighting,
                        .sigma_data = 0.8,
                        .times = static_cast<Times>(law),
                        .listed = Vector{{0.4, 0.05, 2}}});
    }
  }
  return losses;
}

TEST_P(EveryBackend, WeightedLossesMatchTheReferenceOnTheSameSamples) {
  for (Problem problem : {mixture(4, 2, 3), with_free_means(mixture(3, 1, 2))}) {
    for (const Loss& loss : weighted_losses()) {
      problem.loss = loss;
      const auto wanted = reference::by_dual_numbers(problem, reference::draw(problem, 5, 0, 37));
      for (const Precision precision : {Precision::kDouble, Precision::kMixed}) {
        const HessianResult found = hessian_on(backend(), problem,
                                               plain({.method = Method::kDirect,
                                                      .precision = precision,
                                                      .samples = 37,
                                                      .seed = 5,
                                                      .closed_form = false}));
        // Tensor cores round each factor to 2^-11, which so few samples do not average out.
        const double relative = precision == Precision::kDouble ? 1e-11 : 2e-3;
        SCOPED_TRACE(fmt::format("{} {}", name_of(loss.weighting), static_cast<int>(loss.times)));
        EXPECT_NEAR(found.loss.value, wanted.loss, relative * wanted.loss);
        EXPECT_TRUE(near(found.gradient, wanted.gradient, relative * norm(wanted.gradient)));
        EXPECT_TRUE(near(dense(found), wanted.hessian, relative * norm(wanted.hessian)));
      }
    }
  }
}

TEST(Weights, EveryMethodAndSamplerAgreesWithQuadrature) {
  Problem problem = mixture(4, 1, 2);
  for (const Loss& loss : weighted_losses()) {
    problem.loss = loss;
    SCOPED_TRACE(fmt::format("{} {}", name_of(loss.weighting), static_cast<int>(loss.times)));
    const HessianResult exact = hessian(problem, {.method = Method::kExact}, on_threads(2));
    EXPECT_THAT(exact.warnings, testing::IsEmpty());
    for (const Method method : {Method::kReduced, Method::kDirect, Method::kMatrixFree}) {
      const Sampler sampler = method == Method::kDirect ? Sampler::kSobol : Sampler::kPhilox;
      const HessianResult found =
          hessian(problem,
                  {.method = method,
                   .samples = method == Method::kMatrixFree ? 1U << 17 : 1U << 18,
                   .closed_form = false,
                   .spectrum = {.probes = 2},
                   .sampler = sampler},
                  on_threads(2));
      const double error = found.loss.standard_error.value();
      EXPECT_NEAR(found.loss.value, exact.loss.value, 5 * error);
      EXPECT_LT(error, 0.03 * exact.loss.value);
      EXPECT_NEAR(found.hessian.smallest.value, exact.hessian.smallest.value,
                  1.25 * width(found.hessian.smallest));
    }
  }
}

/// With points at zero, the mean square of a sample is the mean of sigma^2.
TEST(Weights, NoisyDataFollowsTheLawOfTime) {
  Problem problem = mixture(1, 1, 1);
  problem.data = {};
  problem.data.points = Matrix::Zero(1, 1);
  for (const Loss& loss : weighted_losses()) {
    problem.loss = loss;
    problem.loss.kind = LossKind::kDenoising;
    double wanted = 0;
    for (const auto& sample : reference::draw(problem, 1, 0, 4000))
      wanted += static_cast<double>(-std::expm1(-2 * sample.t)) / 4000;
    EXPECT_NEAR(sample_data(problem.data, loss, 40'000, 2, on_threads(2)).cwiseAbs2().mean(),
                wanted, 0.04);
  }
}

TEST(Weights, BadTimesAndWeightsNameTheirKeys) {
  const std::vector<std::pair<Settings, std::string>> cases{
      {{"loss.times=[]"}, "loss.times has 0 times"},
      {{"loss.times=[1,0]"}, "loss.times holds 0"},
      {{"loss.times=log-uniform"}, "needs a range"},
      {{"loss.weighting=v", "loss.t=[1,400]"}, "loss.weighting overflows at t = 400"},
      {{"loss.weighting=edm", "loss.sigma_data=0"}, "loss.sigma_data"},
      {{"loss.times=log-normal", "loss.t=[9,10]"}, "move loss.log_mean"}};
  for (const auto& bad : cases) {
    Config config = with_settings(example_config("hessian"), bad.first);
    EXPECT_THAT([&] { load_hessian_experiment(config, 1); },
                testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr(bad.second)));
  }
}

}  // namespace
}  // namespace warmstart::test
