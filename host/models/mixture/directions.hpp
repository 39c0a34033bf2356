// Directions in the core's parameter space that a spectrum may leave out. In the basis, both kinds
// lie in span(V), so the spare block has none of them.
#pragma once

#include "host/models/mixture/reduction.hpp"

namespace warmstart {

/// Orthonormal columns that span (V S, 0) for a symmetric S in each subspace: what the orthonormal
/// constraint forbids. No columns without the constraint.
Matrix normal_directions(const SampledProblem& sampled);

/// Orthonormal columns that span the moves that leave the loss unchanged:
///   (V W, mu W, W'L) for a skew W in each subspace, if that changes no frozen basis, mean or
///   covariance; L R for a skew R in each free factor; and a shift of all free log-weights.
Matrix symmetry_directions(const SampledProblem& sampled);

/// Orthonormal columns that span both of those.
Matrix fixed_directions(const SampledProblem& sampled);

/// Whether two free modes of one subspace are equal. They then get equal gradients, so descent
/// never parts them.
bool has_equal_modes(const SampledProblem& sampled);

/// The model plus `move`, put back on its constraint. A move is ordered as a gradient is, or has
/// the basis and perhaps the means whatever is free.
Model displaced(Model model, const Vector& move);

}  // namespace warmstart
