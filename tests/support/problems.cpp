#include "tests/support/problems.hpp"

#include <algorithm>

namespace warmstart::test {

Matrix gaussian(Index rows, Index columns, std::mt19937_64& random) {
  std::normal_distribution<double> normal;
  Matrix m(rows, columns);
  for (Index i = 0; i < m.size(); ++i) m(i) = normal(random);
  return m;
}

Problem mixture(Index dim, Index latent, Index modes, std::uint64_t seed, double spread) {
  std::mt19937_64 random(seed);
  Problem problem;
  problem.data.basis = orthonormalize(gaussian(dim, latent, random));
  problem.data.means = problem.model.means = spread * gaussian(modes, latent, random);
  problem.model.basis = problem.data.basis +
                        0.3 / std::sqrt(static_cast<double>(dim)) * gaussian(dim, latent, random);
  return problem;
}

Problem one_gaussian(double scale, Index dim, Index latent) {
  Problem problem = at_time(mixture(dim, latent, 1, 0, 0), kEvenTime);
  problem.model.basis = scale * problem.data.basis;
  return problem;
}

Problem at_time(Problem problem, double t) {
  problem.loss.t_low = problem.loss.t_high = t;
  return problem;
}

Problem with_free_means(Problem problem) {
  problem.model.free.means = true;
  return problem;
}

Matrix dense(const HessianResult& result) { return result.dense(result.hessian); }

Vector all_eigenvalues(const HessianResult& result) {
  std::vector<double> values;
  for (const Eigenvalue& eigenvalue : result.hessian.eigenvalues) {
    values.insert(values.end(), eigenvalue.multiplicity, eigenvalue.value);
  }
  return unflatten(values.data(), std::ssize(values), 1);
}

double norm(const Matrix& m) {
  if (!m.allFinite()) return std::nan("");
  if (m.rows() != m.cols() || m != m.transpose()) return m.norm();
  return eigenvalues(m).cwiseAbs().maxCoeff();
}

testing::AssertionResult near(const Matrix& found, const Matrix& wanted, double tolerance) {
  if (found.rows() != wanted.rows() || found.cols() != wanted.cols()) {
    return testing::AssertionFailure() << found.rows() << " x " << found.cols() << " is not "
                                       << wanted.rows() << " x " << wanted.cols();
  }
  const double distance = norm(found - wanted);
  if (distance <= tolerance) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the distance " << distance << " exceeds " << tolerance
                                     << " at a norm of " << norm(wanted);
}

bool covers(const Interval& interval, double value) {
  return interval.low && interval.high && *interval.low <= value && value <= *interval.high;
}

double width(const Interval& interval) { return interval.high.value() - interval.low.value(); }

bool warns(const HessianResult& result, const std::string& words) {
  return std::any_of(result.warnings.begin(), result.warnings.end(), [&](const std::string& text) {
    return text.find(words) != std::string::npos;
  });
}

}  // namespace warmstart::test
