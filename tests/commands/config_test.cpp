// What the keys of an experiment file mean.
#include "host/commands/hessian/command.hpp"
#include "host/config/examples.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/problems.hpp"
#include "tests/support/scratch.hpp"

namespace warmstart::test {
namespace {

class Keys : public Scratch {
 protected:
  PointExperiment load(const std::string& text) {
    config_ = read_config(write("run.toml", text));
    return load_hessian_experiment(config_, 2);
  }
  Problem problem(const std::string& text) { return load(text).problem; }

  Config config_;
};

TEST_F(Keys, DefaultsAreTheDocumentedOnes) {
  const PointExperiment experiment =
      load("data = { dim = 3, means = [[1, 2], [3, 4]], weights = [1, 3] }");
  const Problem& p = experiment.problem;
  EXPECT_LT(orthonormality_error(p.data.basis), 1e-15);
  EXPECT_TRUE(near(p.model.basis, p.data.basis, 0));
  EXPECT_TRUE(near(p.model.means, Matrix{{1, 2}, {3, 4}}, 0));
  EXPECT_TRUE(near(p.model.weights, Vector{{1, 3}}, 0));
  EXPECT_EQ(p.loss.kind, LossKind::kScore);
  EXPECT_EQ(p.loss.t_high, 0.5);
  EXPECT_EQ(experiment.estimate.samples, kAutoSamples);
  EXPECT_EQ(problem("data = { dim = 3, means = [1, 2], weights = [1, 3] }\n"
                    "model.means = [1, 2, 3]")
                .model.weights.size(),
            0);
}

TEST_F(Keys, AFlatListIsAColumnUnlessItFitsOneMode) {
  EXPECT_EQ(problem("data = { basis = [0.6, 0.8], means = [4, -4] }").data.means.rows(), 2);
  EXPECT_EQ(problem("data = { dim = 3, latent_dim = 2, means = [4, -4] }").data.means.rows(), 1);
}

TEST_F(Keys, RandomValuesHaveTheirStatedSizeAndFollowTheDataSeedAlone) {
  const std::string text =
      "model.basis = { scale = 2, noise = 0.5 }\n"
      "[data]\ndim = 2000\nlatent_dim = 10\nmeans = { modes = 1000, spread = 3 }\n";
  const Problem p = problem(text);
  EXPECT_NEAR(p.data.means.norm() / 100, 3, 0.1);
  EXPECT_NEAR((p.model.basis - 2 * p.data.basis).norm() / std::sqrt(10), 0.5, 0.0125);
  EXPECT_TRUE(near(problem("estimate.seed = 5\n" + text).model.basis, p.model.basis, 0));
  EXPECT_GT((problem(text + "seed = 5").model.basis - p.model.basis).norm(), 1);
}

TEST_F(Keys, AFiniteDrawFollowsTheMixture) {
  const Problem p =
      problem("data = { dim = 2, means = [50, 0, -50], weights = [1, 0, 3], count = 40000 }");
  EXPECT_EQ(p.loss.kind, LossKind::kDenoising);
  const auto z = p.data.latents.array();
  EXPECT_NEAR((z > 0).count(), 10'000, 450);
  EXPECT_NEAR((z.abs() - 50).square().mean(), 1, 0.04);
}

TEST_F(Keys, RowsOfAFileCanBeChosenScaledAndCentred) {
  write("in/x.csv", "0,0\n2,4\n9,9\n4,8\n8,12\n6,6\n");
  write("in/y.csv", "1\n1\n0\n2\n1\n2\n");
  const Problem p = problem(
      "data.points = { file = 'in/x.csv', labels = 'in/y.csv', classes = [1, 2], skip = 1, rows = "
      "2, divide = 2, center = true }\n"
      "model = { basis = 'pca', means = [[1]] }");
  EXPECT_TRUE(near(p.data.points, Matrix{{-0.5, -1}, {0.5, 1}}, 0));
  EXPECT_TRUE(near(p.model.basis, Vector{{1, 2}} / std::sqrt(5), 1e-15));
}

TEST_F(Keys, PrincipalDirectionsComeInOrderOfVariance) {
  for (const std::string padding : {"", ",0,0,0"}) {  // more points than dimensions, and fewer
    std::string rows;
    for (const char* row : {"6,5", "4,5", "5,8", "5,2"}) rows += row + padding + "\n";
    write("x.csv", rows);
    const Problem p = problem("data.points = 'x.csv'\nmodel = { basis = 'pca', means = [[0, 0]] }");
    EXPECT_TRUE(near(p.model.basis.topRows(2), Matrix{{0, 1}, {1, 0}}, 1e-14));
  }
}

TEST_F(Keys, TheConstraintMovesOnlyABasisThatWasAskedForRoughly) {
  const std::string text = "data = { dim = 2, means = [1] }\nmodel.constraint = 'orthonormal'\n";
  const PointExperiment noisy = load(text + "model.basis = { noise = 0.5 }");
  EXPECT_LT(orthonormality_error(noisy.problem.model.basis), 1e-14);
  EXPECT_EQ(config_.warnings.size(), 1);
  EXPECT_LT(orthonormality_error(problem(text + "model.basis = [0.70711, 0.70711]").model.basis),
            1e-14);
  EXPECT_THROW(exact(problem(text + "model.basis = [1, 1]")), std::invalid_argument);
}

TEST_F(Keys, CountsAreSixtyFourBits) {
  const std::string text = "data = { dim = 2, means = [1] }\n";
  EXPECT_EQ(load(text + "estimate.samples = 1e12").estimate.samples, 1'000'000'000'000);
  EXPECT_EQ(load(text + "estimate.samples = 9007199254740993").estimate.samples, (1ULL << 53) + 1);
  EXPECT_EQ(load(text + "estimate.seed = '18446744073709551615'").estimate.seed, ~0ULL);
}

TEST(Examples, AreTheFilesOfTheRepository) {
  EXPECT_GE(examples().size(), 5);
  for (const Example& example : examples()) {
    EXPECT_EQ(example.text,
              contents(data_file("../../examples/" + std::string(example.name) + ".toml")));
    EXPECT_TRUE(example.text.starts_with("# "));
  }
}

}  // namespace
}  // namespace warmstart::test
