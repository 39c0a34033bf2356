// The few functions of the CUDA runtime and of cuBLAS that the back end calls, on the host.
#include <cblas.h>
#include <cublas_v2.h>

#include <cstring>
#include <vector>

#include "kernels/cuda/device.cuh"

namespace {

/// A column-major matrix in float64, cut to TF32 first if asked.
std::vector<double> widened(const void* values, cudaDataType type, long long start, int rows,
                            int columns, int stride, bool tf32) {
  std::vector<double> copy;
  for (long long j = 0; j < columns; ++j) {
    for (long long i = start + j * stride; i < start + j * stride + rows; ++i) {
      if (type == CUDA_R_64F) {
        copy.push_back(static_cast<const double*>(values)[i]);
      } else {
        const unsigned bits = __float_as_uint(static_cast<const float*>(values)[i]);
        copy.push_back(__uint_as_float(tf32 ? bits & ~0x1FFFU : bits));
      }
    }
  }
  return copy;
}

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int /*device*/) {
  std::strncpy(prop->name, "an emulated GPU", sizeof(prop->name));
  prop->major = 9;
  prop->multiProcessorCount = 2;
  prop->sharedMemPerBlockOptin = warmstart::kernels::gpu::kSharedBytes;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = *total = size_t{2} << 30;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) { return device == 0 ? cudaSuccess : cudaErrorInvalidDevice; }
cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t /*error*/) { return "an emulated launch failed"; }
const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "invalid arguments"; }
cublasStatus_t cublasDestroy(cublasHandle_t /*handle*/) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  static int context = 0;
  *handle = reinterpret_cast<cublasHandle_t>(&context);
  return CUBLAS_STATUS_SUCCESS;
}

/// Takes C = A' B alone, and refuses what cuBLAS's manual forbids.
cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n, int k,
    const void* alpha, const void* A, cudaDataType Atype, int lda, long long strideA, const void* B,
    cudaDataType Btype, int ldb, long long strideB, const void* beta, void* C, cudaDataType Ctype,
    int ldc, long long strideC, int batchCount, cublasComputeType_t computeType,
    cublasGemmAlgo_t /*algo*/) {
  const auto scalar = [&](const void* value) {
    return widened(value, Ctype, 0, 1, 1, 1, false)[0];
  };
  if (handle == nullptr || transa != CUBLAS_OP_T || transb != CUBLAS_OP_N || m < 1 || n < 1 ||
      lda < k || ldb < k || ldc < m || strideC < 1LL * ldc * n || Atype != Ctype ||
      Btype != Ctype || (Ctype == CUDA_R_64F) != (computeType == CUBLAS_COMPUTE_64F) ||
      scalar(beta) != 0) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const bool tf32 = computeType == CUBLAS_COMPUTE_32F_FAST_TF32;
  std::vector<double> c(static_cast<size_t>(m) * n);
  for (long long batch = 0; batch < batchCount; ++batch) {
    const std::vector<double> a = widened(A, Atype, batch * strideA, k, m, lda, tf32);
    const std::vector<double> b = widened(B, Btype, batch * strideB, k, n, ldb, tf32);
    cblas_dgemm(CblasColMajor, CblasTrans, CblasNoTrans, m, n, k, scalar(alpha), a.data(), k,
                b.data(), k, 0, c.data(), m);
    for (size_t i = 0; i < c.size(); ++i) {
      const size_t at = batch * strideC + i / m * ldc + i % m;
      if (Ctype == CUDA_R_64F) {
        static_cast<double*>(C)[at] = c[i];
      } else {
        static_cast<float*>(C)[at] = static_cast<float>(c[i]);
      }
    }
  }
  return CUBLAS_STATUS_SUCCESS;
}
