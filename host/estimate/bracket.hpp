// The 95% interval of an eigenvalue near the low end of a noisy matrix. The highest eigenvalues are
// the lowest of the negated matrix.
//
// Noise spreads the mean's eigenvalues out, far beyond their standard errors where one is repeated.
// So each end of a bracket is biased outwards. For the j-th lowest eigenvalue:
//   low:  the least of (eigenvalue - margin) from the j-th up, and over the lower ones that the
//         samples cannot tell from it;
//   high: the largest Rayleigh quotient in the span of the j lowest eigenvectors, on samples that
//         did not choose them. In any fixed span of j vectors, that bounds the truth from above.
#pragma once

#include <functional>

#include "host/numerics/linalg.hpp"
#include "warmstart/estimate.hpp"

namespace warmstart {

/// What held-out samples say of the eigenvectors U, which run from the end inwards.
struct HeldOut {
  Matrix mean;  // U'HU; it may be empty if U has one column

  /// In each batch, the Rayleigh quotient of the first columns of U, combined with these weights.
  std::function<Vector(const Vector&)> quotients;
};

/// From U'HU in each batch.
HeldOut held_out_of(std::vector<Matrix> batches);

/// `values` are ascending, each with its margin of error. The bracket is for the one at `place`,
/// which is number `rank` from 0 when repeats are counted. The batches of all `held_out` are
/// pooled.
Interval bracket(const Vector& values, const Vector& margins, Index place, Index rank,
                 const std::vector<HeldOut>& held_out, double t_quantile);

/// Moves both ends, where they exist, outwards.
Interval widen(Interval interval, double margin);

Interval negated(const Interval& interval);

Verdict verdict_of(const Interval& interval);

}  // namespace warmstart
