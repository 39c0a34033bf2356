#include "host/finetune/ntk.hpp"

#include <cmath>
#include <limits>
#include <numbers>

#include "host/estimate/lanczos.hpp"
#include "host/runtime/parallel.hpp"

namespace warmstart::finetune {

Matrix infinite_kernel(const Matrix& x, int threads) {
  Matrix units = x.transpose();
  for (auto unit : units.colwise()) unit.stableNormalize();
  Matrix kernel = outer(x, x);
  parallel_for(static_cast<int>(x.rows()), threads, [&](Index j) {
    for (Index i = j; i < x.rows(); ++i) {
      // arccos of the product would lose half the digits of an angle near 0 or pi.
      const double angle = 2 * std::atan2((units.col(i) - units.col(j)).norm(),
                                          (units.col(i) + units.col(j)).norm());
      kernel(i, j) *= (std::numbers::pi - angle) / (2 * std::numbers::pi);
    }
  });
  mirror_lower(kernel);
  return kernel;
}

std::vector<std::pair<Index, Index>> parallel_rows(const Matrix& x) {
  Matrix units = x.transpose();
  for (auto unit : units.colwise()) unit.stableNormalize();
  std::vector<std::pair<Index, Index>> pairs;
  for (Index i = 1; i < x.rows(); ++i) {
    for (Index j = 0; j < i && !units.col(i).isZero(0); ++j) {
      if (!(units.col(i) - units.col(j)).isZero(kNegligible)) continue;
      pairs.emplace_back(j, i);
      break;
    }
  }
  return pairs;
}

Kernel::Kernel(const Matrix& x, int threads)
    : matrix_(infinite_kernel(x, threads)), pairs_(eigenpairs(matrix_)) {
  const double rounding =
      4 * std::numeric_limits<double>::epsilon() * static_cast<double>(x.rows()) * largest();
  pairs_.values = (pairs_.values.array() <= rounding).select(0, pairs_.values);
}

double Kernel::smallest() const {
  return rank() > 0 ? pairs_.values(pairs_.values.size() - rank()) : 0;
}

double Kernel::distance_to(const Matrix& own) const { return symmetric_norm(own - matrix_); }

Kernel::Forecast Kernel::forecast(const Vector& residual) const {
  const Vector squares = (pairs_.vectors.transpose() * residual).cwiseAbs2();
  return {pairs_.values, squares, smallest(),
          std::sqrt(squares.tail(rank()).cwiseQuotient(pairs_.values.tail(rank())).sum()),
          std::sqrt(squares.head(squares.size() - rank()).sum())};
}

double Kernel::Forecast::residual(double step_size, double steps) const {
  return std::sqrt(((1 - step_size * values.array()).abs().pow(2 * steps) * squares.array()).sum());
}

double Kernel::Forecast::residual_bound(double step_size, double steps) const {
  const double fittable = (values.array() > 0).select(squares, 0).sum();
  return std::sqrt(std::pow(1 - step_size * smallest / 2, steps) * fittable +
                   unfittable * unfittable);
}

double Kernel::Forecast::risk_bound() const { return 2 * complexity / std::sqrt(values.size()); }

double Kernel::Forecast::move_bound(Index width) const {
  if (smallest == 0) return 0;
  return 4 / smallest *
         std::sqrt(static_cast<double>(values.size()) * squares.sum() / static_cast<double>(width));
}

}  // namespace warmstart::finetune
