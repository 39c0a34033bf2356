// `converged` means that more steps would not help, and easy problems still get there soon.
#include <gmock/gmock.h>

#include "host/models/score/data.hpp"
#include "host/runtime/parallel.hpp"
#include "tests/support/coverage.hpp"
#include "tests/support/experiments.hpp"
#include "tests/support/problems.hpp"
#include "warmstart/train.hpp"

namespace warmstart::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

Json trained(const Settings& settings, const Config& base = {}) {
  return command_named("train").run(with_settings(base, settings), on_threads(2)).result;
}

std::vector<std::string> warnings_of(const Json& result) { return result.at("warnings"); }

/// Fixed t, a range of t and finite data in turn, for few-shot training and then for pretraining.
Problem random_problem(std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto below = [&](int count) { return static_cast<Index>(random() % count); };
  const Index latent = 1 + below(3);
  const Index modes = 1 + below(4);
  Problem problem = mixture(latent + 1 + below(12), latent, modes, seed);
  problem.loss.t_low = problem.loss.t_high = 0.2 + 0.1 * static_cast<double>(below(12));
  if (seed % 3 == 1)
    problem.loss = {LossKind::kScore, 0.01 * static_cast<double>(1 + below(10)), 2};
  if (seed % 3 == 2) problem.data.latents = draw_latents(problem.data, 5 + below(50), seed);
  if (seed % 3 == 2 || below(3) == 0) problem.loss.kind = LossKind::kDenoising;
  problem.model.means += 0.3 * gaussian(modes, latent, random);
  if (seed / 3 % 3 == 2) {
    problem.model = {orthonormalize(gaussian(problem.data.basis.rows(), latent, random)),
                     gaussian(modes, latent, random),
                     {},
                     false,
                     FreeBlocks{true, true}};
  }
  return problem;
}

TEST(Convergence, ThreeThousandMoreStepsDoNotHelp) {
  const int problems = long_count() ? 75 : 27;
  const EstimateOptions estimate{.method = Method::kDirect, .samples = 1024};
  std::vector<int> converged(problems);
  parallel_for(problems, 2, [&](int seed) {
    Problem problem = random_problem(seed);
    const TrainResult first = train(problem, {.steps = 2000}, estimate, on_threads(1));
    converged[seed] = first.converged() ? 1 : 0;
    if (!first.converged() || first.loss.value < 1e-3) return;

    // Both losses are on the same unseen samples.
    problem.model = first.model;
    const Descent further{.steps = 3000, .tolerance = 0, .predict_rate = false};
    const double after = train(problem, further, estimate, on_threads(1)).loss.value;
    // Under the control one mode has no noise, and the tolerance on the gradient ends the run.
    const bool score = problem.loss.kind == LossKind::kScore;
    EXPECT_LE(
        first.loss.value - after,
        score ? first.loss.value / 5 : std::max(first.loss.standard_error.value(), 1e-9 * after))
        << "seed " << seed;
  });
  EXPECT_GE(std::ranges::count(converged, 1), 2 * problems / 3);
}

/// With d = 1 or distinct means near the truth, the condition number is some tens at most.
TEST(Convergence, EasyProblemsTakeFewSteps) {
  std::vector<double> steps;
  for (std::uint64_t seed = 0; seed < 51; ++seed) {
    Problem problem =
        mixture(4 + static_cast<Index>(seed % 7), 1, 2 + static_cast<Index>(seed % 2), seed);
    problem.loss = {LossKind::kDenoising, 0.5, seed % 3 == 1 ? 2 : 0.5};
    if (seed % 3 == 2) problem.data.latents = draw_latents(problem.data, 30, seed);
    const TrainResult result = train(problem, {}, {.samples = 4096, .seed = seed}, on_threads(2));
    EXPECT_EQ(result.stop, Stop::kNoise) << seed;
    EXPECT_THAT(result.warnings, testing::ElementsAre(HasSubstr("estimate.samples = 4.1e+05")));
    steps.push_back(static_cast<double>(result.steps()));
  }
  std::ranges::sort(steps);
  EXPECT_LE(steps[25], 30);  // the rule cannot stop before 20
  EXPECT_LE(steps.back(), 100);
}

TEST(Convergence, TheNoiseOfTheBasisDoesNotHideTheMeans) {
  for (const char* seed : {"estimate.seed=0", "estimate.seed=1", "estimate.seed=2"}) {
    const Json result = trained({"loss.t=[0.01,2]", "pretrain.steps=600", "pretrain.tolerance=auto",
                                 "fewshot.steps=0", seed},
                                example_config("train"));
    EXPECT_EQ(result["pretrain"]["stop"], "steps");
    EXPECT_LT(result["pretrain"]["loss"]["value"], 0.7);
  }
}

TEST(Convergence, APlateauNearASaddleIsCrossed) {
  const Json result = trained({"source.basis=[1,0,0,0]", "source.means=[[2],[-2]]",
                               "model.means=[[0.1],[-0.1]]", "pretrain.steps=1000"});
  EXPECT_LT(result["pretrain"]["loss"]["value"], 0.01);
}

/// A poor pretraining leaves shoulders, along which the loss falls far slower than it fluctuates.
TEST(Convergence, AShoulderIsNoMinimum) {
  const int seeds = long_count() ? 24 : 8;
  std::vector<int> converged(seeds);
  parallel_for(seeds, 2, [&](int seed) {
    std::mt19937_64 random(seed);
    Problem problem = mixture(8, 2, 3, seed);
    problem.data.means = Matrix{{3, 0}, {-2, 2}, {-1, -3}};
    problem.loss = {LossKind::kScore, 0.02, 2};
    problem.model.basis = orthonormalize(gaussian(8, 2, random));
    problem.model.means = gaussian(3, 2, random);
    const EstimateOptions estimate{.method = Method::kDirect, .samples = 1024U << seed % 2};
    const TrainResult first = train(problem, {.steps = 8000}, estimate, on_threads(1));
    converged[seed] = first.converged() ? 1 : 0;
    if (!first.converged()) return;
    problem.model = first.model;
    const Descent further{.steps = 3000, .tolerance = 0, .predict_rate = false};
    EXPECT_GE(train(problem, further, estimate, on_threads(1)).loss.value, 0.8 * first.loss.value)
        << "seed " << seed;
  });
  EXPECT_GE(std::ranges::count(converged, 1), seeds / 2);
}

TEST(Convergence, AGivenToleranceIsNeverOverridden) {
  const Json hard =
      trained({"target.dim=100", "target.latent_dim=4", "target.means={modes=8,spread=2}",
               "model.basis.noise=0.7", "loss.t=[0.001,5]", "fewshot.tolerance=1e-3"});
  EXPECT_LT(hard["fewshot"]["subspace_error"], 0.005);

  const Json noisy = trained({"target.dim=5", "target.means=[[2],[-2]]", "target.count=20",
                              "fewshot.tolerance=1e-4", "fewshot.steps=200"});
  EXPECT_EQ(noisy["fewshot"]["converged"], false);
  EXPECT_EQ(noisy["fewshot"]["steps"], 200);
  EXPECT_THAT(warnings_of(noisy),
              Contains(HasSubstr("that tolerance needs about estimate.samples")));
}

TEST(Convergence, ABadStartDoesNotSetTheTolerance) {
  const auto from = [](const std::string& basis) -> Json {
    return trained({"target.dim=784", "target.means=[[3,0],[-2,2],[-1,-3]]",
                    "model.basis=" + basis})["fewshot"];
  };
  const Json bad = from("5");
  EXPECT_LT(bad["loss"]["value"], 0.1);
  EXPECT_LT(bad["tolerance"], 1e-4);
  // It comes from a loss that each start's own estimator measures.
  EXPECT_NEAR(from("50")["tolerance"].get<double>() / bad["tolerance"].get<double>(), 1, 0.01);
}

TEST(Convergence, SaddlesDrawAWarningAndMinimaDoNot) {
  const auto saddle = Contains(HasSubstr("saddle"));
  const Settings opposite{"target.dim=6", "target.means=[[2],[-2]]"};
  const Config base = with_settings({}, opposite);
  for (const char* method : {"estimate.method=auto", "estimate.method=exact"}) {
    EXPECT_THAT(warnings_of(trained({"model.basis=0", method}, base)), saddle);
    EXPECT_THAT(warnings_of(trained({"model.means=[[0],[0]]", "fewshot.free=all", method}, base)),
                saddle);
    EXPECT_THAT(
        warnings_of(trained({"model.basis.noise=0.3", "loss.kind=denoising", method}, base)),
        Not(saddle));
  }
  // This Hessian is too large to form.
  const Config large =
      with_settings(base, {"target.dim=1100", "estimate.method=direct", "estimate.samples=512"});
  EXPECT_THAT(warnings_of(trained({"model.basis=0"}, large)), saddle);
  EXPECT_THAT(warnings_of(trained({"loss.kind=denoising", "fewshot.tolerance=100"}, large)),
              Not(saddle));
}

TEST(Convergence, ManyMeansAreMatchedRarely) {
  const Problem problem = with_free_means(mixture(4, 2, 17));
  const auto history = train(problem, {.steps = 11, .tolerance = 0}, {.samples = 256}).history;
  for (const HistoryRow& row : history) {
    EXPECT_EQ(row.means_error.has_value(),
              row.step <= 2 || row.step == 4 || row.step == 8 || row.step == 11);
  }
}

}  // namespace
}  // namespace warmstart::test
