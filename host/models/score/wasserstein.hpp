// How far some points lie from a mixture, by the sliced Wasserstein distance.
#pragma once

#include "host/models/score/level.hpp"
#include "host/numerics/linalg.hpp"
#include "warmstart/problem.hpp"

namespace warmstart {

struct SlicedDistance {
  double value = 0;  // from the points to as many true ones
  double floor = 0;  // between two such sets of true ones
};

/// The root mean square of the 2-Wasserstein distances along 64 random lines, and over 8 true sets.
/// The mixture is at that level of noise, and only the first 4,096 points count.
SlicedDistance sliced_distance(const Matrix& points, const Data& mixture, const Level& level,
                               std::uint64_t seed);

}  // namespace warmstart
