// The two kernel designs. Each implements Backend::add_samples for the jobs that it takes.
#pragma once

#include "kernels/backend.hpp"
#include "kernels/cuda/runtime.cuh"

namespace warmstart::kernels::gpu {

struct Request {
  const Job& job;
  std::span<const Range> ranges;
  std::span<double> sums;
  const Progress& progress;
};

/// Returns false, having done nothing, unless the job is in the table of small shapes.
bool try_fused(Resources& device, const Request& request);

void run_staged(Resources& device, const Request& request);

/// The device memory that run_staged() takes, apart from the job's own tables.
double staged_bytes(const Shape& shape, bool double_precision);

}  // namespace warmstart::kernels::gpu
