// Bases, means and data sets made from a seed or from points.
#pragma once

#include <cstdint>

#include "host/estimate/linalg.hpp"
#include "kernels/backend.hpp"

namespace warmstart {

/// Standard normal entries. Row i depends on the seed, the purpose and i alone.
Matrix random_normal(Index rows, Index columns, std::uint64_t seed, kernels::Purpose purpose);

/// Uniform over matrices with orthonormal columns.
Matrix random_orthonormal(Index rows, Index columns, std::uint64_t seed, kernels::Purpose purpose);

/// Turns a uniform number into a mode. Empty weights are equal.
class ModePicker {
 public:
  ModePicker(const Vector& weights, Index modes);
  Index operator()(double uniform) const;

 private:
  std::vector<double> cumulative_;
};

/// `count` latents from the mixture, one a row. A longer draw starts with a shorter one.
Matrix draw_latents(const Matrix& means, const Vector& weights, Index count, std::uint64_t seed,
                    kernels::Purpose purpose = kernels::Purpose::kFiniteData);

/// The directions of most variance about the points' mean, each with its largest entry positive.
/// Has fewer than `count` columns if the points vary in fewer directions.
Matrix principal_directions(Matrix points, Index count);

}  // namespace warmstart
