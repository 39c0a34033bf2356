// How near generated points lie to the points that a model was trained on. All are rows.
#pragma once

#include "host/numerics/linalg.hpp"

namespace warmstart {

/// The mean distance from each row of `from` to the nearest row of `to`.
double mean_nearest_distance(const Matrix& from, const Matrix& to);

/// The share of the samples whose nearest training point is under a third as far as the second
/// nearest. Copies of a training point count as one. NaN without two different training points.
double memorized_share(const Matrix& samples, const Matrix& training, int threads);

}  // namespace warmstart
