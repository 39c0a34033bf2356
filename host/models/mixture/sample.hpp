// sample_model() for a mixture.
#pragma once

#include "warmstart/sample.hpp"

namespace warmstart {

/// Takes a valid model and a valid process.
Matrix sample_mixture(const Model& model, const Reverse& reverse, std::int64_t count,
                      std::uint64_t seed, const RunOptions& run);

/// From which on the model's noisy points cannot be told from N(0, I).
double time_of_pure_noise(const Model& model);

/// The largest eigenvalue k of a mode's L'(V'V - I) L, or 0. If it is positive, the score pushes
/// outwards at early times, and the reverse process spreads its samples by about sigma^(-2k).
double overshoot(const Model& model);

/// The share of the pairs of samples from one start that have the same mode, the one that explains
/// them best at time t. `paths` rows in a row share each start.
double share_in_same_mode(const Model& model, const Matrix& samples, double t, Eigen::Index paths);

}  // namespace warmstart
