// Random matrices made from a seed.
#pragma once

#include <cstdint>

#include "host/numerics/linalg.hpp"
#include "kernels/random.hpp"

namespace warmstart {

/// Standard normal entries. Row i depends on the seed, the purpose and first + i alone.
Matrix random_normal(Index rows, Index columns, std::uint64_t seed, kernels::Purpose purpose,
                     std::uint64_t first = 0);

/// Uniform over matrices with orthonormal columns.
Matrix random_orthonormal(Index rows, Index columns, std::uint64_t seed, kernels::Purpose purpose);

/// `count` orthonormal columns at right angles to the given orthonormal ones, the same each time.
Matrix random_beside(const Matrix& orthonormal, Index count);

/// Entries of 1 and -1, which cost far less than normal ones.
Vector random_signs(Index size, std::uint64_t seed, std::uint64_t index);

}  // namespace warmstart
