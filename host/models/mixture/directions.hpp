// Directions in the core's parameter space that a spectrum may leave out. Both kinds lie in
// span(V), so the spare block has none of them.
#pragma once

#include "host/models/mixture/reduction.hpp"

namespace warmstart {

/// Orthonormal columns that span (V S, 0) for symmetric S: what the orthonormal constraint forbids.
/// No columns without the constraint.
Matrix normal_directions(const SampledProblem& sampled);

/// Orthonormal columns that span (V W, mu W) for skew W: the rotations that leave the loss
/// unchanged. With frozen means, only those with mu W = 0 count, and with a frozen basis those
/// with V W = 0.
Matrix symmetry_directions(const SampledProblem& sampled);

/// Orthonormal columns that span both of those.
Matrix fixed_directions(const SampledProblem& sampled);

/// The model plus `move`, put back on its constraint. A move is ordered as a gradient is, or has
/// the basis and the means whatever is free.
Model displaced(Model model, const Vector& move);

}  // namespace warmstart
