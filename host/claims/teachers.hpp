// The claims of the paper on fine-tuning, named as in docs/claims.md, and their random problems.
#pragma once

#include "host/claims/claims.hpp"
#include "host/finetune/task.hpp"
#include "host/numerics/random.hpp"

namespace warmstart::claims {

/// What rounding leaves of an exact formula, and what integration leaves of a flow's limit.
inline constexpr double kFormulaTolerance = 1e-12;
inline constexpr double kFlowTolerance = 1e-8;

/// A distance above this is a counterexample, and no numerical error.
inline constexpr double kClearDistance = 1e-3;

/// Standard normal inputs and unit teachers. Each `index` gives an independent problem.
struct Teachers {
  Teachers(Index count, Index dim, std::uint64_t index)
      : x(random_normal(count, dim, index, kernels::Purpose::kInputs)),
        source(random_normal(dim, 1, index, kernels::Purpose::kSourceTeacher).normalized()),
        target(random_normal(dim, 1, index, kernels::Purpose::kTargetTeacher).normalized()) {}

  [[nodiscard]] finetune::Sample sample() const { return {x, x * target}; }

  Matrix x;
  Vector source;
  Vector target;
};

// Each takes a number of threads.
Claim linear_limit(int threads);
Claim linear_bound(int threads);
Claim covariance_concentrates(int threads);

Claim flow_keeps_balance(int threads);
Claim deep_limit(int threads);
Claim depth_removes_scale(int threads);
Claim depth_bound(int threads);
Claim frozen_layers_keep_the_direction(int threads);

Claim relu_converges(int threads);
Claim kernel_nears_its_limit(int threads);
Claim spectrum_predicts_the_residual(int threads);
Claim movement_is_the_complexity(int threads);
Claim relu_risk_bound(int threads);
Claim linear_residuals_are_simple(int threads);
Claim pretraining_leaves_a_linear_residual(int threads);
Claim crossover(int threads);

}  // namespace warmstart::claims
