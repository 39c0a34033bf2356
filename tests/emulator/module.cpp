// The CUDA back end's sources, unchanged, for a host compiler.
#include "kernels/cuda/device.cuh"

#include "kernels/cuda/backend.cu"
#include "kernels/cuda/curvature.cu"
#include "kernels/cuda/fused.cu"
#include "kernels/cuda/moments.cu"
#include "kernels/cuda/relu.cu"
#include "kernels/cuda/staged.cu"
