// Everything that only nvcc can compile: launches, intrinsics and the tensor-core instruction.
// tests/emulator/ has a twin of this file, through which the rest of the back end runs on a CPU.
#pragma once

#include <cuda_runtime.h>
#include <curand_kernel.h>
#include <thrust/execution_policy.h>

namespace warmstart::kernels::gpu {

template <class... Parameters, class... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), dim3 grid, dim3 block,
                   const Arguments&... arguments) {
  kernel<<<grid, block>>>(arguments...);
  return cudaGetLastError();
}

template <class Kernel>
cudaError_t resident_blocks(Kernel kernel, int threads, int* blocks) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, 0);
}

/// Thrust's algorithms queue on the default stream and do not wait.
inline auto queued() { return thrust::cuda::par_nosync; }

__device__ __forceinline__ void sync_warp() { __syncwarp(); }
__device__ __forceinline__ void sync_block() { __syncthreads(); }
__device__ __forceinline__ int count_bits(unsigned word) { return __popc(word); }
__device__ __forceinline__ unsigned reverse_bits(unsigned word) { return __brev(word); }

__device__ __forceinline__ float exp(float a) { return __expf(a); }
__device__ __forceinline__ float log(float a) { return __logf(a); }
__device__ __forceinline__ void sin_cos(float angle, float& sine, float& cosine) {
  __sincosf(angle, &sine, &cosine);
}

/// c += a b for a warp's 16 x 8 and 8 x 8 TF32 fragments. With g = lane / 4 and t = lane % 4:
///   a0..a3 = A(g, t), A(g + 8, t), A(g, t + 4), A(g + 8, t + 4);   b0, b1 = B(t, g), B(t + 4, g)
///   c0..c3 = C(g, 2t), C(g, 2t + 1), C(g + 8, 2t), C(g + 8, 2t + 1)
__device__ __forceinline__ void mma(float (&c)[4], float a0, float a1, float a2, float a3, float b0,
                                    float b1) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(__float_as_uint(a0)), "r"(__float_as_uint(a1)), "r"(__float_as_uint(a2)),
        "r"(__float_as_uint(a3)), "r"(__float_as_uint(b0)), "r"(__float_as_uint(b1)));
}

}  // namespace warmstart::kernels::gpu
