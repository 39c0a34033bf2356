// Everything that only nvcc can compile: launches, intrinsics and the tensor-core instruction.
// tests/emulator/ has a twin of this file, through which the rest of the back end runs on a CPU.
#pragma once

#include <cuda_pipeline_primitives.h>
#include <cuda_runtime.h>
#include <curand_kernel.h>

namespace warmstart::kernels::gpu {

struct Grid {
  dim3 blocks, threads;
  std::size_t shared_bytes = 0;  // for shared_memory()
};

template <class... Parameters, class... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), const Grid& grid, const Arguments&... arguments) {
  if (grid.shared_bytes > 48 * 1024) {
    const cudaError_t status = cudaFuncSetAttribute(
        kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(grid.shared_bytes));
    if (status != cudaSuccess) return status;
  }
  kernel<<<grid.blocks, grid.threads, grid.shared_bytes>>>(arguments...);
  return cudaGetLastError();
}

template <class Kernel>
cudaError_t resident_blocks(Kernel kernel, int threads, int* blocks) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, 0);
}

__device__ __forceinline__ void sync_warp() { __syncwarp(); }
__device__ __forceinline__ void sync_block() { __syncthreads(); }
__device__ __forceinline__ int count_bits(unsigned word) { return __popc(word); }
__device__ __forceinline__ unsigned reverse_bits(unsigned word) { return __brev(word); }

template <class T>
__device__ __forceinline__ T* shared_memory() {
  extern __shared__ __align__(16) unsigned char block_memory[];
  return reinterpret_cast<T*>(block_memory);
}

/// From device memory to shared memory, past the registers. Both addresses are multiples of kBytes.
template <int kBytes>
__device__ __forceinline__ void start_copy(void* to, const void* from) {
  __pipeline_memcpy_async(to, from, kBytes);
}

/// Waits for this thread's own copies.
__device__ __forceinline__ void finish_copies() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
}

// These are __expf, __logf and a square root within 2^-23, less the steps for subnormal numbers.
// Only exp could meet those, as a mode's weight below 2^-126.
__device__ __forceinline__ float exp(float a) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(a) : "f"(a * 1.442695041F));
  return a;
}
__device__ __forceinline__ float log(float a) {
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(a) : "f"(a));
  return a * 0.693147181F;
}
__device__ __forceinline__ float sqrt(float a) {
  asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(a) : "f"(a));
  return a;
}
__device__ __forceinline__ void sin_cos(float angle, float& sine, float& cosine) {
  __sincosf(angle, &sine, &cosine);
}

/// A lane's part of a warp's 16 x 8 sum C. All lanes call each function together.
class Accumulator {
 public:
  /// C += A B, for 16 x 8 and 8 x 8 TF32 fragments. With g = lane / 4 and t = lane % 4:
  ///   a0..a3 = A(g, t), A(g + 8, t), A(g, t + 4), A(g + 8, t + 4);   b0, b1 = B(t, g), B(t + 4, g)
  __device__ __forceinline__ void add(float a0, float a1, float a2, float a3, float b0, float b1) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c_[0]), "+f"(c_[1]), "+f"(c_[2]), "+f"(c_[3])
        : "r"(__float_as_uint(a0)), "r"(__float_as_uint(a1)), "r"(__float_as_uint(a2)),
          "r"(__float_as_uint(a3)), "r"(__float_as_uint(b0)), "r"(__float_as_uint(b1)));
  }

  /// C(g, 2t), C(g, 2t + 1), C(g + 8, 2t) and C(g + 8, 2t + 1), for i from 0 to 3.
  __device__ __forceinline__ float get(int i) const { return c_[i]; }

 private:
  float c_[4] = {};
};

}  // namespace warmstart::kernels::gpu
