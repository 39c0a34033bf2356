// A short run that measures, stratum by stratum, how samples scatter with and without the control.
// It takes samples that nothing else uses.
#pragma once

#include "host/models/mixture/sums.hpp"
#include "host/models/score/importance.hpp"

namespace warmstart {

/// One quantity in one stratum: batch means of a sample's value f and of its control h, one batch a
/// column. Their mean is the stratum's part of the whole.
struct Paired {
  Matrix f, h;
};

/// One for each stratum.
using Probed = std::vector<Paired>;

class Pilot {
 public:
  /// For runs of about so many samples. Without `modes` it takes no control, and h is 0. Without
  /// `strata` it takes the job's own law of t as one stratum.
  Pilot(kernels::Backend& backend, SampledProblem sampled, const std::vector<double>& modes,
        const Strata* strata, std::uint64_t samples);

  /// The loss, and the gradient.
  [[nodiscard]] std::vector<Probed> first_order() const;

  /// The curvature at the low end and at the high end, and the product with a random vector.
  [[nodiscard]] std::vector<Probed> curvatures() const;

 private:
  template <class Batched>
  [[nodiscard]] Probed probe(const Batched& batched) const;

  Workers workers_;
  SampledProblem sampled_;
  kernels::Control whole_;
  const Strata* strata_;
  int passes_;           // in each stratum
  std::uint64_t count_;  // in each pass
};

}  // namespace warmstart
