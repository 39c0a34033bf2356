// Every case of data/diffusion.json, whose values come from NumPy and Gauss-Hermite quadrature.
#include "tests/support/backends.hpp"
#include "tests/support/experiments.hpp"
#include "tests/support/given.hpp"
#include "tests/support/problems.hpp"

namespace warmstart::test {
namespace {

struct Golden {
  std::string id;
  Problem problem;
  Matrix x;  // the samples, if the case is not an expectation
  double loss;
  Vector gradient;
  Vector eigenvalues;
  Matrix hessian;  // empty for the larger cases

  [[nodiscard]] double scale() const { return eigenvalues.cwiseAbs().maxCoeff(); }
};

std::vector<Golden> golden_cases(bool given_samples) {
  const Json file = Json::parse(contents(data_file("diffusion.json")));
  std::vector<Golden> cases;
  for (const Json& entry : file.at("cases")) {
    if (entry.contains("x") != given_samples) continue;
    const auto at = [&](const char* key) { return matrix_of(entry.value(key, Json())); };
    Problem problem{{at("data_basis"),
                     at("data_means"),
                     at("data_weights"),
                     entry["law"] == "forward" ? Law::kForward : Law::kSubspace,
                     {},
                     {}},
                    {at("model_basis"), at("model_means"), at("model_weights"), entry["symmetric"],
                     entry["free"] == "all" ? FreeBlocks{true, true} : FreeBlocks{true}},
                    {LossKind::kTeacher, entry["t"], entry["t"]}};
    if (entry.contains("x0")) {
      problem.data = {};
      problem.data.points = at("x0");
      problem.loss.kind = LossKind::kDenoising;
    }
    cases.push_back({entry["id"], problem, at("x"), entry["loss"], at("gradient"),
                     at("eigenvalues"), at("hessian")});
  }
  EXPECT_EQ(cases.size(), given_samples ? 2 : 14);
  return cases;
}

TEST_P(EveryBackend, GivenSamplesMatchTheGoldenValues) {
  for (const Golden& golden : golden_cases(true)) {
    for (const bool wide : {false, true}) {
      SCOPED_TRACE(golden.id + (wide ? " double" : " mixed"));
      SampledProblem sampled(golden.problem, {});
      sampled.job.double_precision = wide;
      const Vector moments = moments_at(backend(), sampled, golden.x);
      const double tolerance = wide ? 1e-13 : 2e-5;
      EXPECT_NEAR(moments(kernels::SumLayout::loss), golden.loss, tolerance * golden.loss);
      EXPECT_TRUE(near(assemble_gradient(sampled, moments), golden.gradient,
                       tolerance * golden.gradient.norm()));
      EXPECT_TRUE(
          near(assemble_hessian(sampled, moments)[0], golden.hessian, tolerance * golden.scale()));
    }
  }
}

TEST(Golden, ExactMethodMatchesEveryExpectation) {
  for (const Golden& golden : golden_cases(false)) {
    SCOPED_TRACE(golden.id);
    const HessianResult result = exact(golden.problem);
    const double tolerance = 2e-9 * golden.scale();  // each side is good to 1e-9
    EXPECT_NEAR(result.loss.value, golden.loss, tolerance);
    EXPECT_TRUE(near(result.gradient, golden.gradient, tolerance));
    EXPECT_TRUE(near(all_eigenvalues(result), golden.eigenvalues, tolerance));
    EXPECT_LE(width(result.hessian.smallest), 2.1e-9 * golden.scale());
    if (golden.hessian.size() > 0) {
      EXPECT_TRUE(near(dense(result), golden.hessian, tolerance));
    }
  }
}

TEST_P(EveryDevice, SamplingMatchesEveryGoldenExpectation) {
  for (const Golden& golden : golden_cases(false)) {
    for (const Method method : {Method::kReduced, Method::kDirect}) {
      SCOPED_TRACE(golden.id + (method == Method::kDirect ? " direct" : " reduced"));
      const HessianResult result = estimate(golden.problem, 100'003, Precision::kMixed, method);
      const Measured& loss = result.loss;
      const Measured& gradient = result.gradient_norm;
      EXPECT_NEAR(loss.value, golden.loss, 5 * loss.standard_error.value() + loss.rounding);
      EXPECT_LE(loss.standard_error.value(), 0.02 * golden.loss + loss.rounding);
      EXPECT_TRUE(near(result.gradient, golden.gradient,
                       5 * gradient.standard_error.value() + gradient.rounding));
      EXPECT_LE((all_eigenvalues(result) - golden.eigenvalues).cwiseAbs().maxCoeff(),
                0.04 * golden.scale());
      // A 95% interval misses now and then, but not by its own width.
      const Interval& smallest = result.hessian.smallest;
      EXPECT_NEAR(smallest.value, golden.eigenvalues(0), 1.5 * width(smallest));
      EXPECT_LT(width(smallest), 0.08 * golden.scale());
    }
  }
}

}  // namespace
}  // namespace warmstart::test
