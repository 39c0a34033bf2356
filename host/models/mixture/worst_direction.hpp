// The search for the direction in which a point's verdict changes soonest.
#pragma once

#include "host/estimate/radius.hpp"
#include "host/runtime/backends.hpp"
#include "warmstart/problem.hpp"

namespace warmstart {

struct WorstDirection {
  Vector direction;  // of length 1, ordered as a gradient is
  Radius radius;
};

/// The Hessian at a model, on the same random numbers each time.
using HessianAt = std::function<HessianResult(const Model&)>;

/// Whether the opposite verdict comes sooner or, where neither has one, doubt does.
bool sooner(const Radius& a, const Radius& b);

/// Starts from `best`, from the stiffest direction at the point and from the basis's own. It then
/// turns the best of them along the gradient of the smallest eigenvalue. The search is local, so
/// its radius bounds the true one from above. `centre` must have a resolved verdict.
WorstDirection find_worst_direction(const Workers& workers, const Problem& problem,
                                    const EstimateOptions& estimate, int threads,
                                    const HessianResult& centre, const RadiusSearch& search,
                                    const HessianAt& hessian_at, WorstDirection best);

}  // namespace warmstart
