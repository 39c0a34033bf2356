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

Matrix normal_directions(const SampledProblem& sampled) {
  if (!sampled.orthonormal) return Matrix::Zero(sampled.core_size(), 0);
  const Index d = sampled.basis.cols();
  Matrix rows = Matrix::Zero(sampled.basis.rows() + sampled.free_rows(), d);
  rows.topRows(sampled.basis.rows()) = sampled.basis;
  return column_space(pair_directions(rows, Matrix::Identity(d, d), 1), kDependence);
}

Matrix symmetry_directions(const SampledProblem& sampled) {
  const Index d = sampled.basis.cols();
  Matrix rows(sampled.core_size() / d, d);
  rows << sampled.basis.topRows(sampled.basis_parameters() / d),
      sampled.means.topRows(sampled.free_rows());

  Matrix axes = Matrix::Identity(d, d);
  if (!sampled.free_basis) axes = complement(column_space(sampled.basis.transpose(), kDependence));
  if (sampled.free_rows() == 0) {
    Matrix used = sampled.means.transpose();
    for (Index k = 0; k < used.cols(); ++k) {
      if (sampled.job.model.weights[k] == 0) used.col(k).setZero();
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

Matrix fixed_directions(const SampledProblem& sampled) {
  return beside(normal_directions(sampled), symmetry_directions(sampled));
}

Model displaced(Model model, const Vector& move) {
  const Index d = model.basis.cols();
  if (model.free == Free::kMeans && move.size() == model.means.size()) {
    model.means += unflatten(move.data(), model.means.rows(), d);
    return model;
  }
  model.basis += unflatten(move.data(), model.basis.rows(), d);
  if (move.size() > model.basis.size()) {
    model.means += unflatten(move.data() + model.basis.size(), model.means.rows(), d);
  }
  if (model.constraint == Constraint::kOrthonormal) model.basis = polar_factor(model.basis);
  return model;
}

}  // namespace warmstart
