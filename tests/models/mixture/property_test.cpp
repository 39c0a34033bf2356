// Properties that hold for every problem, on random ones.
#include "host/models/mixture/assembly.hpp"
#include "host/models/mixture/exact/quadrature.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/problems.hpp"
#include "tests/support/properties.hpp"
#include "tests/support/reference.hpp"

namespace warmstart::test {
namespace {

/// Any source, law, loss, weights, symmetry and choice of free parameters. A is not orthonormal.
Problem any_problem(int most_dim, int most_latent, int most_modes) {
  std::mt19937_64 random(between(0, 1 << 30));
  const int latent = between(1, most_latent);
  const int dim = between(latent, most_dim);
  const auto weights = [&](Index modes) {
    return coin() ? Vector() : Vector(gaussian(modes, 1, random).array().exp());
  };
  const auto basis = [&] { return Matrix(gaussian(dim, latent, random) / std::sqrt(dim)); };

  Problem problem;
  Model& model = problem.model;
  model.basis = basis();
  model.symmetric = between(0, 3) == 0;
  model.means = gaussian(model.symmetric ? 1 : between(1, most_modes), latent, random);
  model.weights = weights(model.symmetric ? 2 : model.means.rows());
  model.free = coin() ? FreeBlocks{true, true} : FreeBlocks{true};

  Data& data = problem.data;
  const int source = between(0, 3);
  if (source == 0) {
    data.points = gaussian(between(1, 4), dim, random);
  } else {
    data.basis = basis();
    data.means = gaussian(between(1, most_modes), latent, random);
    data.weights = weights(data.means.rows());
    if (source == 1) data.latents = gaussian(between(1, 4), latent, random);
  }
  problem.loss.kind = source == 0 || coin() ? LossKind::kDenoising : LossKind::kTeacher;
  if (problem.loss.kind == LossKind::kTeacher && coin()) data.law = Law::kSubspace;
  problem.loss.t_low = 0.1 * between(2, 12);
  problem.loss.t_high = problem.loss.t_low + (between(0, 2) == 0 ? 0.7 : 0);
  return problem;
}

TEST_P(EveryBackend, DerivativesMatchFiniteDifferencesOfTheReference) {
  EXPECT_TRUE(holds([&] {
    const Problem problem = any_problem(5, 3, 3);
    const int samples = between(1, 3);
    const int seed = between(0, 1000);
    const auto wanted =
        reference::by_finite_differences(problem, reference::draw(problem, seed, 0, samples));
    const HessianResult result =
        estimate(problem, samples, Precision::kDouble, Method::kDirect, seed);
    const double tolerance = 1e-7 * (norm(wanted.hessian) + wanted.loss);  // the differences' error
    RC_ASSERT(std::abs(result.loss.value - wanted.loss) <= 1e-12 * wanted.loss);
    RC_ASSERT(norm(result.gradient - wanted.gradient) <= tolerance);
    RC_ASSERT(norm(dense(result) - wanted.hessian) <= tolerance);
  }));
}

TEST(Property, SquaredAndCrossTermsMatchTheReference) {
  EXPECT_TRUE(holds([&] {
    const Problem problem = any_problem(5, 3, 3);
    const auto wanted = reference::by_dual_numbers(problem, reference::draw(problem, 0, 0, 20));
    const HessianResult result = on_cpu(problem, plain({.method = Method::kDirect,
                                                        .precision = Precision::kDouble,
                                                        .samples = 20,
                                                        .terms = true,
                                                        .closed_form = false}));
    const double tolerance = 1e-12 * (norm(wanted.hessian) + norm(wanted.squared));
    RC_ASSERT(norm(result.dense(result.squared.value()) - wanted.squared) <= tolerance);
    RC_ASSERT(norm(result.dense(result.cross.value()) - (wanted.hessian / 2 - wanted.squared)) <=
              tolerance);
  }));
}

TEST_P(EveryDevice, ReducedAgreesWithDirectAndWithQuadrature) {
  EXPECT_TRUE(holds([&] {
    const Problem problem = any_problem(8, 2, 2);
    const HessianResult truth = exact(problem);
    for (const Method method : {Method::kReduced, Method::kDirect}) {
      const HessianResult result = estimate(problem, 40'000, Precision::kMixed, method);
      RC_ASSERT(result.parameters == truth.parameters);
      RC_ASSERT(std::abs(result.loss.value - truth.loss.value) <=
                6 * result.loss.standard_error.value() + result.loss.rounding);
      RC_ASSERT(norm(result.gradient - truth.gradient) <=
                6 * result.gradient_norm.standard_error.value() + result.gradient_norm.rounding);
      RC_ASSERT(norm(dense(result) - dense(truth)) <= 0.08 * norm(dense(truth)));
    }
  }));
}

/// The sharp form of the above: quadrature in all D dimensions leaves no sampling error.
TEST(Property, ReductionIsExact) {
  EXPECT_TRUE(holds([&] {
    const Problem problem = any_problem(8, 2, 2);
    const HessianResult reduced = exact(problem);
    const SampledProblem whole(problem, {});
    const Vector moments = integrate(whole, 1e12, 2, {}).value().fine;
    const Matrix wanted = assemble_hessian(whole, moments)[0];
    RC_ASSERT(norm(dense(reduced) - wanted) <= 1e-8 * norm(wanted));
    RC_ASSERT(norm(all_eigenvalues(reduced) - eigenvalues(wanted)) <= 1e-8 * norm(wanted));
    RC_ASSERT(norm(reduced.gradient - assemble_gradient(whole, moments)) <= 1e-8 * norm(wanted));
  }));
}

TEST(Property, RotationsChangeNeitherLossNorSpectrum) {
  EXPECT_TRUE(holds([&] {
    Problem problem = any_problem(8, 3, 2);
    const HessianResult before = exact(problem);

    std::mt19937_64 random(between(0, 1000));
    const Index dim = problem.model.basis.rows();
    const Index latent = problem.model.basis.cols();
    const Matrix ambient = orthonormalize(gaussian(dim, dim, random));
    const Matrix inside = orthonormalize(gaussian(latent, latent, random));
    problem.model.basis = times(times(ambient, problem.model.basis), inside);
    problem.model.means = times(problem.model.means, inside);
    if (problem.data.points.size() > 0) {
      problem.data.points = outer(problem.data.points, ambient);
    } else {
      problem.data.basis = times(ambient, problem.data.basis);
    }

    const HessianResult after = exact(problem);
    const double tolerance = 1e-8 * (norm(dense(before)) + before.loss.value);
    RC_ASSERT(std::abs(after.loss.value - before.loss.value) <= tolerance);
    RC_ASSERT(std::abs(after.gradient.norm() - before.gradient.norm()) <= tolerance);
    RC_ASSERT(norm(all_eigenvalues(after) - all_eigenvalues(before)) <= tolerance);
  }));
}

TEST(Property, IntervalsCoverTheTruthNinetyFiveTimesInAHundred) {
  int runs = 0;
  int eigenvalue = 0;
  int loss = 0;
  int entry = 0;
  EXPECT_TRUE(holds([&] {
    Problem problem = any_problem(8, 2, 2);
    if (problem.model.basis.size() > 1 && between(0, 3) == 0) {
      problem.model.basis = polar_factor(problem.model.basis);
      problem.model.constraint = Constraint::kOrthonormal;
    }
    const HessianResult truth = exact(problem);
    const Method method = coin() ? Method::kReduced : Method::kDirect;
    int covered = 0;
    for (int i = 0; i < 60; ++i) {
      const auto seed = static_cast<std::uint64_t>(runs++);
      const HessianResult result = on_cpu(problem, plain({.method = method,
                                                          .precision = Precision::kDouble,
                                                          .samples = 8192,
                                                          .seed = seed,
                                                          .closed_form = false}));
      covered += covers(result.hessian.smallest, truth.hessian.smallest.value) ? 1 : 0;
      loss += std::abs(result.loss.value - truth.loss.value) <= 2.131 * *result.loss.standard_error
                  ? 1
                  : 0;
      entry += std::abs(result.gradient(0) - truth.gradient(0)) <= 2.131 * result.gradient_error(0)
                   ? 1
                   : 0;
    }
    eigenvalue += covered;
    RC_ASSERT(covered >= 48);
  }));
  // One standard deviation of each share is 0.005. The bracket may cover more than it promises.
  EXPECT_GT(eigenvalue, 0.93 * runs);
  EXPECT_NEAR(loss, 0.95 * runs, 0.02 * runs);
  EXPECT_NEAR(entry, 0.95 * runs, 0.02 * runs);
}

}  // namespace
}  // namespace warmstart::test
