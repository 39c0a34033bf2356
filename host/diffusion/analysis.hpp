// From moments and their uncertainty to the values, intervals and verdicts of a result.
#pragma once

#include <optional>

#include "host/diffusion/reduction.hpp"
#include "host/estimate/batches.hpp"

namespace warmstart {

/// Mean moments, with whatever shows their error: batches, a coarser rule, or nothing.
struct Moments {
  Vector mean;
  std::optional<Batches> batches;
  Vector coarse;

  /// Subtracts moments of the same samples or nodes.
  Moments& operator-=(const Moments& other);
  Moments& operator*=(double factor);
};

/// Which parts of a result the arithmetic, rather than the sampling, leaves in doubt.
struct Doubts {
  bool sign = false;  // of the smallest eigenvalue
  bool sign_modulo_symmetry = false;
  bool loss = false;

  [[nodiscard]] bool any() const { return sign || sign_modulo_symmetry || loss; }
};

/// The losses and the gradients, one batch a column.
std::pair<Matrix, Matrix> first_order_by_batch(const SmallProblem& small, const Batches& batches);

/// Fills the result's parameters, loss, gradient, Hessian, rounding floor and symmetry.
/// `result.span` must be set.
Doubts analyze(const SmallProblem& small, const Moments& moments, int threads,
               HessianResult& result);

/// The Hessian that the moments hold, with intervals widened by at least `least_floor`.
Curvature analyze_term(const SmallProblem& small, const Moments& moments, double least_floor,
                       int threads);

}  // namespace warmstart
