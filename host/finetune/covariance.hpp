// The second moment of the inputs, which defines the risk of a linear predictor.
#pragma once

#include <vector>

#include "host/numerics/linalg.hpp"

namespace warmstart::finetune {

/// Below this share of a norm, a singular value, a projection or a difference counts as zero.
inline constexpr double kNegligible = 1e-12;

/// The variances k^-decay, for k from 1 to `dim`.
inline Vector power_spectrum(Index dim, double decay) {
  return Vector::LinSpaced(dim, 1, static_cast<double>(dim)).array().pow(-decay);
}

/// Kept as eigenpairs. A diagonal one takes O(d) memory, and that of n rows O(nd).
class Covariance {
 public:
  static Covariance diagonal(const Vector& variances);

  /// Of a symmetric matrix. Eigenvalues within rounding of zero become zero; others may be
  /// negative.
  static Covariance of_matrix(Matrix sigma);

  /// X'X / n.
  static Covariance of_rows(const Matrix& x);

  void drop_negative_values() { values_ = values_.cwiseMax(0); }

  [[nodiscard]] Index dim() const { return vectors_.size() > 0 ? vectors_.rows() : values_.size(); }

  /// Descending. Those of the d that are missing at the end are zero.
  [[nodiscard]] const Vector& values() const { return values_; }
  [[nodiscard]] Index rank() const { return (values_.array() > 0).count(); }

  /// Each column's coordinates along the eigenvectors of values(), and back.
  [[nodiscard]] Matrix to_eigenbasis(const MatrixView& columns) const;
  [[nodiscard]] Matrix from_eigenbasis(const MatrixView& coordinates) const;

  /// v' Sigma v.
  [[nodiscard]] double quadratic(const Vector& v) const;

  /// The part of v in the span of the `rank` top or bottom eigenvectors. A rank of 0 takes the
  /// whole eigenspace of the largest or smallest eigenvalue.
  [[nodiscard]] Vector along_top(const Vector& v, Index rank) const;
  [[nodiscard]] Vector along_bottom(const Vector& v, Index rank) const;

  [[nodiscard]] bool isotropic() const { return multiplicity(values_(0)) == dim(); }

  /// E = |Sigma - X'X / n|, for rows that lie in the span of the eigenvectors kept.
  [[nodiscard]] double distance_to(const Matrix& x) const;

 private:
  [[nodiscard]] Index multiplicity(double value) const;

  Vector values_;
  Matrix vectors_;           // one a column; empty for a diagonal matrix
  std::vector<Index> axes_;  // of a diagonal matrix: the coordinate that has each value
};

}  // namespace warmstart::finetune
