// The table [sample], which `sample` and `train` share, and the picture that it can ask for.
#pragma once

#include "host/models/score/generate.hpp"
#include "host/run/finished_run.hpp"

namespace warmstart {

Keys sample_table_keys();

/// `defaults` stand for the keys that are missing.
SampleOptions read_sample_options(Section& table, Config& config, const SampleOptions& defaults,
                                  Index dim);

/// Adds samples.png, if asked for: the rows of `samples` as a grid. 0 is black and 1 white.
void add_picture(RunFolder& folder, const std::string& name, const MatrixView& samples,
                 Index columns, const SampleOptions& options);

inline constexpr const char* kTrueSamplesFile = "samples_true.npy";
inline constexpr const char* kTrainingSamplesFile = "samples_training.npy";

/// Adds those two files, where there are such points.
void add_real_samples(RunFolder& folder, const Generated& generated);

/// Adds `memorized`, `same_mode` and `wasserstein`, where they exist.
void add_shares(Json& json, const Generated& generated, const SampleOptions& options);

}  // namespace warmstart
