// Checked calls, device buffers, and the ordered reduction that all kernels use.
#pragma once

#include <cublas_v2.h>
#include <thrust/copy.h>
#include <thrust/device_malloc_allocator.h>
#include <thrust/device_vector.h>
#include <thrust/fill.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>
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

/// After a fault every CUDA call fails, freeing too. Thrust's own allocator would then end the
/// process from a destructor, and the message about the fault would be lost.
struct QuietAllocator : thrust::device_malloc_allocator<unsigned char> {
  void deallocate(pointer memory, size_type /*count*/) noexcept {
    try {
      thrust::device_free(memory);
    } catch (const std::exception&) {
      // The next checked call reports it.
    }
  }
};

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
  T* upload(const std::vector<T>& values) {
    T* memory = reserve<T>(values.size());
    thrust::copy_n(values.data(), values.size(), thrust::device_pointer_cast(memory));
    return memory;
  }

  template <class T>
  T* zeros(std::size_t count) {
    T* memory = reserve<T>(count);
    thrust::fill_n(queued(), memory, count, T{0});
    return memory;
  }

  void release() { decltype(bytes_)().swap(bytes_); }
  [[nodiscard]] std::size_t bytes() const { return bytes_.size(); }

 private:
  thrust::device_vector<unsigned char, QuietAllocator> bytes_;
};

/// Waits for the queued kernels.
template <class T>
void download(const T* memory, std::span<T> values) {
  thrust::copy_n(thrust::device_pointer_cast(memory), values.size(), values.data());
}

/// The last job's centres, on the device.
template <class T>
class DeviceCentres {
 public:
  CentreTable<T> table(const Job& job) {
    if (packed_.update(job)) table_.reset();
    if (!table_)
      table_ =
          packed_.table(values_.upload(packed_.values), thresholds_.upload(packed_.thresholds));
    return *table_;
  }

 private:
  PackedCentres<T> packed_;
  Buffer values_, thresholds_;
  std::optional<CentreTable<T>> table_;
};

/// What a back end keeps between jobs.
struct Resources {
  int multiprocessors = 0;
  std::size_t shared_bytes = 0;  // the most that a block may ask for
  cublasHandle_t blas = nullptr;
  std::tuple<DeviceCentres<float>, DeviceCentres<double>> centres;
  Buffer constants, draws, sobol;
  Buffer tasks, factors, sum_rows;
  Buffer scratch, partial, totals, bulk_totals, result;

  template <class T>
  Settings<T> upload_settings(const Job& job, const Tables<T>& tables) {
    return tables.settings(std::get<DeviceCentres<T>>(centres).table(job),
                           draws.upload(tables.draws),
                           job.sobol.empty() ? nullptr : sobol.upload(job.sobol));
  }
};

/// Ranges that share a launch, so that a short job needs few.
inline constexpr int kMostRanges = 16;

/// Float64 sums on the device: for each range, `groups` vectors that are yet to be added up.
struct Totals {
  double* values;
  std::int64_t groups, length;

  [[nodiscard]] Totals from(std::int64_t offset) const { return {values + offset, groups, length}; }
};

inline Totals zero_totals(Buffer& buffer, int ranges, std::int64_t groups, std::int64_t length) {
  return {buffer.zeros<double>(ranges * groups * length), groups, length};
}

/// For each range, `in` holds `vectors` vectors. Adds vector v to group v % groups of its range.
/// One thread adds one element's terms in order, so there are no atomics and the bits repeat.
template <class T>
struct Fold {
  const T* in;
  std::int64_t ranges, vectors, length;
  Totals out;
  const int* rows = nullptr;  // if given, the n-th `width` elements go to row rows[n] of a group
  int width = 0;

  __host__ __device__ void operator()(std::int64_t i) const {
    const std::int64_t element = i % length;
    const std::int64_t range = i / length % ranges;
    const std::int64_t group = i / length / ranges;
    const T* first = in + range * vectors * length + element;
    double sum = 0;
    for (std::int64_t v = group; v < vectors; v += out.groups) sum += first[v * length];
    const std::int64_t place =
        rows == nullptr ? element : std::int64_t{rows[element / width]} * width + element % width;
    out.values[(range * out.groups + group) * out.length + place] += sum;
  }
};

template <class T>
void fold(const Fold<T>& task) {
  thrust::for_each_n(queued(), thrust::counting_iterator<std::int64_t>(0),
                     task.ranges * std::min(task.out.groups, task.vectors) * task.length, task);
}

/// Adds up each range's groups, waits, and returns the sums one after another.
inline std::vector<double> totals_on_host(Resources& device, Totals totals, int ranges) {
  if (totals.groups > 1) {
    const Totals result = zero_totals(device.result, ranges, 1, totals.length);
    fold<double>({totals.values, ranges, totals.groups, totals.length, result});
    totals = result;
  }
  std::vector<double> values(ranges * totals.length);
  download(totals.values, std::span(values));
  return values;
}

}  // namespace warmstart::kernels::gpu
