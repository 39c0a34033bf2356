// What rounding and sampling leave open in a Hessian's result, and the warnings that say so.
#pragma once

#include "host/warn.hpp"
#include "warmstart/objective.hpp"

namespace warmstart {

inline constexpr const char* kUseDouble = "use estimate.precision = \"double\"";

/// Which parts of a result the arithmetic, rather than the sampling, leaves in doubt. The smallest
/// eigenvalue is the one beside any symmetries, whose own are zero at a minimum in any precision.
struct RoundingDoubts {
  bool sign = false;  // of the smallest eigenvalue
  bool loss = false;
  bool smallest = false;    // its digits
  bool residual = false;    // Lanczos's hides the sign, which no other precision would mend
  bool no_verdict = false;  // the model withholds it, whatever the interval

  [[nodiscard]] bool any() const { return sign || loss || smallest; }
};

/// Fills the result's rounding errors. `smallest` has the sampling error alone.
RoundingDoubts apply_rounding(const Rounding& rounding, const Interval& smallest,
                              HessianResult& result);

/// Fills `modulo_symmetry` if there are symmetry directions, once the parameters and the rounding
/// floor are set. `bracket` leaves out the given orthonormal columns.
void add_modulo_symmetry(const Matrix& normals, const Matrix& symmetries, RoundingDoubts& doubts,
                         HessianResult& result,
                         const std::function<Interval(const Matrix&)>& bracket);

/// Appends those that suit every model, once the rest of the result is filled. `enough` is false
/// if the model has warned of too few samples. `to_double` is the remedy for float32.
void add_estimate_warnings(const RoundingDoubts& doubts, bool enough, HessianResult& result,
                           const char* to_double = kUseDouble);

/// Warns if they are too few for an interval.
void warn_of_few_samples(std::uint64_t samples, Warnings& warnings);

}  // namespace warmstart
