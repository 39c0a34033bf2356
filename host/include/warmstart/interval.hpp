// Values with 95% intervals.
#pragma once

#include <optional>
#include <vector>

#include "warmstart/matrix.hpp"

namespace warmstart {

/// A value and its 95% interval, which is absent when the samples are too few.
struct Interval {
  double value = 0;
  std::optional<double> low;
  std::optional<double> high;
};

/// The eigenvalues from one end of a spectrum inwards, with repeats listed one by one.
struct SpectrumEnd {
  std::vector<Interval> values;
  Matrix vectors;  ///< one a row, ordered as a gradient is
};

}  // namespace warmstart
