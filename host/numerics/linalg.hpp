// Large products and factorisations, through BLAS and LAPACK.
#pragma once

#include <vector>

#include <array>
#include "warmstart/matrix.hpp"

namespace warmstart {

using Index = Eigen::Index;
using RowMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using MatrixView = Eigen::Ref<const Matrix>;

/// What a long sum loses, as a share of its result.
inline constexpr double kDoubleRounding = 1e-13;
inline constexpr double kMixedRounding = 2e-5;

/// The entries row by row, and back.
std::vector<double> flatten(const Matrix& m);
std::vector<double> flatten(const std::vector<Matrix>& matrices);  // one after another
Matrix unflatten(const double* values, Index rows, Index columns);

/// a b, a'b and a b'.
Matrix times(const MatrixView& a, const MatrixView& b);
Matrix inner(const MatrixView& a, const MatrixView& b);
Matrix outer(const MatrixView& a, const MatrixView& b);

/// Copies the lower triangle into the upper.
void mirror_lower(Matrix& m);

struct Eigenpairs {
  Vector values;   // ascending
  Matrix vectors;  // one a column
};

/// Above this, the size of LAPACK's workspace overflows its 32 bits.
inline constexpr Index kMostEigenRows = 32'766;

/// Of a symmetric matrix.
Eigenpairs eigenpairs(Matrix m);
Vector eigenvalues(Matrix m);

/// Up to `count` of the lowest, and as many of the highest, from one reduction of the matrix.
std::array<Eigenpairs, 2> extreme_eigenpairs(Matrix m, Index count);

/// The thin decomposition m = u diag(values) v', with descending values.
struct Svd {
  Matrix u;
  Vector values;
  Matrix v;
};
Svd svd(Matrix m);

/// A matrix with the same m m', and at most twice as many columns as rows.
Matrix with_fewer_columns(Matrix m);

/// An orthonormal basis of the columns' span. Each column counts alike, whatever its length, and
/// directions that they leave by less than `tolerance` are dropped. Works in the argument's memory.
Matrix column_space(Matrix m, double tolerance);

/// An orthonormal basis of what is orthogonal to the given orthonormal columns.
Matrix complement(const Matrix& orthonormal);

/// v less its part along the given orthonormal columns.
inline Vector without(const Matrix& orthonormal, const Vector& v) {
  if (orthonormal.cols() == 0) return v;
  return v - orthonormal * (orthonormal.transpose() * v);
}

/// The columns of a, and then those of b.
inline Matrix beside(const Matrix& a, const Matrix& b) {
  return (Matrix(a.rows(), a.cols() + b.cols()) << a, b).finished();
}

/// Gram-Schmidt's result for independent columns.
Matrix orthonormalize(Matrix m);

/// The nearest matrix with orthonormal columns. Needs independent columns.
Matrix polar_factor(const Matrix& m);

/// The largest entry of |m'm - I|.
double orthonormality_error(const Matrix& m);

/// The directions of most variance about the points' mean, each with its largest entry positive.
/// Has fewer than `count` columns if the points vary in fewer directions.
Matrix principal_directions(Matrix points, Index count);

/// Between every row of a and every row of b.
Matrix squared_distances(const MatrixView& a, const MatrixView& b);

}  // namespace warmstart
