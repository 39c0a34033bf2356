// Checked calls, device buffers, and the ordered reduction that both kernel designs use.
#pragma once

#include <cublas_v2.h>
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/fill.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels/cuda/device.cuh"
#include "kernels/math/tables.hpp"

namespace warmstart::kernels::gpu {

inline void check(cudaError_t status, const char* action) {
  if (status != cudaSuccess) {
    throw std::runtime_error(std::string("CUDA failed to ") + action + ": " +
                             cudaGetErrorString(status));
  }
}

inline void check(cublasStatus_t status, const char* action) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw std::runtime_error(std::string("cuBLAS failed to ") + action + ": " +
                             cublasGetStatusString(status));
  }
}

/// Device memory that only grows, so that a series of jobs allocates once. Thrust throws on errors.
class Buffer {
 public:
  /// Room for `count` values, with no promise about their contents.
  template <class T>
  T* reserve(std::size_t count) {
    if (count * sizeof(T) > bytes_.size()) {
      release();
      bytes_.resize(count * sizeof(T));
    }
    return reinterpret_cast<T*>(thrust::raw_pointer_cast(bytes_.data()));
  }

  template <class T>
  const T* upload(const std::vector<T>& values) {
    T* memory = reserve<T>(values.size());
    thrust::copy(values.begin(), values.end(), thrust::device_pointer_cast(memory));
    return memory;
  }

  void release() { thrust::device_vector<unsigned char>().swap(bytes_); }
  [[nodiscard]] std::size_t bytes() const { return bytes_.size(); }

 private:
  thrust::device_vector<unsigned char> bytes_;
};

/// What a back end keeps between jobs.
struct Resources {
  int multiprocessors = 0;
  cublasHandle_t blas = nullptr;
  Buffer constants, centres, thresholds, draws;
  Buffer scratch, partial, totals, result;

  template <class T>
  Settings<T> upload_settings(const Tables<T>& tables) {
    return tables.settings(centres.upload(tables.centres), thresholds.upload(tables.thresholds),
                           draws.upload(tables.draws));
  }
};

inline void clear(double* values, std::size_t count) {
  thrust::fill_n(queued(), values, count, 0.0);
}

/// Adds vector v of `vectors` to vector v % groups of `out`. One thread adds one element's terms in
/// order, so there are no atomics and the bits repeat.
template <class T>
struct Fold {
  const T* in;
  std::int64_t vectors, length;
  double* out;
  std::int64_t groups, out_stride;

  __host__ __device__ void operator()(std::int64_t i) const {
    const std::int64_t group = i / length;
    const std::int64_t element = i % length;
    double sum = 0;
    for (std::int64_t v = group; v < vectors; v += groups) sum += in[v * length + element];
    out[group * out_stride + element] += sum;
  }
};

template <class T>
void fold(const Fold<T>& task) {
  thrust::for_each_n(queued(), thrust::counting_iterator<std::int64_t>(0),
                     std::min(task.groups, task.vectors) * task.length, task);
}

/// Adds up `vectors` device vectors, waits, and returns their sum.
inline std::vector<double> total_on_host(Resources& device, const double* in, std::int64_t vectors,
                                         std::int64_t length) {
  auto* result = device.result.reserve<double>(length);
  clear(result, length);
  fold<double>({in, vectors, length, result, 1, length});
  std::vector<double> total(length);
  thrust::copy_n(thrust::device_pointer_cast(result), length, total.begin());
  return total;
}

}  // namespace warmstart::kernels::gpu
