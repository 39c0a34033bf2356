// The claims against values from NumPy and Gauss-Hermite quadrature, to the digits that those have.
#include <gmock/gmock.h>

#include "host/claims/lab.hpp"

namespace warmstart::test {
namespace {

using testing::HasSubstr;

const claims::Lab kLab(2);

/// Every `stride`-th figure from `first` on.
void expect_figures(const Claim& claim, const std::vector<double>& wanted, int digits,
                    std::size_t first = 0, std::size_t stride = 1) {
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const Figure& figure = claim.figures.at(first + i * stride);
    const double last_place =
        std::pow(10, std::floor(std::log10(std::abs(wanted[i]))) + 1 - digits);
    EXPECT_NEAR(figure.value, wanted[i], last_place / 2) << figure.label;
    EXPECT_LT(figure.error, last_place) << figure.label;
  }
}

TEST(Claims, WrongMeansMoveTheMinimum) {
  const Claim gradients = claims::wrong_means_move_the_minimum(kLab);
  expect_figures(gradients, {-2.81e-6, -1.04e-5, -2.21e-6, 4.04e-5}, 3);
  const Claim errors = claims::error_grows_with_the_means(kLab);
  expect_figures(errors, {0.0283, 0.113, 0.452, 1.81}, 3);
  expect_figures(errors, {1.5e-13}, 2, 4);
  EXPECT_EQ(gradients.verdict, "holds");
  EXPECT_EQ(errors.verdict, "holds");
}

TEST(Claims, TheSmallGradientNeedsTheSubspaceLaw) {
  const Claim claim = claims::gradient_is_small_near_zero(kLab);
  expect_figures(claim, {2.97e-6, 7.84e-5}, 3);
  EXPECT_EQ(claim.verdict, "holds under the subspace law only");
}

TEST(Claims, TheConvexSegmentAndTheStepsAcrossIt) {
  expect_figures(claims::convex_segment(kLab), {0.06927, 0.06893}, 4, 0, 2);
  const Claim descent = claims::linear_convergence(kLab);
  expect_figures(descent, {26, 127}, 3, 0, 2);
  EXPECT_THAT(descent.verdict, testing::AllOf(testing::StartsWith("fails"), HasSubstr("factor 2")));
}

TEST(Claims, TableThree) {
  const Claim claim = claims::table_3(kLab);
  expect_figures(claim, {-0.0071, -0.052}, 2, 0, 4);
  expect_figures(claim, {-0.171, -0.468}, 3, 8, 4);
  expect_figures(claim, {0.0011}, 2, 2);
  expect_figures(claim, {0.0338, 0.0688, 0.150}, 3, 6, 4);
  EXPECT_THAT(claim.verdict, HasSubstr("holds"));
}

// Each reading has 16 figures. The values are from jax.hessian on Gauss-Hermite nodes.
TEST(Claims, TableFourUnderBothReadings) {
  const Claim claim = claims::table_4(kLab);
  expect_figures(claim, {-0.069, -0.12, -0.26, -0.57}, 2, 0, 4);
  expect_figures(claim, {-0.0048}, 2, 2);
  expect_figures(claim, {-0.047, -0.084, -0.19, -0.37}, 2, 16, 4);
  expect_figures(claim, {-0.0022, 0.00058, 0.0013, 0.0035}, 2, 18, 4);
  EXPECT_THAT(claim.verdict,
              testing::MatchesRegex("holds for a full-rank .* 8 of .*; fails .* 5 do"));
}

TEST(Claims, TableTwoUnderBothReadings) {
  const Claim claim = claims::table_2(kLab);
  expect_figures(claim, {-0.069, -0.10, -0.24, -0.54}, 2, 0, 4);
  expect_figures(claim, {-0.0057}, 2, 2);
  expect_figures(claim, {-0.028, -0.049, -0.10, -0.18}, 2, 16, 4);
  expect_figures(claim, {-0.00081, 0.00047, 0.0010, 0.0029}, 2, 18, 4);
  EXPECT_THAT(claim.verdict,
              testing::MatchesRegex("fails for a full-rank .* 7 of .*; fails .* 4 do"));
}

TEST(Claims, TheErrorIsLinearInTheMeansAndFallsAsTheRootOfThePoints) {
  const Claim claim = claims::error_from_means_and_points(kLab);
  expect_figures(claim, {1.35e-5, 1.35e-4, 1.31e-3, 0.993}, 3);
  EXPECT_NEAR(claim.figures.back().value, -0.5, 0.05);
  EXPECT_EQ(claim.verdict, "holds");
}

TEST(Claims, TheRadiusOfTheoremG3) {
  const Claim claim = claims::convex_radius_for_many_modes(kLab);
  // The convex segment of Example 6.4 ends at 0.06927.
  EXPECT_NEAR(claim.figures[1].value, (0.12 - 0.06927) * std::sqrt(2.0), 1e-4);
  expect_figures(claim, {0.0034, 0.072, 0.029, 0.50}, 2);
  EXPECT_THAT(claim.verdict, testing::StartsWith("holds"));
}

TEST(Claims, JointDescentStopsInAValley) {
  // The other value, 0.11696, comes from longer steps; the place moves in its fifth digit with
  // them.
  const Claim claim = claims::joint_descent_stops_short(kLab);
  expect_figures(claim, {0.12, 0.11696}, 3);
  EXPECT_NEAR(claim.figures[1].value, 0.11696, 3e-5);
  // The valley's floor is all but as low as the true minimum, whose loss is 0.
  EXPECT_GT(claim.figures[2].value, 0);
  EXPECT_LT(claim.figures[2].value, 1e-9 * kLab.exact(claims::paper(0.07)).loss.value);
  EXPECT_THAT(claim.verdict, HasSubstr("flat valley"));
}

TEST(Claims, AlphaIsTheLeastEigenvalueWhenSamplesLieAlongTheBasis) {
  // Two separate computations: a Riemann sum of the paper's formula, and the kernels.
  const Claim claim = claims::squared_and_cross_terms(kLab);
  EXPECT_NEAR(claim.figures[0].value, claim.figures[1].value, 1e-12);
  EXPECT_NEAR(claim.figures.back().value, 1, 0.02);  // M is linear in V - A
}

TEST(Claims, CurvatureFadesAsTheFourthPowerOfTheSignal) {
  // For large t, g tends to (mu^2 + 1) a^2 z, and the Hessian is quadratic in g.
  EXPECT_NEAR(claims::curvature_fades_with_time(kLab).figures.back().value, 4, 0.01);
}

TEST(Radius, BracketsTheUnresolvedBand) {
  const auto verdict_at = [](double x) {
    return x < 0.3 ? Verdict::kConvex : (x < 0.4 ? Verdict::kUnresolved : Verdict::kNonconvex);
  };
  const Radius radius = find_radius(Verdict::kConvex, {1, 7, 1e-4}, verdict_at);
  EXPECT_THAT(radius.low, testing::AllOf(testing::Gt(0.2999), testing::Lt(0.3)));
  EXPECT_THAT(radius.high.value(), testing::AllOf(testing::Ge(0.4), testing::Lt(0.4001)));
  EXPECT_FALSE(find_radius(Verdict::kConvex, {0.35, 7, 1e-4}, verdict_at).high);
  EXPECT_EQ(find_radius(Verdict::kConvex, {0.2, 7, 1e-4}, verdict_at).low, 0.2);
}

}  // namespace
}  // namespace warmstart::test
