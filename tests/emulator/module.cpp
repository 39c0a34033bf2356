// The CUDA back end's sources, unchanged, for a host compiler.
#include "kernels/cuda/device.cuh"

#include <thrust/execution_policy.h>

/// Thrust's host system has no queue to leave work in.
namespace thrust::cuda {
inline constexpr auto par_nosync = thrust::device;
}

#include "kernels/cuda/backend.cu"
#include "kernels/cuda/curvature.cu"
#include "kernels/cuda/fused.cu"
#include "kernels/cuda/moments.cu"
#include "kernels/cuda/relu.cu"
#include "kernels/cuda/runtime.cu"
#include "kernels/cuda/staged.cu"
#include "kernels/cuda/thin.cu"
