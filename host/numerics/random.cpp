#include "host/numerics/random.hpp"

#include <random>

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

Vector random_signs(Index size, std::uint64_t seed, std::uint64_t index) {
  std::seed_seq words{seed, seed >> 32, index};
  std::mt19937_64 random(words);
  Vector signs(size);
  std::uint64_t bits = 0;
  for (Index i = 0; i < size; ++i, bits >>= 1) {
    if (i % 64 == 0) bits = random();
    signs(i) = 2 * static_cast<int>(bits & 1) - 1;
  }
  return signs;
}

Matrix random_orthonormal(Index rows, Index columns, std::uint64_t seed, kernels::Purpose purpose) {
  return orthonormalize(random_normal(rows, columns, seed, purpose));
}

Matrix random_beside(const Matrix& orthonormal, Index count) {
  const Matrix random = random_normal(orthonormal.rows(), count, 0, kernels::Purpose::kDirections);
  return orthonormalize(beside(orthonormal, random)).rightCols(count);
}

}  // namespace warmstart
