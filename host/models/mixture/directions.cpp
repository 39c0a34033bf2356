#include "host/models/mixture/directions.hpp"

namespace warmstart {
namespace {

/// Directions closer than this to the span of the others count as dependent.
constexpr double kDependence = 1e-10;

/// For rows P = (V; mu) and each pair a < b of the orthonormal `axes`, the direction
/// P (e_a e_b' + sign e_b e_a'). With sign = 1, also a = b.
Matrix pair_directions(const Matrix& rows, const Matrix& axes, double sign) {
  const Matrix moved = times(rows, axes);
  const Index n = axes.cols();
  const Index diagonal = sign > 0 ? 1 : 0;
  Matrix directions(rows.size(), n * (n - 1) / 2 + diagonal * n);
  Index column = 0;
  for (Index b = 0; b < n; ++b) {
    for (Index a = 0; a < b + diagonal; ++a) {
      directions.col(column++) =
          (outer(axes.col(b), moved.col(a)) + sign * outer(axes.col(a), moved.col(b))).reshaped();
    }
  }
  return directions;
}

}  // namespace

Matrix normal_directions(const SampledProblem& small) {
  if (!small.orthonormal) return Matrix::Zero(small.core_size(), 0);
  const Index d = small.basis.cols();
  Matrix rows = Matrix::Zero(small.basis.rows() + small.free_rows(), d);
  rows.topRows(small.basis.rows()) = small.basis;
  return column_space(pair_directions(rows, Matrix::Identity(d, d), 1), kDependence);
}

Matrix symmetry_directions(const SampledProblem& small) {
  const Index d = small.basis.cols();
  Matrix rows(small.basis.rows() + small.free_rows(), d);
  rows << small.basis, small.means.topRows(small.free_rows());

  Matrix axes = Matrix::Identity(d, d);
  if (small.free_rows() == 0) {
    Matrix used = small.means.transpose();
    for (Index k = 0; k < used.cols(); ++k) {
      if (small.job.model.weights[k] == 0) used.col(k).setZero();
    }
    axes = complement(column_space(used, kDependence));
  }

  // A rotation inside the rows' null space moves nothing, but its rounding would pass for a
  // direction once normalised.
  Matrix directions = pair_directions(rows, axes, -1);
  const double negligible = kDependence * rows.norm();
  for (Index j = 0; j < directions.cols(); ++j) {
    if (directions.col(j).norm() <= negligible) directions.col(j).setZero();
  }
  return column_space(std::move(directions), kDependence);
}

Matrix fixed_directions(const SampledProblem& small) {
  const Matrix normals = normal_directions(small);
  const Matrix rotations = symmetry_directions(small);
  Matrix both(normals.rows(), normals.cols() + rotations.cols());
  both << normals, rotations;
  return both;
}

}  // namespace warmstart
