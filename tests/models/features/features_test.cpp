// Random features. tests/python/test_features.py compares them with JAX and Optax.
#include "host/models/features/train.hpp"
#include "kernels/mixture.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/coverage.hpp"
#include "tests/support/experiments.hpp"
#include "tests/support/problems.hpp"
#include "tests/support/program.hpp"
#include "tests/support/reference.hpp"

namespace warmstart::test {
namespace {

Problem with_features(Problem problem, Index width, Activation activation) {
  std::mt19937_64 random(0);
  const Index dim = problem.model.basis.rows();
  problem.model = {};
  problem.model.features = {gaussian(width, dim, random) / std::sqrt(dim),
                            gaussian(dim, width, random), activation};
  return problem;
}

TEST_P(EveryBackend, FeatureMomentsAreThoseOfTheReferenceSamples) {
  constexpr Index kWidth = kernels::kBand + 9;
  constexpr int kSamples = 300;
  for (const Activation activation : {Activation::kRelu, Activation::kTanh}) {
    Problem plain = mixture(3, 2, 2);
    if (activation == Activation::kTanh)
      plain.loss = {LossKind::kDenoising, 0.1, 2, Weighting::kNoise};
    const Problem problem = with_features(plain, kWidth, activation);
    const Features& features = problem.model.features.value();
    Matrix block = Matrix::Zero(kWidth, kWidth);
    Matrix gradient = Matrix::Zero(kWidth, 3);
    for (const reference::Sample& sample : reference::draw(plain, 1, 0, kSamples)) {
      const Vector input = features.projection * sample.x.cast<double>();
      const Vector phi = (activation == Activation::kTanh ? Vector(input.array().tanh())
                                                          : Vector(input.cwiseMax(0))) /
                         std::sqrt(kWidth);
      const Vector target = (sample.target + sample.x / std::expm1(-2 * sample.t)).cast<double>();
      const Vector weighted = 2 * static_cast<double>(sample.weight) / kSamples * phi;
      block += weighted * phi.transpose();
      gradient += weighted * (features.readout * phi - target).transpose();
    }
    for (const Precision precision : {Precision::kMixed, Precision::kDouble}) {
      const HessianResult found = estimate(problem, kSamples, precision);
      const double share = precision == Precision::kDouble ? 1e-12 : 5e-4;  // TF32, on few samples
      EXPECT_TRUE(near(found.hessian.spare, block, share * norm(block)));
      EXPECT_TRUE(near(found.gradient, gradient.reshaped(), share * gradient.norm()));
    }
  }
}

TEST_P(EveryBackend, FeatureTrainingAgreesWithTheCpu) {
  const Problem problem =
      example_problem("features-spectrum",
                      {"data.dim=4", "data.latent_dim=4", "model.width=20", "loss.t=[0.1, 2]"});
  const auto trained = [&](kernels::Backend& on) {
    return train_any(on, problem, {.steps = 1000}, {.samples = 600}).history;
  };
  const std::vector<HistoryRow> found = trained(backend());
  const std::vector<HistoryRow> wanted = trained(*kernels::make_cpu_backend(1));
  ASSERT_EQ(found.size(), wanted.size());
  for (std::size_t i = 0; i < found.size(); ++i) {
    EXPECT_NEAR(found[i].loss, wanted[i].loss, 1e-10 * wanted[i].loss);
    EXPECT_NEAR(found[i].excess.value(), wanted[i].excess.value(), 1e-10 * wanted[i].loss);
  }
}

TEST(Features, IntervalsCoverTheArcCosineForm) {
  constexpr int kSeeds = 200;
  for (const Index width : {6, 40}) {
    const Problem problem = with_features(one_gaussian(1, 5, 2), width, Activation::kRelu);
    std::array<int, 3> covered{};
    for (const HessianResult& result : over_seeds(problem, {.samples = 10'000}, kSeeds)) {
      const ClosedForm& truth = result.exact.value();
      covered[0] += static_cast<int>(covers(result.hessian.smallest, truth.smallest));
      covered[1] += static_cast<int>(covers(result.largest, truth.eigenvalues.maxCoeff()));
      covered[2] += static_cast<int>(std::abs(result.loss.value - truth.loss) <=
                                     2.131 * result.loss.standard_error.value());
    }
    RecordProperty(fmt::format("covered_{}", width),
                   fmt::format("{} {} {}", covered[0], covered[1], covered[2]));
    EXPECT_THAT(covered, testing::Each(testing::Ge(least_covered(kSeeds))));
  }
}

TEST(Features, ThreadsDoNotChangeTheBits) {
  const Problem problem = with_features(mixture(5, 2, 2), 300, Activation::kTanh);
  const auto on = [&](int threads) {
    return hessian(problem, {.samples = 9001}, on_threads(threads)).hessian.spare;
  };
  EXPECT_TRUE(near(on(3), on(1), 0));
}

TEST(Features, OnsetsAreWhereTheHeldOutLossCrossesItsTwoLevels) {
  std::vector<HistoryRow> history;
  for (const auto& [step, loss] :
       {std::pair{0, 30.0}, {10, 11.5}, {1000, 10.5}, {10'000, 10}, {1'000'000, 11}}) {
    history.emplace_back().step = step;
    history.back().held_out = loss;
  }
  EXPECT_NEAR(onsets_of(history).generalization.value(), 100, 1e-9);    // at 11
  EXPECT_NEAR(onsets_of(history).memorization.value(), 100'000, 1e-6);  // at 10.5
  history.resize(3);
  EXPECT_FALSE(onsets_of(history).generalization || onsets_of(history).memorization);
}

TEST(Features, MemorisingTakesLongerWithMorePointsAndGeneralisingDoesNot) {
  const auto with = [](int count) {
    return example_result(
        "train", "features-memorization",
        {"target.dim=8", "target.latent_dim=8", "model.width=512", "estimate.samples=5e4",
         fmt::format("target.count={}", count)})["fewshot"];
  };
  const Json few = with(32);
  const Json many = with(128);
  const auto growth = [&](const char* name) {
    return many[name].get<double>() / few[name].get<double>();
  };
  EXPECT_GT(growth("memorization_step"), 2);
  EXPECT_NEAR(growth("generalization_step"), 1, 0.5);
}

TEST_F(Program, BadFeaturesAreRefusedByName) {
  write("f.toml", run("example features-spectrum").out);
  expect_refusals("hessian f.toml",
                  {{"--set model.width=1e6", "model.width", "GB"},
                   {"--set model.width=0", "model.width", "1"},
                   {"--set model.activation=gelu", "model.activation", "tanh"},
                   {"--set model.projection=[[1,2],[3,4]]", "model.projection", "agree"},
                   {"--set model.readout=[[1,2],[3,4]]", "model.readout", "model.projection"},
                   {"--set model.embedding=3", "model.embedding", "none"},
                   {"--set estimate.method=exact", "quadrature", "random features"},
                   {"--set estimate.control=true", "estimate.control", "random features"},
                   {"--set estimate.terms=true", "estimate.terms", "random features"}});
  expect_refusals("landscape f.toml", {{"", "features", "hessian"}});
  expect_refusals("train --set model.family=features",
                  {{"--set model.width=1e6", "model.width", "GB"},
                   {"--set fewshot.steps=1e16", "fewshot.steps", "1e15"},
                   {"--set fewshot.eigenvalues_every=1", "fewshot.eigenvalues_every", "hessian"}});
}

}  // namespace
}  // namespace warmstart::test
