// The control variate's exact mean. The kernels subtract it from each sample, and this adds it
// back.
#pragma once

#include "host/estimate/batches.hpp"
#include "host/models/mixture/reduction.hpp"

namespace warmstart {

/// kernels::Control::modes: for each centre, the model's and the teacher's nearest mean.
std::vector<double> nearest_modes(const SampledProblem& sampled);

/// What the mean needs of the data and the times. It holds at any point, for one choice of modes.
class ControlMean {
 public:
  explicit ControlMean(const SampledProblem& sampled);

  /// The mean of what the job's kernels subtract, laid out as a job without a control sums.
  [[nodiscard]] Vector of(const kernels::Job& job) const;

  /// From the sums of a job with a control to those of the same job without it, with less noise.
  [[nodiscard]] Batches restore(const kernels::Job& job, Batches sums) const;

  struct Node {
    double c, weight;
  };

 private:
  /// One a column: a centre, the teacher's mean for it, and a 1, all times the root of its weight.
  /// Only their second moments count, so a few columns stand for many centres.
  Matrix atoms_;
  std::vector<Index> modes_;          // the model's, for each atom
  std::vector<Node> signal_, noise_;  // rules for the means of w a^2 f(c) and of w sigma^2 f(c)
};

/// Gives the problem this control, or takes its control away if the coefficients are all 0.
void set_control(SampledProblem& sampled, kernels::Control control);

}  // namespace warmstart
