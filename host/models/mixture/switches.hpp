// How rare the samples are that a control leaves: those where a posterior turns to another mode.
#pragma once

#include "host/models/mixture/reduction.hpp"

namespace warmstart {

/// Found from the problem alone, since a run cannot count the samples that it never met.
struct Switches {
  /// The share of the samples that carry the remaining error: one over the square of their
  /// skewness.
  double share = 1;
  /// About the most that all of them add to the Hessian's norm.
  double size = 0;
};

/// For the modes of the job's control.
Switches switches_of(const SampledProblem& sampled);

}  // namespace warmstart
