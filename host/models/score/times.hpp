// A loss's law of t and its weight w(t), as the host needs them.
#pragma once

#include "host/numerics/linalg.hpp"
#include "kernels/mixture.hpp"
#include "warmstart/problem.hpp"

namespace warmstart {

/// Throws std::invalid_argument.
void validate_times(const Loss& loss);

/// The earliest and the latest time.
std::pair<double, double> time_range(const Loss& loss);

/// Sets the job's range, law and weight.
void set_times(kernels::Job& job, const Loss& loss);

/// The time that a uniform number stands for, as the kernels draw it.
double time_at(const kernels::Job& job, double uniform);

/// The inverse, for a range of times.
double uniform_at(const kernels::Job& job, double t);

struct TimeNode {
  double t;
  double weight;
};

/// A rule for the mean of w(t) f(t), which `growth` above 1 makes finer.
std::vector<TimeNode> time_rule(const kernels::Job& job, double growth);

}  // namespace warmstart
