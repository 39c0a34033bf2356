#include "host/finetune/covariance.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "host/estimate/lanczos.hpp"

namespace warmstart::finetune {

Covariance Covariance::diagonal(const Vector& variances) {
  Covariance sigma;
  sigma.axes_.resize(variances.size());
  std::iota(sigma.axes_.begin(), sigma.axes_.end(), 0);
  std::ranges::stable_sort(sigma.axes_,
                           [&](Index a, Index b) { return variances(a) > variances(b); });
  sigma.values_ = variances(sigma.axes_);
  return sigma;
}

Covariance Covariance::of_matrix(Matrix sigma) {
  const Eigenpairs pairs = eigenpairs(std::move(sigma));
  Covariance result;
  result.values_ = pairs.values.reverse();
  result.vectors_ = pairs.vectors.rowwise().reverse();
  constexpr double kEigenRounding = 1e-14;
  const double rounding = kEigenRounding * result.values_.cwiseAbs().maxCoeff();
  result.values_ = (result.values_.array().abs() <= rounding).select(0, result.values_);
  return result;
}

Covariance Covariance::of_rows(const Matrix& x) {
  Svd parts = svd(x);
  Covariance sigma;
  sigma.values_ = (parts.values.array() <= kNegligible * parts.values(0))
                      .select(0, parts.values.cwiseAbs2() / static_cast<double>(x.rows()));
  sigma.vectors_ = std::move(parts.v);
  return sigma;
}

Matrix Covariance::to_eigenbasis(const MatrixView& columns) const {
  if (axes_.empty()) return inner(vectors_, columns);
  return columns(axes_, Eigen::indexing::all);
}

Matrix Covariance::from_eigenbasis(const MatrixView& coordinates) const {
  if (axes_.empty()) return times(vectors_, coordinates);
  Matrix columns(dim(), coordinates.cols());
  columns(axes_, Eigen::indexing::all) = coordinates;
  return columns;
}

double Covariance::quadratic(const Vector& v) const {
  return values_.dot(to_eigenbasis(v).col(0).cwiseAbs2());
}

Index Covariance::multiplicity(double value) const {
  return ((values_.array() - value).abs() <= kNegligible * values_(0)).count() +
         (value == 0 ? dim() - values_.size() : 0);
}

Vector Covariance::along_top(const Vector& v, Index rank) const {
  Matrix coordinates = to_eigenbasis(v);
  const Index kept = std::min(rank > 0 ? rank : multiplicity(values_(0)), values_.size());
  coordinates.bottomRows(values_.size() - kept).setZero();
  return from_eigenbasis(coordinates);
}

Vector Covariance::along_bottom(const Vector& v, Index rank) const {
  const double least = values_.size() < dim() ? 0 : values_(values_.size() - 1);
  const Index others = dim() - (rank > 0 ? rank : multiplicity(least));
  return others > 0 ? Vector(v - along_top(v, others)) : v;
}

double Covariance::distance_to(const Matrix& x) const {
  const Matrix z = to_eigenbasis(x.transpose()) / std::sqrt(static_cast<double>(x.rows()));
  return symmetric_norm(z.rows(), [&](const Vector& v) -> Vector {
    return values_.cwiseProduct(v) - z * (z.transpose() * v);
  });
}

}  // namespace warmstart::finetune
