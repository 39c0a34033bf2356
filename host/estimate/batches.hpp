// Independent batches of samples, whose scatter gives every error bar.
#pragma once

#include <cstdint>
#include <vector>

#include "host/estimate/linalg.hpp"
#include "kernels/backend.hpp"

namespace warmstart {

inline constexpr int kBatches = 16;

/// The 97.5% quantile of Student's t with kBatches - 1 degrees of freedom.
inline constexpr double kStudent = 2.131449545559323;

/// With fewer samples the batch means are too far from normal for any interval.
inline constexpr std::uint64_t kFewestSamples = 64;

/// Samples 0 to samples - 1 in kBatches consecutive ranges, whose lengths differ by at most one.
std::vector<kernels::Range> split_into_batches(std::uint64_t samples);

struct Batches {
  std::vector<kernels::Range> ranges;
  Matrix sums;  // one batch a column

  /// The mean over the samples of batches first, ..., last - 1.
  [[nodiscard]] Vector mean(int first, int last) const;
};

Batches sum_batches(kernels::Backend& backend, const kernels::Job& job, kernels::Range samples,
                    const kernels::Progress& progress = {});

/// For each row, the standard error of the mean of its columns.
Vector standard_errors(const Matrix& batch_means);

}  // namespace warmstart
