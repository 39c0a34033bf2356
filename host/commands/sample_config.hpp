// The table [sample], which `sample` and `train` share, and the picture that it can ask for.
#pragma once

#include "host/numerics/linalg.hpp"
#include "host/run/finished_run.hpp"
#include "warmstart/sample.hpp"

namespace warmstart {

struct SampleOptions {
  Index count = 0;
  Reverse reverse;
  bool own_times = false;            // else generate() chooses them
  std::optional<bool> denoise = {};  // absent: only if it chooses to end early
  Index height = 0;                  // of a sample as an image; 0 for no picture
  Index width = 0;
  std::shared_ptr<const Matrix> start = {};  // one point a row
  bool start_from_data = false;
  Index paths = 1;  // from each start, one after another
};

Keys sample_table_keys();

/// `defaults` stand for the keys that are missing.
SampleOptions read_sample_options(Section& table, Config& config, const SampleOptions& defaults,
                                  Index dim);

/// Adds samples.png, if asked for: the rows of `samples` as a grid. 0 is black and 1 white.
void add_picture(RunFolder& folder, const std::string& name, const MatrixView& samples,
                 Index columns, const SampleOptions& options);

}  // namespace warmstart
