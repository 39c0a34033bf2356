// The twin of kernels/cuda/device.cuh for a host compiler. It stands first on the include path, so
// the CUDA back end's own source compiles for the CPU: indexing, warp exchanges, cuBLAS arguments,
// Thrust calls and cuRAND's Philox included. It shows nothing about speed or a device's intrinsics.
#pragma once

#include <bit>
#include <cmath>
#include <functional>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): CUDA's own names
#define __launch_bounds__(...)
#include <cuda_runtime.h>
#define QUALIFIERS static inline
#include <curand_philox4x32_x.h>

#undef __grid_constant__
#define __grid_constant__
#undef __shared__
#define __shared__ static  // blocks run one after another

inline uint3 threadIdx, blockIdx;
inline dim3 blockDim, gridDim;

inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace warmstart::kernels::gpu {

struct Grid {
  dim3 blocks, threads;
  std::size_t shared_bytes = 0;
};

/// The least that a supported device gives a block.
inline constexpr std::size_t kSharedBytes = 99 * 1024;

/// Runs `thread` for every thread of the grid. Each lane runs on to its next barrier before the
/// next lane moves, and each warp to the block's next barrier, so a missing barrier gives a wrong
/// answer.
cudaError_t run_grid(const Grid& grid, const std::function<void()>& thread);

template <class... Parameters, class... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), const Grid& grid, const Arguments&... arguments) {
  return run_grid(grid, [&] { kernel(arguments...); });
}

template <class Kernel>
cudaError_t resident_blocks(Kernel /*kernel*/, int /*threads*/, int* blocks) {
  *blocks = 1;
  return cudaSuccess;
}

void sync_warp();
void sync_block();
inline unsigned reverse_bits(unsigned word) {
  unsigned result = 0;
  for (int bit = 0; bit < 32; ++bit, word /= 2) result = 2 * result + word % 2;
  return result;
}
inline int count_bits(unsigned word) { return std::popcount(word); }

/// Each block finds it full of NaN.
void* block_memory();
template <class T>
T* shared_memory() {
  return static_cast<T*>(block_memory());
}

/// Leaves NaN at `to` until finish_copies(), so that a read too early or too late shows.
void start_copy(void* to, const void* from, std::size_t bytes);
template <int kBytes>
void start_copy(void* to, const void* from) {
  start_copy(to, from, kBytes);
}
void finish_copies();

/// Products wait in a queue until the whole warp stands at a barrier; get() makes one if need be.
class Accumulator {
 public:
  void add(float a0, float a1, float a2, float a3, float b0, float b1);
  [[nodiscard]] float get(int i) const;

 private:
  mutable float c_[4] = {};
};

inline float exp(float a) { return std::exp(a); }
inline float log(float a) { return std::log(a); }
inline float sqrt(float a) { return std::sqrt(a); }
inline void sin_cos(float angle, float& sine, float& cosine) { sincosf(angle, &sine, &cosine); }

}  // namespace warmstart::kernels::gpu
