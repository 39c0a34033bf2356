// The ends of the spectrum, the trace and the density of a Hessian, from its products alone.
#pragma once

#include "host/estimate/batches.hpp"
#include "host/estimate/journal.hpp"
#include "host/estimate/lanczos.hpp"
#include "host/estimate/missed.hpp"
#include "host/estimate/stopping.hpp"

namespace warmstart {

/// What one random unit vector v shows of the trace and the density.
struct ProbeResult {
  double quotient;   // v'Hv
  Vector quotients;  // the same in each batch
  GaussRule rule = {};
};

/// For a model without a constraint that keeps long vectors on its own device. Its products are on
/// the draws last evaluated, and go through the journal.
class OwnVectors {
 public:
  virtual ~OwnVectors() = default;

  /// Random vector `index`, of normal entries for a rule of so many `steps`, or of signs for none.
  virtual ProbeResult probe(Journal& journal, Index index, Index steps) = 0;

  /// As a HostSpace, which starts from random vector `start`.
  virtual std::unique_ptr<VectorSpace> space(Journal& journal, const Matrix& excluded, Index count,
                                             Index start) = 0;
};

/// A search that needs another random vector takes the one this far on, which no other takes.
inline constexpr Index kProbeStride = 1 << 20;

/// Enough steps for a density that serves only to give the norm.
inline constexpr std::int64_t kStepsForNorm = 8;

struct MatrixFreePlan {
  std::uint64_t fewest_samples = kFewestSamples;  // for intervals
  std::uint64_t first_look = kFirstLook;
  std::int64_t trace_probes = 0;  // if more than the density has
  OwnVectors* own_vectors = nullptr;
  double least_norm = 1e-300;  // whose inverse those vectors can hold

  bool no_verdict = false;  // the model's products lack some of its curvature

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
