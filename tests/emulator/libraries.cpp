// The few functions of the CUDA runtime and of cuBLAS that the back end calls, on the host.
#include <cblas.h>
#include <cublas_v2.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <vector>

#include "kernels/cuda/device.cuh"
#include "tests/emulator/tensor_core.hpp"
#include "tests/emulator/traffic.hpp"

namespace {

using namespace warmstart::emulator;

constexpr std::align_val_t kAlignment{256};

/// C = A' B on tensor cores, column-major, for k a multiple of 8.
void multiply_tf32(int m, int n, int k, const float* a, int lda, const float* b, int ldb, float* c,
                   int ldc) {
  struct Block {
    float at[8][8];
  };
  std::vector<Block> strip(k / 8);
  for (std::int64_t first = 0; first < m; first += 8) {
    const auto width = static_cast<int>(std::min<std::int64_t>(8, m - first));
    for (int i = 0; i < width; ++i) {
      for (int s = 0; s < k; ++s) strip[s / 8].at[s % 8][i] = to_tf32(a[(first + i) * lda + s]);
    }
    for (std::int64_t j = 0; j < n; ++j) {
      float sums[8] = {};
      for (int s = 0; s < k; s += 8) {
        float factors[8];
        std::transform(b + j * ldb + s, b + j * ldb + s + 8, factors, to_tf32);
        tensor_core_add(factors, strip[s / 8].at, sums);
      }
      std::copy_n(sums, width, c + j * ldc + first);
    }
  }
}

std::int64_t alignment(const void* address) {
  return static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(address) % 256);
}

}  // namespace

Traffic* warmstart_emulator_traffic() {
  static Traffic traffic;
  return &traffic;
}

cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) {
  ++warmstart_emulator_traffic()->waits;
  return cudaSuccess;
}

/// New memory holds NaNs, so that a sum over what nothing wrote fails its test.
cudaError_t cudaMalloc(void** devPtr, size_t size) {
  *devPtr = std::memset(::operator new(size, kAlignment), 0xFF, size);
  return cudaSuccess;
}

cudaError_t cudaFree(void* devPtr) {
  ::operator delete(devPtr, kAlignment);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t /*stream*/) {
  std::memset(devPtr, value, count);
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* dst, const void* src, size_t count, cudaMemcpyKind kind) {
  if (kind == cudaMemcpyDeviceToHost) warmstart_emulator_traffic()->downloaded_bytes += count;
  std::memcpy(dst, src, count);
  return cudaSuccess;
}

/// Refuses uploads, since the back end's host vectors do not outlive the call.
cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t /*stream*/) {
  return kind == cudaMemcpyHostToDevice ? cudaErrorInvalidValue : cudaMemcpy(dst, src, count, kind);
}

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
const char* cudaGetErrorString(cudaError_t /*error*/) { return "an emulated launch failed"; }
const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "invalid arguments"; }
cublasStatus_t cublasDestroy(cublasHandle_t /*handle*/) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  static int context = 0;
  *handle = reinterpret_cast<cublasHandle_t>(&context);
  return CUBLAS_STATUS_SUCCESS;
}

/// Takes C = A' B alone, in TF32 or float64, and refuses what cuBLAS's manual forbids.
cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n, int k,
    const void* alpha, const void* A, cudaDataType Atype, int lda, long long strideA, const void* B,
    cudaDataType Btype, int ldb, long long strideB, const void* beta, void* C, cudaDataType Ctype,
    int ldc, long long strideC, int batchCount, cublasComputeType_t computeType,
    cublasGemmAlgo_t /*algo*/) {
  const bool wide = Ctype == CUDA_R_64F;
  const auto scalar = [&](const void* value) {
    return wide ? *static_cast<const double*>(value) : *static_cast<const float*>(value);
  };
  if (handle == nullptr || transa != CUBLAS_OP_T || transb != CUBLAS_OP_N || m < 1 || n < 1 ||
      k % 8 != 0 || lda < k || ldb < k || ldc < m || strideC < 1LL * ldc * n || Atype != Ctype ||
      Btype != Ctype || computeType != (wide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F_FAST_TF32) ||
      scalar(alpha) != 1 || scalar(beta) != 0) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  warmstart_emulator_traffic()->blas_calls.push_back({m, n, k, lda, ldb, ldc, strideA, strideB,
                                                      strideC, batchCount, alignment(A),
                                                      alignment(B), alignment(C)});
  for (long long i = 0; i < batchCount; ++i) {
    if (wide) {
      cblas_dgemm(CblasColMajor, CblasTrans, CblasNoTrans, m, n, k, 1,
                  static_cast<const double*>(A) + i * strideA, lda,
                  static_cast<const double*>(B) + i * strideB, ldb, 0,
                  static_cast<double*>(C) + i * strideC, ldc);
    } else {
      multiply_tf32(m, n, k, static_cast<const float*>(A) + i * strideA, lda,
                    static_cast<const float*>(B) + i * strideB, ldb,
                    static_cast<float*>(C) + i * strideC, ldc);
    }
  }
  return CUBLAS_STATUS_SUCCESS;
}

/// Takes C = A B alone, in true float32 or float64.
cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void* alpha,
                            const void* A, cudaDataType Atype, int lda, const void* B,
                            cudaDataType Btype, int ldb, const void* beta, void* C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t /*algo*/) {
  const bool wide = Ctype == CUDA_R_64F;
  if (handle == nullptr || transa != CUBLAS_OP_N || transb != CUBLAS_OP_N || m < 1 || n < 1 ||
      k < 1 || lda < m || ldb < k || ldc < m || Atype != Ctype || Btype != Ctype ||
      computeType != (wide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  warmstart_emulator_traffic()->blas_calls.push_back(
      {m, n, k, lda, ldb, ldc, 0, 0, 0, 1, alignment(A), alignment(B), alignment(C)});
  const auto multiply = [&]<class T>(auto gemm, T* out) {
    gemm(CblasColMajor, CblasNoTrans, CblasNoTrans, m, n, k, *static_cast<const T*>(alpha),
         static_cast<const T*>(A), lda, static_cast<const T*>(B), ldb, *static_cast<const T*>(beta),
         out, ldc);
  };
  if (wide) {
    multiply(cblas_dgemm, static_cast<double*>(C));
  } else {
    multiply(cblas_sgemm, static_cast<float*>(C));
  }
  return CUBLAS_STATUS_SUCCESS;
}
