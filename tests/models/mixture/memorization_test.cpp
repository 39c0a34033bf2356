// Reverse paths from given points, and the share of generated points that are memorised.
#include "host/models/score/nearest.hpp"
#include "tests/support/experiments.hpp"
#include "tests/support/problems.hpp"
#include "tests/support/program.hpp"
#include "warmstart/sample.hpp"

namespace warmstart::test {
namespace {

TEST(Memorised, MeansUnderAThirdAsFarAsTheSecondNearest) {
  const Matrix samples{{0.9}, {1.1}, {2}, {3.1}, {-1.9}, {-2.1}};
  EXPECT_EQ(memorized_share(samples, Matrix{{0}, {4}}, 2), 0.5);
  EXPECT_EQ(memorized_share(samples, Matrix{{0}, {4}, {0}}, 2), 0.5)
      << "a repeat is no second point";
  EXPECT_EQ(memorized_share(samples.array() + 1e9, Matrix{{1e9}, {1e9 + 4}}, 2), 0.5);
}

TEST_F(Program, AMixtureOnItsOwnPointsMemorisesAndTheTruthDoesNot) {
  write("s.toml", R"(
    data.points = [[3, 0, 0, 1], [0, 3, 0, 1], [0, 0, 3, -1]]
    model.basis = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    model.means = [[3, 0, 0, 1], [0, 3, 0, 1], [0, 0, 3, -1]]
    model.factors = 0
    sample = { from = "model", count = 200 })");
  const nlohmann::json copies = json_of("sample s.toml")["memorized"];
  EXPECT_EQ(copies["value"], 1);
  EXPECT_NEAR(copies["low"], std::pow(0.025, 1.0 / 200), 1e-12);

  const nlohmann::json fresh = json_of("sample --set data.count=20")["memorized"];
  EXPECT_NEAR(fresh["value"], fresh["chance"], 4 * std::sqrt(2 * 0.25 / 10'000));
  EXPECT_LT(fresh["high"], 0.2);
}

TEST(Start, PathsOfOneGaussianForgetItAtTheKnownRate) {
  // N(0, 1) is stationary, so the reverse process is the forward one.
  const Model model{.basis = Matrix{{1}, {0}}, .means = Matrix{{0}}, .weights = {}};
  constexpr int kCount = 40'000;
  const Reverse reverse{.t_low = 0.2, .t_high = 0.9, .start = Matrix{{3, 2}}.replicate(kCount, 1)};
  const Matrix x = sample_model(model, reverse, kCount, 0);
  // Outside the basis it is a bridge to zero.
  const Vector mean{{3 * std::exp(-0.7), 2 * std::sinh(0.2) / std::sinh(0.9)}};
  const Vector variance{{-std::expm1(-1.4), 2 * std::sinh(0.2) * std::sinh(0.7) / std::sinh(0.9)}};
  EXPECT_TRUE(near(x.colwise().mean().transpose(), mean, 4 / std::sqrt(kCount)));
  EXPECT_TRUE(near((x.rowwise() - mean.transpose()).cwiseAbs2().colwise().mean().transpose(),
                   variance, 4 * std::sqrt(2.0 / kCount)));
}

TEST(Start, TwinPathsEndInTheSameModeAsOftenAsThePosteriorSays) {
  // A path from x ends in the first mode with its posterior probability, 1 / (1 + exp(-2 m x)).
  for (const double t : {2.5, 3.46622, 4.5}) {
    const double m = 32 * std::exp(-t);
    double wanted = 0;
    for (int i = -800; i <= 800; ++i) {
      const double p = 1 / (1 + std::exp(-2 * m * (m + i / 100.0)));
      wanted += (p * p + (1 - p) * (1 - p)) * std::exp(-i * i / 2e4) /
                (100 * std::sqrt(2 * std::numbers::pi));
    }
    const Json found =
        example_result("sample", "speciation",
                       {"sample.count=40000", fmt::format("sample.t=[0.001, {}]", t)})["same_mode"];
    EXPECT_NEAR(found["value"], wanted, found["high"].get<double>() - found["low"].get<double>());
  }
}

TEST_F(Program, BadStartsAreRefusedByName) {
  expect_refusals("sample",
                  {{"--set sample.start=[[1,2]]", "sample.start", "dim = 8"},
                   {"--set sample.start=data --set sample.paths=3", "sample.count", "multiple"},
                   {"--set sample.paths=2", "sample.start", "sample.paths"},
                   {"--set sample.start=missing.npy", "sample.start", "missing.npy"}});
}

}  // namespace
}  // namespace warmstart::test
