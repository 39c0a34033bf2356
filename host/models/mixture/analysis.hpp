// From moments and their uncertainty to the values, intervals and verdicts of a result.
#pragma once

#include <optional>

#include "host/estimate/doubts.hpp"
#include "host/models/mixture/estimator/unseen.hpp"
#include "host/models/mixture/reduction.hpp"
#include "host/models/mixture/rounding.hpp"
#include "host/models/mixture/sums.hpp"

namespace warmstart {

/// Mean moments, with whatever shows their error: batches, a coarser rule, or nothing.
struct Moments {
  Vector mean;
  std::optional<Batches> batches;
  Vector coarse;
  double t_quantile = kStudent;  // standard errors on each side of a bracket

  /// Subtracts moments of the same samples or nodes.
  Moments& operator-=(const Moments& other);
  Moments& operator*=(double factor);
};

/// Without the batches if the samples are too few for an interval.
Moments moments_of(Batches batches);

/// The losses and the gradients, one batch a column.
std::pair<Matrix, Matrix> first_order_by_batch(const SampledProblem& sampled,
                                               const Batches& batches);

/// Adds what was missed to the errors of the loss and of the gradient.
void widen_first_order(const Unseen& unseen, const Vector& gradient, HessianResult& result);

/// Fills the result's parameters, loss, gradient, Hessian, rounding floor and symmetry, and
/// `listed` eigenpairs at each end. `result.span` must be set.
RoundingDoubts analyze(const SampledProblem& sampled, const Moments& moments, Index listed,
                       int threads, HessianResult& result);

/// The Hessian that the moments hold, with intervals widened by at least `least_floor`.
Curvature analyze_term(const SampledProblem& sampled, const Moments& moments, Term term,
                       double least_floor, int threads);

}  // namespace warmstart
