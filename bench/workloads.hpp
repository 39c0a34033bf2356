// The benchmark problems. peers.py builds problems of the same shapes and sizes of values.
#pragma once

#include <array>

#include "host/models/score/data.hpp"
#include "host/models/score/subspaces.hpp"
#include "warmstart/problem.hpp"

namespace warmstart::bench {

struct Workload {
  const char* name;
  Index dim, latent, modes;
  std::uint64_t samples = 0;  ///< of a run whose error is measured, on a CPU
  std::uint64_t seeds = 32;   ///< such runs

  /// The score loss at t = 0.5 with frozen means of spread 2, at V = A + 0.3 N(0, 1/D).
  [[nodiscard]] Problem problem() const {
    using kernels::Purpose;
    Problem p;
    p.data.basis = random_orthonormal(dim, latent, 0, Purpose::kDataBasis);
    p.data.means = p.model.means = 2 * random_normal(modes, latent, 0, Purpose::kDataMeans);
    p.model.basis = p.data.basis + 0.3 / std::sqrt(static_cast<double>(dim)) *
                                       random_normal(dim, latent, 0, Purpose::kModelBasis);
    return p;
  }
};

inline constexpr std::array kWorkloads = {
    Workload{"tiny", 2, 1, 2, 1 << 23}, Workload{"small", 8, 5, 5, 1 << 22},
    Workload{"medium", 64, 8, 16, 1 << 20}, Workload{"large", 256, 16, 32, 1 << 19, 16}};

/// Two subspaces of d = 6 in D = 48, each with four modes whose factors have rank 3.
inline Problem union_problem(bool all_free) {
  using kernels::Purpose;
  constexpr Index kDim = 48;
  constexpr Index kLatent = 6;
  constexpr Index kModes = 4;
  std::vector<Piece> pieces;
  for (std::uint64_t j = 0; j < 2; ++j) {
    Piece& piece = pieces.emplace_back();
    piece.basis = random_orthonormal(kDim, kLatent, j, Purpose::kDataBasis);
    piece.means = 2 * random_normal(kModes, kLatent, j, Purpose::kDataMeans);
    for (Index k = 0; k < kModes; ++k)
      piece.factors.emplace_back(random_normal(kLatent, 3, j, Purpose::kDataFactors, k * kLatent) /
                                 std::sqrt(3));
  }
  const auto [whole, subspaces] = joined(std::move(pieces));
  Problem p;
  p.data.basis = whole.basis;
  p.model.basis = whole.basis +
                  0.3 / std::sqrt(kDim) * random_normal(kDim, 2 * kLatent, 0, Purpose::kModelBasis);
  p.data.means = p.model.means = whole.means;
  p.data.factors = p.model.factors = whole.factors;
  p.data.subspaces = p.model.subspaces = subspaces;
  p.model.free = {.basis = true, .means = all_free, .factors = all_free, .weights = all_free};
  return p;
}

struct ReluWorkload {
  const char* name;
  Index count, dim, width;
};

inline constexpr std::array kReluWorkloads{ReluWorkload{"narrow", 256, 16, 1 << 14},
                                           ReluWorkload{"wide", 1024, 32, 1 << 18}};

}  // namespace warmstart::bench
