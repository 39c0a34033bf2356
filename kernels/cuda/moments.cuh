// The sums xx_s and yx_j in mixed precision, whose left factors never reach memory.
#pragma once

#include "kernels/cuda/chunk.cuh"
#include "kernels/cuda/factors.cuh"

namespace warmstart::kernels::gpu {

class BasisMoments {
 public:
  /// Takes over the device's buffers of tasks and factors.
  BasisMoments(Resources& device, const Plan& plan);

  /// The device memory that those take, at most.
  static double bytes(const Shape& shape);

  /// Needs the chunk's J and S. `partial` holds kPartialValues, and `totals` starts at xx_s.
  void add(const Chunk<float>& chunk, float* partial, const Totals& totals) const;

 private:
  FactorList list_;
  int width_;
  int warps_ = 0;
  int sources_ = 0;
  const MomentTask* tasks_;
  const Factor* factors_;
  const int* sum_rows_;
};

}  // namespace warmstart::kernels::gpu
