// Ranges of samples, which are all that batches and ranks know of a job.
#pragma once

#include <cstdint>
#include <functional>

namespace warmstart::kernels {

/// Samples first, first + 1, ..., first + count - 1.
struct Range {
  std::uint64_t first = 0;
  std::uint64_t count = 0;
};

/// Called on the caller's thread with the samples done so far. May throw to abandon the job.
using Progress = std::function<void(std::uint64_t)>;

/// How much work a back end wants at once.
struct Pace {
  double piece_work;     // multiply-adds in a piece of a batch. The bits depend on it.
  double piece_samples;  // the fewest samples in one, likewise
  int threads;           // pieces that keep it busy
};

}  // namespace warmstart::kernels
