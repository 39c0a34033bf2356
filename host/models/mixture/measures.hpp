// Numbers that describe a run and take no part in it.
#pragma once

#include "host/numerics/linalg.hpp"

namespace warmstart {

/// For each row, its column in the one-to-one assignment of least total cost.
std::vector<Index> cheapest_assignment(const RowMatrix& cost);

/// The root mean square distance between two equally long lists of means, after the best order and
/// orthogonal map that a local search finds. `overlap` is V'A, which suggests one map to start
/// from.
double means_error(const Matrix& means, const Matrix& truth, const Matrix& overlap);

/// The mean distance from each row of `from` to the nearest row of `to`.
double mean_nearest_distance(const Matrix& from, const Matrix& to);

}  // namespace warmstart
