// The Hessian as products with vectors, on samples that are drawn again for each.
#pragma once

#include "host/models/mixture/analysis.hpp"

namespace warmstart {

class HessianOperator {
 public:
  /// Takes one gradient over the samples. Keeps the reference to the back end.
  HessianOperator(const Workers& workers, SampledProblem small, kernels::Range samples,
                  const kernels::Progress& progress = {});

  [[nodiscard]] const SampledProblem& small() const { return small_; }

  /// The moments of the loss and the gradient.
  [[nodiscard]] const Moments& moments() const { return moments_; }

  /// H v for each batch, one a column, and last for all samples. Under the orthonormal constraint v
  /// must be tangent.
  Matrix apply(const Vector& v, const kernels::Progress& progress = {});

 private:
  Workers workers_;
  SampledProblem small_;
  kernels::Range samples_;
  Moments moments_;
  std::vector<Matrix> multipliers_;  // of the constraint, for each column of a product
};

/// v -> H v in full coordinates, for any method. Under the orthonormal constraint H is projected on
/// the tangent space. For a matrix-free result the first call opens a back end. Threads may share
/// it.
std::function<Vector(const Vector&)> product_of(const std::shared_ptr<const HessianResult>& result,
                                                Problem problem, int threads);

}  // namespace warmstart
