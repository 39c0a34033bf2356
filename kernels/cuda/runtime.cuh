// Checked calls, device buffers, and the ordered reduction that all kernels use.
#pragma once

#include <cublas_v2.h>

#include <cstdint>
#include <memory>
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

/// Copies after the queued kernels. `values` may be changed as soon as this returns, which CUDA
/// does not promise for cudaMemcpyAsync.
template <class T>
void upload(const std::vector<T>& values, T* memory) {
  if (values.empty()) return;
  check(cudaMemcpy(memory, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice),
        "copy to the device");
}

/// Waits for everything that is queued.
inline void wait() { check(cudaStreamSynchronize(nullptr), "run a kernel"); }

/// Waits for the queued kernels.
template <class T>
void download(const T* memory, std::span<T> values) {
  check(cudaMemcpyAsync(values.data(), memory, values.size_bytes(), cudaMemcpyDeviceToHost),
        "run a kernel and fetch its result");
  wait();
}

/// Device memory that only grows, so that a series of jobs allocates once.
class Buffer {
 public:
  /// Room for `count` values, with no promise about their contents.
  template <class T>
  T* reserve(std::size_t count) {
    if (count * sizeof(T) > bytes_) grow(count * sizeof(T));
    return static_cast<T*>(memory_.get());
  }

  template <class T>
  T* upload(const std::vector<T>& values) {
    T* memory = reserve<T>(values.size());
    gpu::upload(values, memory);
    return memory;
  }

  template <class T>
  T* zeros(std::size_t count) {
    T* memory = reserve<T>(count);
    check(cudaMemsetAsync(memory, 0, count * sizeof(T)), "clear memory");
    return memory;
  }

  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  void grow(std::size_t bytes) {
    memory_.reset();
    bytes_ = 0;
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes), "allocate memory");
    memory_.reset(memory);
    bytes_ = bytes;
  }

  // After a fault, freeing fails too. The next checked call reports the fault.
  std::unique_ptr<void, cudaError_t (*)(void*)> memory_{nullptr, cudaFree};
  std::size_t bytes_ = 0;
};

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
  std::size_t shared_bytes = 0;   // the most that a block may ask for
  cublasHandle_t blas = nullptr;  // until a job needs it
  std::tuple<DeviceCentres<float>, DeviceCentres<double>> centres;
  Buffer constants, draws, lookups, thresholds, sobol;
  Buffer tasks, factors, sum_rows;
  Buffer scratch, partial, totals, bulk_totals, fewer_groups, result;

  template <class T>
  Settings<T> upload_settings(const Job& job, const Tables<T>& tables) {
    return tables.settings(std::get<DeviceCentres<T>>(centres).table(job),
                           draws.upload(tables.draws), lookups.upload(tables.lookups),
                           thresholds.upload(tables.thresholds),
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
  [[nodiscard]] Totals of_range(int range) const { return from(range * groups * length); }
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
  bool replace = false;  // overwrites `out`, which then needs no clearing
};

/// For float and double.
template <class T>
void fold(const Fold<T>& task);

/// Adds up each range's groups, and writes the sums to `out` on the device, one after another.
/// Groups of zeros at the end change no bit.
void add_groups(Resources& device, Totals totals, int ranges, double* out);

}  // namespace warmstart::kernels::gpu
