// The exact method: expectations by quadrature, refined until two rules agree.
#pragma once

#include <optional>

#include "host/models/mixture/reduction.hpp"

namespace warmstart {

/// Two rules agree when their Hessians differ by less than this share of the Hessian's norm.
/// A job without the Hessian compares gradients, against the size of their terms.
inline constexpr double kQuadratureTolerance = 1e-9;

struct Quadrature {
  Vector fine;    // the moments by the last rule
  Vector coarse;  // and by the one before
  bool converged = false;
  int level = 0;  // of the last rule
};

/// Refines within `budget` multiply-adds, in float64 on the CPU. Gives nothing if the first two
/// rules alone would exceed it. `progress` gets the share of the current rule that is done.
std::optional<Quadrature> integrate(const SampledProblem& sampled, double budget, int threads,
                                    const std::function<void(double)>& progress);

/// The moments by one rule.
Vector integrate_level(const SampledProblem& sampled, int level, int threads,
                       const std::function<void(double)>& progress);

/// integrate() with the exact method's budget. Throws std::invalid_argument if that is too small.
Quadrature integrate_or_refuse(const SampledProblem& sampled, int threads,
                               const std::function<void(double)>& progress);

}  // namespace warmstart
