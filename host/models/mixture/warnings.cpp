#include "host/models/mixture/warnings.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "host/estimate/radius.hpp"

namespace warmstart {

void add_warnings(const SampledProblem& sampled, const RoundingDoubts& doubts,
                  HessianResult& result) {
  if (sampled.job.shape.free_means && !sampled.symmetric &&
      std::ranges::count(sampled.job.model.weights, 0.0) > 0) {
    warn(result.warnings,
         "a mode of weight 0 has no effect on the loss, so its mean adds zeros to the spectrum");
  }
  const Interval least = smallest_without_symmetry(result);
  if (sampled.general() && std::abs(least.value) <= result.rounding_floor) {
    warn(result.warnings,
         "a model with factors can have flat directions that are not counted as symmetry modes; at "
         "one time a basis may stretch, which a range of loss.t prevents, and a latent direction "
         "that no mean or factor uses has no effect");
  }
  const bool enough = result.method == Method::kExact || result.samples >= kFewestSamples;
  if (!enough) warn_of_few_samples(result.samples, result.warnings);
  add_estimate_warnings(doubts, enough, result);
}

}  // namespace warmstart
