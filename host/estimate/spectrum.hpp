// The spectrum of a noisy symmetric matrix, and brackets on the eigenvalues at its ends.
#pragma once

#include <array>
#include <functional>
#include <optional>

#include "host/estimate/batches.hpp"
#include "host/estimate/bracket.hpp"

namespace warmstart {

/// The two blocks of a block-diagonal symmetric matrix. Either may be empty.
using Blocks = std::array<Matrix, 2>;

/// The matrix's mean over batches first, ..., last - 1. Called from several threads at once.
using BatchMean = std::function<Blocks(int first, int last)>;

/// An eigenvalue near an end of the spectrum.
struct EndPair {
  Interval value;  // sampling error alone
  int block = 0;
  Index copy = 0;      // of the second block
  Vector vector = {};  // in that block
};

struct Spectrum {
  std::array<Vector, 2> values;  // of each block, ascending
  std::vector<EndPair> lowest;   // ascending
  std::vector<EndPair> highest;  // descending
  double norm = 0;               // the largest magnitude

  [[nodiscard]] const Interval& smallest() const { return lowest[0].value; }
  [[nodiscard]] const Interval& largest() const { return highest[0].value; }
};

struct SpectrumRequest {
  std::optional<Matrix> subspace = {};  // orthonormal columns that the first block is restricted to
  Index copies = 1;                     // of the second block
  Index count = 1;                      // at each end
  bool vectors = false;                 // even without batches
  double t_quantile = kStudent;
  int threads = 1;
};

/// Some eigenvalue must remain in the subspace. Without `batch_mean` there are no brackets.
Spectrum analyze_spectrum(const Blocks& mean, const BatchMean& batch_mean,
                          const SpectrumRequest& request);

}  // namespace warmstart
