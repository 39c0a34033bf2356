// Numbers that describe a run and take no part in it.
#pragma once

#include "host/models/mixture/reduction.hpp"
#include "warmstart/train.hpp"

namespace warmstart {

/// For each row, its column in the one-to-one assignment of least total cost.
std::vector<Index> cheapest_assignment(const RowMatrix& cost);

/// |VV' - AA'|_F for a basis in the sampled coordinates. In a union, the squares add up over the
/// best matching of the subspaces, and one that is left over counts in full.
double subspace_error(const Matrix& basis, const SampledProblem& sampled);

/// In degrees, for each of the model's subspaces in turn and ascending within it. A union's are
/// matched with the data's by these angles. Empty for points.
Vector principal_angles(const Matrix& basis, const SampledProblem& sampled);

/// Puts the trained model's subspaces, and their angles, in the order of the data's that they are
/// nearest to. Only subspaces of the same sizes change places.
void order_as(const Data& data, TrainResult& result);

/// The root mean square distance between two equally long lists of means, after the best order and
/// orthogonal map that a local search finds. `overlap` is V'A, which suggests one map to start
/// from.
double means_error(const Matrix& means, const Matrix& truth, const Matrix& overlap);

}  // namespace warmstart
