// The one BLAS product that the CPU kernels need.
#pragma once

namespace warmstart::kernels::cpu {

/// result[m * right_rows + n] = sum over i < length of left[m * stride + i] * right[n * stride +
/// i].
void multiply_rows(const float* left, int left_rows, const float* right, int right_rows, int length,
                   int stride, float* result);
void multiply_rows(const double* left, int left_rows, const double* right, int right_rows,
                   int length, int stride, double* result);

}  // namespace warmstart::kernels::cpu
