#include "host/estimate/lanczos.hpp"

#include <Spectra/SymEigsSolver.h>

#include "host/runtime/machine.hpp"

namespace warmstart {
namespace {

/// Spectra's tests of convergence and breakdown are absolute, so it gets a matrix of size near 1.
struct ScaledOperator {
  using Scalar = double;

  [[nodiscard]] Index rows() const { return size; }
  [[nodiscard]] Index cols() const { return size; }
  void perform_op(const double* in, double* out) const {
    Vector::Map(out, size) = apply(Vector::Map(in, size)) / scale;
  }

  Index size;
  const Operator& apply;
  double scale;
};

/// Spectra hands out converged pairs alone. Any Ritz vector bounds the minimum from above.
class RitzSolver : public Spectra::SymEigsSolver<ScaledOperator> {
 public:
  using SymEigsSolver::SymEigsSolver;

  [[nodiscard]] Eigen::MatrixXd lowest(Eigen::Index count) const {
    return times(m_fac.matrix_V(), eigenpairs(m_fac.matrix_H()).vectors.leftCols(count));
  }
};

/// A matrix of low rank can break Spectra down. It then throws or, before 1.1, reports success on
/// garbage, so the result is checked.
std::optional<double> norm_by_lanczos(Index size, const Operator& apply) try {
  const Vector probe = Vector::LinSpaced(size, 1, static_cast<double>(size)).array().sin();
  ScaledOperator scaled{size, apply, apply(probe.normalized()).blueNorm()};
  if (!(scaled.scale > 0)) return std::nullopt;
  Spectra::SymEigsSolver<ScaledOperator> solver(scaled, 1, 24);
  solver.init();
  solver.compute(Spectra::SortRule::LargestMagn, 300, 1e-11);
  if (solver.info() != Spectra::CompInfo::Successful) return std::nullopt;
  const double value = scaled.scale * solver.eigenvalues()(0);
  const Vector v = solver.eigenvectors().col(0).normalized();
  if (v.norm() > 0 && (apply(v) - value * v).blueNorm() <= 1e-8 * std::abs(value))
    return std::abs(value);
  return std::nullopt;
} catch (const std::runtime_error&) {
  return std::nullopt;
}

}  // namespace

double symmetric_norm(Index size, const Operator& apply, const std::function<Matrix()>& dense) {
  if (size > 128) {
    if (const std::optional<double> norm = norm_by_lanczos(size, apply)) return *norm;
  }
  require_memory(16.0 * static_cast<double>(size * size), "lower the dimension");
  return eigenvalues(dense()).cwiseAbs().maxCoeff();
}

double symmetric_norm(const Matrix& m) {
  return symmetric_norm(
      m.rows(), [&](const Vector& v) -> Vector { return m * v; }, [&] { return m; });
}

Matrix lowest_ritz_vectors(const Operator& apply, const Vector& start, Index count,
                           double tolerance, Index most_products) {
  const Index size = start.size();
  const Index basis = std::max(2 * count + 1, std::min<Index>(48, most_products));
  if (size <= basis) {
    Matrix whole(size, size);
    for (Index j = 0; j < size; ++j) whole.col(j) = apply(Vector::Unit(size, j));
    return eigenpairs((whole + whole.transpose()) / 2).vectors.leftCols(count);
  }
  ScaledOperator scaled{size, apply, 1};

  RitzSolver solver(scaled, count, basis);
  solver.init(start.data());
  solver.compute(Spectra::SortRule::SmallestAlge,
                 std::max<Index>(most_products - basis, 0) / (basis - count), tolerance);
  return solver.lowest(count);
}

std::array<Vector, 2> rough_ends(const Operator& apply, const Vector& start, Index products) {
  Matrix basis(start.size(), std::min(products, start.size()));
  Matrix within = Matrix::Zero(basis.cols(), basis.cols());
  Index taken = 0;
  for (Vector next = start.normalized(); taken < basis.cols();) {
    basis.col(taken++) = next;
    const auto known = basis.leftCols(taken);
    const Vector product = apply(next);
    if (!product.allFinite()) return {next, next};
    const Vector along = inner(known, product);
    within.row(taken - 1).head(taken) = along;
    next = product - times(known, along);
    next -= times(known, inner(known, next));
    if (!(next.blueNorm() > 1e-6 * product.blueNorm())) break;
    next /= next.blueNorm();
  }
  const Matrix vectors = eigenpairs(within.topLeftCorner(taken, taken)).vectors;
  return {times(basis.leftCols(taken), vectors.leftCols(1)),
          times(basis.leftCols(taken), vectors.rightCols(1))};
}

bool none_below(const Operator& apply, const Vector& start, double bound, Index most_products) {
  // Lanczos builds polynomials p_j that are orthonormal under the start's weights along the
  // eigenvectors. If all have alternating signs at `bound`, the weight below it is at most
  // 1 / sum p_j(bound)^2.
  const double least = rare_weight(start.size());
  Vector previous = Vector::Zero(start.size());
  Vector current = start;
  double before = 0;
  double now = 1;  // p_j(bound), with its sign turned for odd j
  double squares = 1;
  double link = 0;
  for (Index j = 0; j < most_products && squares * least < 1; ++j) {
    const Vector product = apply(current);
    const double diagonal = current.dot(product);
    const Vector rest = product - diagonal * current - link * previous;
    const double next = (diagonal - bound) * now - link * before;
    if (!(next > 0)) return false;
    link = rest.blueNorm();
    if (link == 0) return true;
    before = std::exchange(now, next / link);
    squares += now * now;
    previous = std::exchange(current, rest / link);
  }
  return squares * least >= 1;
}

GaussRule lanczos_quadrature(const Operator& apply, const Vector& start, Index steps) {
  // The rule survives the loss of orthogonality, so three vectors are enough.
  Matrix jacobi = Matrix::Zero(steps, steps);
  Vector previous = Vector::Zero(start.size());
  Vector current = start;
  Index taken = 0;
  for (double link = 0; taken < steps;) {
    const Vector product = apply(current);
    jacobi(taken, taken) = current.dot(product);
    previous = product - jacobi(taken, taken) * current - link * previous;
    const double known = std::hypot(jacobi(taken, taken), link);
    link = previous.blueNorm();
    if (++taken == steps || link <= 1e-6 * known) break;
    jacobi(taken, taken - 1) = jacobi(taken - 1, taken) = link;
    previous /= link;
    previous.swap(current);
  }
  const Eigenpairs pairs = eigenpairs(jacobi.topLeftCorner(taken, taken));
  return {pairs.values, pairs.vectors.row(0).cwiseAbs2()};
}

}  // namespace warmstart
