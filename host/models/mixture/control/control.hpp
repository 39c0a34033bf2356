// The control variate on the host. The kernels subtract it from each sample, and its exact mean is
// added back here.
#pragma once

#include "host/estimate/batches.hpp"
#include "host/models/mixture/reduction.hpp"
#include "host/models/score/times.hpp"

namespace warmstart {

/// kernels::Control::modes: for each centre, the model's and the teacher's nearest mode.
std::vector<double> nearest_modes(const SampledProblem& sampled);

/// What the mean needs of the data and the times. It holds at any point, for one estimator.
class ControlMean {
 public:
  virtual ~ControlMean() = default;

  /// The mean of what the job's kernels subtract, laid out as a job without a control sums.
  [[nodiscard]] virtual Vector of(const kernels::Job& job) const = 0;
};

/// Of a simple mixture, in closed form.
std::shared_ptr<const ControlMean> simple_control_mean(const SampledProblem& sampled);

/// From columns of sums with SumLayout::gaps to the layout of this shape, which has no control.
Matrix with_gaps_folded(const kernels::Shape& shape, const Matrix& sums);

/// Of a union. With the posteriors fixed, every derivative is a quadratic in the centre and the
/// normals, so a few records of draws for each time give its mean exactly.
std::shared_ptr<const ControlMean> union_control_mean(const SampledProblem& sampled);

/// A rule for the mean of w(t) f(t) times the control's share at t.
std::vector<TimeNode> control_rule(const kernels::Job& job);

/// Roughly the multiply-adds of one ControlMean::of().
double control_mean_work(const SampledProblem& sampled);

/// Gives the problem these. A control whose coefficients are all 0 is none.
void set_estimator(SampledProblem& sampled, kernels::Control control,
                   kernels::Importance importance = {});

}  // namespace warmstart
