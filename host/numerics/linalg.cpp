#include "host/numerics/linalg.hpp"

#include <cblas.h>

#include <algorithm>
#include <complex>
#include <new>
#include <stdexcept>
#include <string>

#define LAPACK_COMPLEX_CPP
#define HAVE_LAPACK_CONFIG_H
#include <lapacke.h>

namespace warmstart {
namespace {

int narrow(Index n) { return static_cast<int>(n); }

void check(lapack_int info, const char* routine) {
  if (info == LAPACK_WORK_MEMORY_ERROR) throw std::bad_alloc();
  if (info != 0) {
    throw std::runtime_error(std::string("LAPACK's ") + routine + " failed with code " +
                             std::to_string(info));
  }
}

void require_rows(Index rows, Index most) {
  if (rows <= most) return;
  throw std::invalid_argument("this job factors a matrix of " + std::to_string(rows) +
                              " rows and columns, and LAPACK's limit is " + std::to_string(most) +
                              "; use fewer points or dimensions");
}

Matrix product(const MatrixView& a, bool flip_a, const MatrixView& b, bool flip_b) {
  Matrix result(flip_a ? a.cols() : a.rows(), flip_b ? b.rows() : b.cols());
  const Index depth = flip_a ? a.rows() : a.cols();
  if (result.size() == 0 || depth == 0) return result.setZero();
  cblas_dgemm(CblasColMajor, flip_a ? CblasTrans : CblasNoTrans, flip_b ? CblasTrans : CblasNoTrans,
              narrow(result.rows()), narrow(result.cols()), narrow(depth), 1, a.data(),
              narrow(a.outerStride()), b.data(), narrow(b.outerStride()), 0, result.data(),
              narrow(result.rows()));
  return result;
}

Vector solve_symmetric(Matrix& m, char job) {
  if (job == 'V') require_rows(m.rows(), kMostEigenRows);
  const int n = narrow(m.rows());
  Vector values(n);
  if (n > 0) {
    check(LAPACKE_dsyevd(LAPACK_COL_MAJOR, job, 'L', n, m.data(), n, values.data()), "dsyevd");
  }
  return values;
}

/// Householder QR in place; returns the reflectors' scales.
Vector factor(Matrix& m) {
  const int rows = narrow(m.rows());
  Vector tau(std::min(m.rows(), m.cols()));
  check(LAPACKE_dgeqrf(LAPACK_COL_MAJOR, rows, narrow(m.cols()), m.data(), rows, tau.data()),
        "dgeqrf");
  return tau;
}

/// Turns the reflectors in m into the first `columns` columns of Q.
void form_q(Matrix& m, const Vector& tau, Index columns) {
  const int rows = narrow(m.rows());
  m.conservativeResizeLike(Matrix::Zero(rows, columns));
  check(LAPACKE_dorgqr(LAPACK_COL_MAJOR, rows, narrow(columns),
                       narrow(std::min(columns, tau.size())), m.data(), rows, tau.data()),
        "dorgqr");
}

}  // namespace

std::vector<double> flatten(const Matrix& m) {
  std::vector<double> values(m.size());
  Eigen::Map<RowMatrix>(values.data(), m.rows(), m.cols()) = m;
  return values;
}

std::vector<double> flatten(const std::vector<Matrix>& matrices) {
  std::vector<double> values;
  for (const Matrix& m : matrices) std::ranges::copy(flatten(m), std::back_inserter(values));
  return values;
}

Matrix unflatten(const double* values, Index rows, Index columns) {
  return Eigen::Map<const RowMatrix>(values, rows, columns);
}

Matrix times(const MatrixView& a, const MatrixView& b) { return product(a, false, b, false); }
Matrix inner(const MatrixView& a, const MatrixView& b) { return product(a, true, b, false); }
Matrix outer(const MatrixView& a, const MatrixView& b) { return product(a, false, b, true); }

void mirror_lower(Matrix& m) {
  for (Index j = 1; j < m.cols(); ++j) m.col(j).head(j) = m.row(j).head(j).transpose();
}

Eigenpairs eigenpairs(Matrix m) {
  Vector values = solve_symmetric(m, 'V');
  return {std::move(values), std::move(m)};
}

Vector eigenvalues(Matrix m) { return solve_symmetric(m, 'N'); }

std::array<Eigenpairs, 2> extreme_eigenpairs(Matrix m, Index count) {
  const int n = narrow(m.rows());
  const int k = narrow(std::min(count, m.rows()));
  if (n == 0) return {};
  Vector diagonal(n);
  Vector beside(n);
  Vector tau(n);
  check(LAPACKE_dsytrd(LAPACK_COL_MAJOR, 'L', n, m.data(), n, diagonal.data(), beside.data(),
                       tau.data()),
        "dsytrd");
  const auto from = [&](int first) {
    Vector d = diagonal;
    Vector e = beside;
    Eigenpairs pairs{Vector(n), Matrix(n, k)};
    std::vector<lapack_int> support(2 * m.rows());
    lapack_int found = 0;
    check(LAPACKE_dstevr(LAPACK_COL_MAJOR, 'V', 'I', n, d.data(), e.data(), 0, 0, first,
                         first + k - 1, 0, &found, pairs.values.data(), pairs.vectors.data(), n,
                         support.data()),
          "dstevr");
    check(LAPACKE_dormtr(LAPACK_COL_MAJOR, 'L', 'L', 'N', n, k, m.data(), n, tau.data(),
                         pairs.vectors.data(), n),
          "dormtr");
    pairs.values.conservativeResize(k);
    return pairs;
  };
  return {from(1), from(n - k + 1)};
}

Svd svd(Matrix m) {
  const int rows = narrow(m.rows());
  const int rank = narrow(std::min(m.rows(), m.cols()));
  require_rows(rank, 26'753);  // its workspace has 3 rank^2 + 7 rank values or more
  Svd result{Matrix(rows, rank), Vector(rank), Matrix(rank, m.cols())};
  if (rank > 0) {
    check(LAPACKE_dgesdd(LAPACK_COL_MAJOR, 'S', rows, narrow(m.cols()), m.data(), rows,
                         result.values.data(), result.u.data(), rows, result.v.data(), rank),
          "dgesdd");
  }
  result.v.transposeInPlace();
  return result;
}

Matrix with_fewer_columns(Matrix m) {
  if (m.cols() <= 2 * m.rows()) return m;
  m.transposeInPlace();
  factor(m);
  return m.topRows(m.cols()).transpose().triangularView<Eigen::Lower>();
}

Matrix column_space(Matrix m, double tolerance) {
  if (m.size() == 0) return Matrix::Zero(m.rows(), 0);
  for (Index j = 0; j < m.cols(); ++j) {
    if (const double norm = m.col(j).blueNorm(); norm > 0) m.col(j) /= norm;
  }
  m = with_fewer_columns(std::move(m));  // pivoting is slow
  const int rows = narrow(m.rows());
  Vector tau(std::min(m.rows(), m.cols()));
  std::vector<lapack_int> pivots(m.cols());
  check(LAPACKE_dgeqp3(LAPACK_COL_MAJOR, rows, narrow(m.cols()), m.data(), rows, pivots.data(),
                       tau.data()),
        "dgeqp3");
  Index rank = 0;
  while (rank < tau.size() && std::abs(m(rank, rank)) > tolerance * std::abs(m(0, 0))) ++rank;
  form_q(m, tau, rank);
  return m;
}

Matrix complement(const Matrix& orthonormal) {
  const Index n = orthonormal.rows();
  if (orthonormal.cols() == 0) return Matrix::Identity(n, n);
  Matrix q = orthonormal;
  form_q(q, factor(q), n);
  return q.rightCols(n - orthonormal.cols());
}

Matrix orthonormalize(Matrix m) {
  const Vector tau = factor(m);
  const Vector diagonal = m.diagonal();
  form_q(m, tau, m.cols());
  for (Index j = 0; j < m.cols(); ++j) {
    if (diagonal(j) < 0) m.col(j) *= -1;
  }
  return m;
}

Matrix polar_factor(const Matrix& m) {
  const Svd parts = svd(m);
  return outer(parts.u, parts.v);
}

double orthonormality_error(const Matrix& m) {
  return (inner(m, m) - Matrix::Identity(m.cols(), m.cols())).cwiseAbs().maxCoeff();
}

Matrix principal_directions(Matrix points, Index count) {
  const double size = points.squaredNorm();
  points.rowwise() -= points.colwise().mean().eval();
  // The smaller of the two Gram matrices has the same non-zero eigenvalues.
  const bool few = points.rows() < points.cols();
  const Eigenpairs pairs = eigenpairs(few ? outer(points, points) : inner(points, points));
  const double noise =
      std::max(kDoubleRounding * pairs.values.maxCoeff(), kDoubleRounding * kDoubleRounding * size);
  count = std::min(count, (pairs.values.array() > noise).count());
  if (count == 0) return {};

  Matrix directions = pairs.vectors.rightCols(count).rowwise().reverse();
  if (few) directions = orthonormalize(inner(points, directions));
  for (Index j = 0; j < count; ++j) {
    if (directions.col(j).maxCoeff() < -directions.col(j).minCoeff()) directions.col(j) *= -1;
  }
  return directions;
}

Matrix squared_distances(const MatrixView& a, const MatrixView& b) {
  Matrix result = -2 * outer(a, b);
  result.colwise() += a.rowwise().squaredNorm();
  result.rowwise() += b.rowwise().squaredNorm().transpose();
  return result.cwiseMax(0);
}

}  // namespace warmstart
