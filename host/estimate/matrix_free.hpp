// The ends of the spectrum, the trace and the density of a Hessian, from its products alone.
#pragma once

#include "host/estimate/batches.hpp"
#include "host/estimate/missed.hpp"
#include "host/estimate/stopping.hpp"

namespace warmstart {

struct MatrixFreePlan {
  std::uint64_t fewest_samples = kFewestSamples;  // for intervals
  std::uint64_t first_look = kFirstLook;
  std::int64_t trace_probes = 0;               // if more than the density has
  Objective::Products without_quotients = {};  // on the draws last evaluated, if that is cheaper

  bool no_verdict = false;  // the model's products lack some of its curvature

  /// Another value gives other random vectors, so that no checkpoint's products are replayed.
  std::uint64_t probe_stream = 0;

  /// What so many samples may have missed along a unit vector, if the model can tell.
  std::function<Missed(const Vector&, std::uint64_t)> missed = {};

  /// A last change to the result of a user's own model, before its warnings are made.
  std::function<void(HessianResult&)> finish = {};
};

/// What the caller needs for its warnings.
struct MatrixFreeFindings {
  FirstOrder at;
  RoundingDoubts doubts;
};

/// Fills the result's precision, samples, seconds and parameters, and what it computes from `loss`
/// on. Gives nothing if a value is not finite.
std::optional<MatrixFreeFindings> analyze_matrix_free(Objective& objective, const Vector& point,
                                                      const EstimateOptions& estimate,
                                                      const RunOptions& run, HessianResult& result,
                                                      const MatrixFreePlan& plan = {});

}  // namespace warmstart
