// The table [sample], which `sample` and `train` share, and the picture that it can ask for.
#pragma once

#include "host/numerics/linalg.hpp"
#include "host/run/finished_run.hpp"
#include "warmstart/sample.hpp"

namespace warmstart {

struct SampleOptions {
  Index count = 0;
  Reverse reverse;
  Index height = 0;  // of a sample as an image; 0 for no picture
  Index width = 0;
};

/// The keys count, t, steps, denoise and image. `defaults` stand for those that are missing.
SampleOptions read_sample_options(Section& table, SampleOptions defaults, Index dim);

/// Adds samples.png, if asked for: the rows of `samples` as a grid. 0 is black and 1 white.
void add_picture(RunFolder& folder, const std::string& name, const MatrixView& samples,
                 Index columns, const SampleOptions& options);

/// The reverse process starts from N(0, I), which is right only once the means have decayed.
void warn_if_started_early(const Model& model, const Reverse& reverse,
                           std::vector<std::string>& warnings);

}  // namespace warmstart
