#include "host/models/mixture/warnings.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "host/estimate/radius.hpp"

namespace warmstart {

std::string few_samples_warning(std::uint64_t samples) {
  return fmt::format(
      "{} samples are too few for an interval or a standard error; raise estimate.samples to "
      "1000 or more",
      samples);
}

void add_warnings(const SampledProblem& sampled, const RoundingDoubts& doubts,
                  HessianResult& result) {
  const auto add = [&](const std::string& text) { result.warnings.push_back(text); };
  if (sampled.job.shape.free_means && !sampled.symmetric &&
      std::ranges::count(sampled.job.model.weights, 0.0) > 0) {
    add("a mode of weight 0 has no effect on the loss, so its mean adds zeros to the spectrum");
  }
  const Interval least = smallest_without_symmetry(result);
  if (sampled.general() && std::abs(least.value) <= result.rounding_floor) {
    add("a model with factors can have flat directions that are not counted as symmetry modes; at "
        "one time a basis may stretch, which a range of loss.t prevents, and a latent direction "
        "that no mean or factor uses has no effect");
  }
  const bool enough = result.method == Method::kExact || result.samples >= kFewestSamples;
  if (!enough) add(few_samples_warning(result.samples));
  add_estimate_warnings(doubts, enough, result);
}

}  // namespace warmstart
