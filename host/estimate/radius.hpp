// Where along a line the verdict changes.
#pragma once

#include <functional>
#include <optional>

#include "warmstart/estimate.hpp"

namespace warmstart {

/// The smallest eigenvalue and the verdict, without the symmetry directions if there are any.
Interval smallest_without_symmetry(const HessianResult& result);
Verdict verdict_without_symmetry(const HessianResult& result);

/// The verdict changes somewhere in (low, high). Without `high`, no opposite verdict was met.
struct Radius {
  double low = 0;
  std::optional<double> high;
};

struct RadiusSearch {
  double reach = 1;         // the farthest distance tried
  std::int64_t steps = 16;  // of the scan; a change and return between two of them is missed
  double tolerance = 1e-3;  // of each end, relative to the distance
};

/// Scans outwards from distance 0, whose verdict is `start`, then bisects both edges of the
/// unresolved band around the first change.
Radius find_radius(Verdict start, const RadiusSearch& search,
                   const std::function<Verdict(double)>& verdict_at);

}  // namespace warmstart
