// Random features on the host: their checks, their score and their parameters.
#pragma once

#include "host/numerics/linalg.hpp"
#include "warmstart/sample.hpp"

namespace warmstart {

/// The default of estimate.samples, and training's first count. A sample costs the width squared.
inline constexpr std::uint64_t kFeatureSamples = 200'000;

/// Bounds the width and the memory, before any matrix is made. `whole` is false for work that never
/// forms the second moment. Like the other checks, it throws std::invalid_argument.
void check_feature_size(Index width, Index dim, bool whole);

/// The settings that do not apply to this family.
void validate_feature_settings(const EstimateOptions& estimate);

void validate_features(const Features& features);

/// All of the above and the data.
void validate_feature_problem(const Problem& problem, const EstimateOptions& estimate, bool whole);

/// Records on a trained model the times and the data that it was trained on.
void note_training(Features& features, const Data& data, const Loss& loss, std::uint64_t seed);

/// Throws std::invalid_argument for features that cannot follow the data through time.
void require_generative(bool has_embedding);

/// The parameters are the readout, row by row.
Vector readout_of(const Model& model);
Model with_readout(Model model, const Vector& parameters);

}  // namespace warmstart
