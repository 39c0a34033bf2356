#include "host/numerics/random.hpp"

namespace warmstart {

Matrix random_normal(Index rows, Index columns, std::uint64_t seed, kernels::Purpose purpose,
                     std::uint64_t first) {
  Matrix m(rows, columns);
  std::vector<double> row(columns);
  for (Index i = 0; i < rows; ++i) {
    kernels::draw_on_host(seed, purpose, first + i, row);
    for (Index j = 0; j < columns; ++j) m(i, j) = row[j];
  }
  return m;
}

Matrix random_orthonormal(Index rows, Index columns, std::uint64_t seed, kernels::Purpose purpose) {
  return orthonormalize(random_normal(rows, columns, seed, purpose));
}

Matrix random_beside(const Matrix& orthonormal, Index count) {
  const Matrix random = random_normal(orthonormal.rows(), count, 0, kernels::Purpose::kDirections);
  return orthonormalize(beside(orthonormal, random)).rightCols(count);
}

}  // namespace warmstart
