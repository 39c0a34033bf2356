// Reduction, symmetry and the orthonormal constraint.
#include "tests/support/backends.hpp"
#include "tests/support/problems.hpp"

namespace warmstart::test {
namespace {

HessianResult quick(const Problem& problem) {
  return on_cpu(problem, {.precision = Precision::kMixed, .samples = 1000, .closed_form = false});
}

TEST(Reduction, FindsTheRankAndItsMultiplicities) {
  Problem problem = mixture(20, 3, 2);
  const HessianResult general = quick(problem);
  EXPECT_EQ(general.method, Method::kReduced);
  EXPECT_EQ(general.span.cols(), 6);
  EXPECT_EQ(general.hessian.eigenvalues.size(), 6 * 3 + 3);
  EXPECT_EQ(all_eigenvalues(general).size(), 60);

  problem.model.basis = 1e-20 * problem.model.basis;  // short, yet another direction
  EXPECT_EQ(quick(problem).span.cols(), 6);
  problem.model.basis = problem.data.basis;
  EXPECT_EQ(quick(problem).span.cols(), 3);
  problem.data.basis.setConstant(0.12);
  problem.model.basis.setConstant(0.3);
  EXPECT_EQ(quick(problem).span.cols(), 1);
  problem.data.basis.setZero();
  problem.model.basis.setZero();
  EXPECT_EQ(quick(problem).loss.value, 0);
  EXPECT_EQ(quick(mixture(6, 3, 2)).method, Method::kDirect);
}

TEST(Reduction, FindsTheRankOfManyPoints) {
  Problem problem = mixture(9, 2, 2);
  std::mt19937_64 random(0);
  const Matrix points = times(gaussian(100, 3, random), gaussian(3, 9, random));
  problem.data = {};
  problem.data.points = points;
  problem.loss.kind = LossKind::kDenoising;
  const HessianResult result = quick(problem);
  EXPECT_EQ(result.span.cols(), 5);
  EXPECT_TRUE(near(outer(times(points, result.span), result.span), points, 1e-12));
  EXPECT_FALSE(result.subspace_error);
}

TEST(Reduction, KeepsTheSubspaceError) {
  const Problem problem = mixture(20, 3, 2);
  const Matrix& v = problem.model.basis;
  const Matrix& a = problem.data.basis;
  EXPECT_NEAR(quick(problem).subspace_error.value(), (outer(v, v) - outer(a, a)).norm(), 1e-13);
}

TEST(Symmetry, CountsTheRotationsThatKeepTheLoss) {
  const auto modes = [](const Problem& problem) {
    return quick(problem).modulo_symmetry.value_or(ModuloSymmetry{}).modes;
  };
  EXPECT_EQ(modes(mixture(8, 5, 5)), 0);
  EXPECT_EQ(modes(mixture(8, 5, 2)), 3);  // within the three directions that no mean uses
  EXPECT_EQ(modes(with_free_means(mixture(8, 5, 2))), 10);
  EXPECT_EQ(modes(with_free_means(mixture(8, 1, 2))), 0);
  EXPECT_EQ(modes(one_gaussian(0)), 0);  // V = 0 does not move

  Problem unused = mixture(8, 5, 2);
  unused.model.weights = Vector{{1, 0}};
  EXPECT_EQ(modes(unused), 6);

  Problem flat = mixture(8, 4, 1);  // every column and the mean lie along one direction
  flat.model.basis.setConstant(0.2);
  flat.model.means.setConstant(1);
  EXPECT_EQ(modes(flat), 0);
  EXPECT_EQ(modes(with_free_means(flat)), 3);
}

TEST(Symmetry, AtAMinimumTheRestStartsAfterTheZeros) {
  Problem problem = with_free_means(mixture(6, 3, 2));
  problem.model.basis = problem.data.basis;
  const HessianResult result = exact(problem);
  const Vector values = all_eigenvalues(result);
  EXPECT_EQ(result.modulo_symmetry.value().modes, 3);
  EXPECT_LT(values.head(3).norm(), 1e-10);
  EXPECT_GT(values(3), 1e-3);
  EXPECT_NEAR(result.modulo_symmetry->smallest.value().value, values(3), 1e-10);
}

TEST(Constraint, DerivativesAreThoseAlongThePolarRetraction) {
  for (const FreeBlocks free : {FreeBlocks{true}, FreeBlocks{true, true}}) {
    Problem problem = mixture(6, 2, 2);
    problem.model.basis = polar_factor(problem.model.basis);
    problem.model.free = free;
    problem.model.constraint = Constraint::kOrthonormal;
    const HessianResult result = exact(problem);
    EXPECT_EQ(result.parameters, result.gradient.size() - 3);
    EXPECT_EQ(all_eigenvalues(result).size(), result.parameters);

    std::mt19937_64 random(3);
    const Matrix& v = problem.model.basis;
    const Matrix any = gaussian(6, 2, random);
    const Matrix tangent = any - times(v, inner(v, any) + inner(any, v)) / 2;
    const Matrix shift = (free.means ? 1 : 0) * gaussian(2, 2, random);
    const auto loss_at = [&](double step) {
      Problem moved = problem;
      moved.model.basis = polar_factor(v + step * tangent);
      moved.model.means += step * shift;
      return exact(moved).loss.value;
    };
    // Results are projected, so they must treat `any` as they treat its tangent part.
    Vector direction(16);
    direction << any.transpose().reshaped(), shift.transpose().reshaped();
    direction.conservativeResize(result.gradient.size());
    const double h = 1e-3;
    const double slope = (loss_at(h) - loss_at(-h)) / (2 * h);
    const double bend = (loss_at(h) - 2 * loss_at(0) + loss_at(-h)) / (h * h);
    EXPECT_NEAR(result.gradient.dot(direction), slope, 1e-4 * std::abs(bend));
    EXPECT_NEAR(direction.dot(times(dense(result), direction).col(0)), bend, 1e-4 * std::abs(bend));

    // The projected matrix has the tangent space's spectrum and three more zeros.
    Vector wanted = Vector::Zero(result.gradient.size());
    wanted.head(result.parameters) = all_eigenvalues(result);
    std::sort(wanted.begin(), wanted.end());
    EXPECT_TRUE(near(eigenvalues(dense(result)), wanted, 1e-11));
  }
}

TEST(Constraint, MayLeaveOnlyTheSpareBlockOrOnlyRotations) {
  Problem line = one_gaussian(1, 5, 1);
  line.model.constraint = Constraint::kOrthonormal;
  EXPECT_TRUE(near(all_eigenvalues(exact(line)), Vector::Constant(4, 3), 1e-12));
  EXPECT_EQ(quick(line).hessian.verdict, Verdict::kConvex);

  Problem square = one_gaussian(1, 3, 3);
  square.model.constraint = Constraint::kOrthonormal;
  const HessianResult result = quick(square);
  EXPECT_EQ(result.parameters, 3);
  EXPECT_EQ(result.modulo_symmetry.value().modes, 3);
  EXPECT_FALSE(result.modulo_symmetry->smallest);
}

}  // namespace
}  // namespace warmstart::test
