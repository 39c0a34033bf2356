// The infinite-width kernel of a two-layer ReLU network, and what it predicts.
#pragma once

#include "host/finetune/covariance.hpp"

namespace warmstart::finetune {

/// H-infinity of the rows of x, which need not have unit length.
Matrix infinite_kernel(const Matrix& x, int threads);

/// (j, i) for each row i that points the same way as an earlier row, the first of which is j.
/// Rows count from 0.
std::vector<std::pair<Index, Index>> parallel_rows(const Matrix& x);

class Kernel {
 public:
  Kernel(const Matrix& x, int threads);

  [[nodiscard]] const Matrix& matrix() const { return matrix_; }
  [[nodiscard]] double largest() const { return pairs_.values(pairs_.values.size() - 1); }
  [[nodiscard]] Index rank() const { return (pairs_.values.array() > 0).count(); }

  /// The smallest eigenvalue that is not zero, or zero if all are.
  [[nodiscard]] double smallest() const;

  /// |H - H-infinity|, for a network's own kernel H.
  [[nodiscard]] double distance_to(const Matrix& own) const;

  /// Kernel descent from the residual y - f(X), and the bounds of Theorem 3.10. Where the kernel is
  /// singular, they hold for the part that it can fit.
  struct Forecast {
    Vector values;
    Vector squares;  // of the residual along each eigenvector
    double smallest;
    double complexity;  // C
    double unfittable;  // the norm of the part in the kernel's null space

    [[nodiscard]] double residual(double step_size, double steps) const;
    [[nodiscard]] double residual_bound(double step_size, double steps) const;
    [[nodiscard]] double move_bound(Index width) const;  // on any one neuron
    [[nodiscard]] double risk_bound() const;  // 2 C / sqrt(n), the leading term of Theorem 6.1
  };
  [[nodiscard]] Forecast forecast(const Vector& residual) const;

 private:
  Matrix matrix_;
  Eigenpairs pairs_;  // eigenvalues within rounding of zero are zero
};

}  // namespace warmstart::finetune
