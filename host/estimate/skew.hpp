// Whether a few of a user's batches carry the mean, so that Student's interval would not hold.
#pragma once

#include <cstdint>
#include <vector>

namespace warmstart {

/// So many batches miss a kind that comes once in 50 less than 1% of the time.
inline constexpr std::uint64_t kFewestSurveyed = 256;

/// If one value in n carries them all, this is about n. A scatter within `rounding` counts for
/// nothing.
double squared_skewness(const std::vector<double>& values, double rounding);

}  // namespace warmstart
