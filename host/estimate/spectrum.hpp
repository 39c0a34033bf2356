// The spectrum of a noisy symmetric matrix, and a bracket on its smallest eigenvalue.
#pragma once

#include <array>
#include <functional>
#include <optional>

#include "host/estimate/batches.hpp"
#include "warmstart/estimate.hpp"

namespace warmstart {

/// The two blocks of a block-diagonal symmetric matrix. Either may be empty.
using Blocks = std::array<Matrix, 2>;

/// The matrix's mean over batches first, ..., last - 1. Called from several threads at once.
using BatchMean = std::function<Blocks(int first, int last)>;

struct Spectrum {
  std::array<Vector, 2> values;  // of each block, ascending
  Interval smallest;             // sampling error alone
  double norm = 0;               // the largest magnitude
};

/// The spectrum of `mean`, with its first block restricted to the orthonormal columns of `subspace`
/// if given. Some eigenvalue must remain. Without `batch_mean` there is no bracket.
Spectrum analyze_spectrum(const Blocks& mean, const BatchMean& batch_mean,
                          const std::optional<Matrix>& subspace, int threads,
                          double student = kStudent);

/// Moves both ends, where they exist, outwards.
Interval widen(Interval interval, double margin);

Verdict verdict_of(const Interval& interval);

}  // namespace warmstart
