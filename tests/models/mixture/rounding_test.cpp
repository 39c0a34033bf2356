// Measures the arithmetic's error on the same samples, and holds it against what results report.
#include "tests/support/backends.hpp"
#include "tests/support/problems.hpp"
#include "tests/support/reference.hpp"

namespace warmstart::test {
namespace {

std::vector<std::pair<std::string, Problem>> awkward_problems() {
  const Problem plain = mixture(4, 2, 3);
  std::vector<std::pair<std::string, Problem>> problems;
  const auto add = [&](const std::string& name, const Problem& problem) {
    problems.emplace_back(name, problem);
    problems.emplace_back(name + ", free means", with_free_means(problem));
  };
  add("plain", plain);
  add("t = 1e-4", at_time(plain, 1e-4));
  add("t = 10", at_time(plain, 10));
  add("distant modes", mixture(4, 2, 3, 0, 100));
  add("factors that every sample shares", at_time(one_gaussian(0.8, 4, 2), 0.37));

  Problem problem = plain;
  problem.loss = {LossKind::kDenoising, 1e-3, 5};
  add("a wide range of t", problem);

  problem = plain;
  problem.model.basis = problem.data.basis + 1e-6 * problem.model.basis;
  add("almost at the minimum", problem);

  problem = plain;
  problem.data.means.row(0).array() += 100;
  problem.model.means = problem.data.means;
  add("close modes far from the centre", problem);

  problem = plain;
  problem.data.means.array() += 100;
  problem.model = {problem.data.basis * 1.001, problem.data.means, {}};
  add("a centre far from the origin", problem);

  problem = mixture(2, 1, 2);
  problem.data.means = problem.model.means = Matrix{{4}, {-4}};
  for (const int t : {10, 15, 20})
    add("opposite modes, t = " + std::to_string(t), at_time(problem, t));
  return problems;
}

void expect_within_rounding(const HessianResult& result, double loss, const Vector& gradient,
                            const Matrix& hessian, double noise = 0) {
  EXPECT_NEAR(result.loss.value, loss, result.loss.rounding);
  EXPECT_TRUE(near(result.gradient, gradient, result.gradient_norm.rounding));
  EXPECT_TRUE(near(dense(result), hessian, result.rounding_floor + noise));
}

TEST_P(EveryBackend, MixedPrecisionStaysWithinItsReportedRounding) {
  for (const auto& named : awkward_problems()) {
    SCOPED_TRACE(named.first);
    const auto in_float64 = [&](std::uint64_t seed) {
      return on_cpu(named.second, plain({.method = Method::kDirect,
                                         .precision = Precision::kDouble,
                                         .samples = 32'768,
                                         .seed = seed,
                                         .closed_form = false}));
    };
    const HessianResult wanted = in_float64(1);
    // Rounding to TF32 is random, so it belongs to the sampling error and not to the floor. It adds
    // at most TF32's resolution times that error.
    const bool tensor_cores = backend().name() == "cuda";
    const double noise = tensor_cores ? 0x1p-10 * norm(dense(in_float64(2)) - dense(wanted)) : 0;
    expect_within_rounding(estimate(named.second, 32'768, Precision::kMixed, Method::kDirect),
                           wanted.loss.value, wanted.gradient, dense(wanted), noise);
  }
}

/// Once the control has taken the bulk from the sums, the floor is lower.
TEST_P(EveryDevice, ControlledRunsStayWithinTheirReportedRounding) {
  auto problems = awkward_problems();
  for (const double high : {0.02, 0.2, 2.0}) {
    Problem problem = mixture(8, 5, 5, 0, 2);
    problem.loss = {LossKind::kScore, 0.02, high};
    problems.emplace_back("up to t = " + std::to_string(high), problem);
    problems.emplace_back("the same, with free means", with_free_means(problem));
  }
  for (const auto& [name, problem] : problems) {
    SCOPED_TRACE(name);
    EstimateOptions options{
        .precision = Precision::kMixed, .samples = 32'768, .closed_form = false, .control = true};
    const HessianResult found = hessian_on(backend(), problem, options);
    options.precision = Precision::kDouble;
    const HessianResult wanted = on_cpu(problem, options);
    options.seed = 1;
    const double noise = backend().name() == "cuda"
                             ? 0x1p-10 * norm(dense(on_cpu(problem, options)) - dense(wanted))
                             : 0;
    expect_within_rounding(found, wanted.loss.value, wanted.gradient, dense(wanted), noise);
  }
}

TEST_P(EveryDevice, Float64StaysWithinItsReportedRounding) {
  for (const auto& named : awkward_problems()) {
    SCOPED_TRACE(named.first);
    const auto wanted =
        reference::by_dual_numbers(named.second, reference::draw(named.second, 1, 0, 100));
    expect_within_rounding(estimate(named.second, 100, Precision::kDouble, Method::kDirect),
                           wanted.loss, wanted.gradient, wanted.hessian);
  }
}

TEST(Rounding, FloorOfAnOrdinaryProblemIsNearItsNominalSize) {
  for (const Precision precision : {Precision::kMixed, Precision::kDouble}) {
    const HessianResult result =
        on_cpu(mixture(8, 5, 5), plain({.precision = precision, .samples = 10'000}));
    const double nominal = (precision == Precision::kMixed ? 2e-5 : 1e-13) * norm(dense(result));
    EXPECT_GE(result.rounding_floor, nominal);
    EXPECT_LE(result.rounding_floor, 1.5 * nominal);
  }
}

}  // namespace
}  // namespace warmstart::test
