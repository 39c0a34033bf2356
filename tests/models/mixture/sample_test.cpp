// Draws of x_t, and the reverse process.
#include "warmstart/sample.hpp"

#include "tests/support/problems.hpp"
#include "tests/support/reference.hpp"

namespace warmstart::test {
namespace {

TEST(Sample, DataDrawsAreTheReferences) {
  std::vector<Problem> problems(4, mixture(5, 2, 3));
  problems[0].data.weights = Vector{{1, 0, 3}};
  problems[1].data.law = problems[3].data.law = Law::kSubspace;
  problems[1].loss.t_high = 2;
  problems[2].data.latents = problems[3].data.latents = mixture(5, 2, 4).data.means;
  for (const Problem& problem : problems) {
    const Matrix samples = sample_data(problem.data, problem.loss, 300, 9);
    const auto wanted = reference::draw(problem, 9, 0, 300);
    for (Index i = 0; i < 300; ++i) {
      EXPECT_TRUE(near(samples.row(i).transpose(), wanted[i].x.cast<double>(), 1e-13));
    }
  }
}

TEST(Sample, TheTrueModelGeneratesTheMixture) {
  constexpr Index kCount = 100'000;
  const Matrix basis = mixture(5, 2, 1).data.basis;
  const Model model{basis, Matrix{{8, 0}, {-6, 6}, {-4, -8}}, Vector{{0.5, 0.3, 0.2}}};
  const Reverse reverse;
  const Matrix x = sample_model(model, reverse, kCount, 0);
  const Matrix z = times(x, basis);
  const Matrix means = std::exp(-reverse.t_low) * model.means;

  std::array<std::vector<Index>, 3> members;
  for (Index i = 0; i < kCount; ++i) {
    Index mode = 0;
    (means.rowwise() - z.row(i)).rowwise().squaredNorm().minCoeff(&mode);
    members[mode].push_back(i);
  }
  for (Index k = 0; k < 3; ++k) {  // each within five standard errors
    const auto count = static_cast<double>(members[k].size());
    const Matrix offsets = z(members[k], Eigen::indexing::all).rowwise() - means.row(k);
    EXPECT_NEAR(count / kCount, model.weights(k), 5 * std::sqrt(0.25 / kCount));
    EXPECT_LT(offsets.colwise().mean().cwiseAbs().maxCoeff(), 5 / std::sqrt(count));
    EXPECT_TRUE(
        near(inner(offsets, offsets) / count, Matrix::Identity(2, 2), 5 * std::sqrt(2 / count)));
  }
  const double variance = -std::expm1(-2 * reverse.t_low);
  EXPECT_NEAR((x - outer(z, basis)).squaredNorm() / (3 * kCount), variance,
              5 * variance * std::sqrt(2.0 / (3 * kCount)));
}

TEST(Sample, AnyLinearModelFollowsItsVarianceEquation) {
  // With one mode at zero, the variance along a column of length v obeys
  // d var / d tau = 2 (1 + 2 (c v^2 - 1 / sigma^2)) var + 2. Outside the basis, v = 0.
  std::mt19937_64 random(0);
  const Reverse reverse{0.05, 0.7, 100, false, gaussian(20'000, 2, random)};
  const Matrix x = sample_model({Matrix{{0.8}, {0}}, Matrix{{0}}, {}}, reverse, 20'000, 0);
  for (const Index axis : {0, 1}) {
    double variance = 1;
    for (int i = 0; i < 65'000; ++i) {
      const double c = 1 / std::expm1(2 * (0.7 - 1e-5 * i));
      variance += 1e-5 * (2 * (1 + 2 * (c * (axis == 0 ? 0.64 : 0) - c - 1)) * variance + 2);
    }
    EXPECT_NEAR(x.col(axis).squaredNorm() / 20'000, variance, 0.05 * variance);
  }
}

TEST(Sample, DenoisingGivesThePosteriorMean) {
  const Model model{Matrix{{1}, {0}}, Matrix{{0}}, {}};
  const Matrix noisy = sample_model(model, {0.5, 4, 10, false}, 5, 0);
  const Matrix clean = sample_model(model, {0.5, 4, 10, true}, 5, 0);
  EXPECT_TRUE(near(clean.col(0), std::exp(-0.5) * noisy.col(0), 1e-13));
  EXPECT_EQ(clean.col(1).norm(), 0);
}

TEST(Sample, DependsOnNeitherThreadsNorCount) {
  const Model model = mixture(6, 2, 3).model;
  const Matrix many =
      sample_model(model, {0.1, 5, 20}, 700, 3, {.backend = BackendChoice::kCpu, .threads = 3});
  EXPECT_TRUE(near(
      sample_model(model, {0.1, 5, 20}, 700, 3, {.backend = BackendChoice::kCpu, .threads = 1}),
      many, 0));
  EXPECT_TRUE(near(sample_model(model, {0.1, 5, 20}, 9, 3), many.topRows(9), 1e-12));
}

}  // namespace
}  // namespace warmstart::test
