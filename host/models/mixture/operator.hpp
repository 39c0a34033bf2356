// The Hessian as products with vectors, on samples that are drawn again for each.
#pragma once

#include "host/models/mixture/analysis.hpp"

namespace warmstart {

class HessianOperator {
 public:
  /// With free factors or the orthonormal constraint, this takes one gradient over the samples.
  HessianOperator(const Workers& workers, SampledProblem sampled, kernels::Range samples,
                  const kernels::Progress& progress = {});

  /// H v for each batch, one a column, and last for all samples. Under the orthonormal constraint v
  /// must be tangent.
  Matrix apply(const Vector& v, const kernels::Progress& progress = {});

 private:
  Workers workers_;
  SampledProblem sampled_;
  kernels::Range samples_;
  std::vector<Vector> first_order_;  // that gradient's moments, for each column of a product
};

}  // namespace warmstart
