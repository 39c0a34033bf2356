// The claims against values from NumPy and Gauss-Hermite quadrature, to the digits that those have.
#include <gmock/gmock.h>

#include "host/claims/lab.hpp"
#include "tests/support/program.hpp"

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

void expect_convex_segment_and_steps_across_it(const Claim& segment, const Claim& descent) {
  expect_figures(segment, {0.06927, 0.06893}, 4, 0, 2);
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
void expect_table_4_under_both_readings(const Claim& claim) {
  expect_figures(claim, {-0.069, -0.12, -0.26, -0.57}, 2, 0, 4);
  expect_figures(claim, {-0.0048}, 2, 2);
  expect_figures(claim, {-0.047, -0.084, -0.19, -0.37}, 2, 16, 4);
  expect_figures(claim, {-0.0022, 0.00058, 0.0013, 0.0035}, 2, 18, 4);
  EXPECT_THAT(claim.verdict,
              testing::MatchesRegex("holds for a full-rank .* 8 of .*; fails .* 5 do"));
}

void expect_table_2_under_both_readings(const Claim& claim) {
  expect_figures(claim, {-0.069, -0.10, -0.24, -0.54}, 2, 0, 4);
  expect_figures(claim, {-0.0057}, 2, 2);
  expect_figures(claim, {-0.028, -0.049, -0.10, -0.18}, 2, 16, 4);
  expect_figures(claim, {-0.00081, 0.00047, 0.0010, 0.0029}, 2, 18, 4);
  EXPECT_THAT(claim.verdict,
              testing::MatchesRegex("fails for a full-rank .* 7 of .*; fails .* 4 do"));
}

void expect_error_linear_in_means_and_falling_as_root_of_points(const Claim& claim) {
  expect_figures(claim, {1.35e-5, 1.35e-4, 1.31e-3, 0.993}, 3);
  EXPECT_NEAR(claim.figures.back().value, -0.5, 0.05);
  EXPECT_EQ(claim.verdict, "holds");
}

void expect_radius_of_theorem_g3(const Claim& claim) {
  // The convex segment of Example 6.4 ends at 0.06927.
  EXPECT_NEAR(claim.figures[1].value, (0.12 - 0.06927) * std::sqrt(2.0), 1e-4);
  expect_figures(claim, {0.0034, 0.072, 0.029, 0.50}, 2);
  EXPECT_THAT(claim.verdict, testing::StartsWith("holds"));
}

void expect_joint_descent_to_stop_in_a_valley(const Claim& claim) {
  // The other value, 0.11696, comes from longer steps; the place moves in its fifth digit with
  // them.
  expect_figures(claim, {0.12, 0.11696}, 3);
  EXPECT_NEAR(claim.figures[1].value, 0.11696, 3e-5);
  // The valley's floor is all but as low as the true minimum, whose loss is 0.
  EXPECT_GT(claim.figures[2].value, 0);
  EXPECT_LT(claim.figures[2].value, 1e-9 * kLab.exact(claims::paper(0.07)).loss.value);
  EXPECT_THAT(claim.verdict, HasSubstr("flat valley"));
}

void expect_alpha_to_be_the_least_eigenvalue(const Claim& claim) {
  // Two separate computations: a Riemann sum of the paper's formula, and the kernels.
  EXPECT_NEAR(claim.figures[0].value, claim.figures[1].value, 1e-12);
  EXPECT_NEAR(claim.figures.back().value, 1, 0.02);  // M is linear in V - A
}

/// These take long, so one run of the program serves them all.
TEST_F(Program, TheDiffusionClaimsHaveTheirKnownFigures) {
  const Outcome outcome = run("claims diffusion --out a");
  ASSERT_EQ(outcome.status, 0);
  const auto result = nlohmann::json::parse(contents(path("a/result.json")));
  std::vector<Claim> found;
  for (const nlohmann::json& entry : result["claims"]) {
    Claim& claim = found.emplace_back();
    claim.verdict = entry["verdict"];
    EXPECT_THAT(outcome.out, HasSubstr(claim.verdict));
    for (const nlohmann::json& figure : entry["figures"])
      claim.figures.push_back({figure["label"], "", figure["value"], figure["error"]});
  }
  ASSERT_EQ(found.size(), 13);
  expect_alpha_to_be_the_least_eigenvalue(found[3]);
  expect_convex_segment_and_steps_across_it(found[4], found[5]);
  expect_error_linear_in_means_and_falling_as_root_of_points(found[7]);
  expect_table_2_under_both_readings(found[8]);
  expect_table_4_under_both_readings(found[10]);
  expect_joint_descent_to_stop_in_a_valley(found[11]);
  expect_radius_of_theorem_g3(found[12]);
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
