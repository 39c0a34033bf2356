// The kernels behind the back end: two designs for Backend::add_samples, and the ReLU network.
#pragma once

#include "kernels/backend.hpp"
#include "kernels/cuda/runtime.cuh"
#include "kernels/mixture.hpp"
#include "kernels/relu.hpp"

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

std::unique_ptr<ReluNetwork> make_relu(const ReluJob& job);
double relu_bytes(const ReluJob& job);

}  // namespace warmstart::kernels::gpu
