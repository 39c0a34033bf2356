#include "host/estimate/options.hpp"

#include "host/bad_input.hpp"

namespace warmstart {
namespace {

constexpr std::uint64_t kMostSamples = 1'000'000'000'000'000'000;

void validate_spectrum(const EstimateOptions& estimate) {
  const SpectrumOptions& options = estimate.spectrum;
  const auto require = [](bool sound, const char* key, const char* wanted) {
    if (!sound) throw bad_input("spectrum.{} cannot be used; give {}", key, wanted);
  };
  require(options.count >= 1 && options.count <= 100, "count", "1 to 100");
  require(options.tolerance >= 1e-12 && options.tolerance <= 0.01, "tolerance", "1e-12 to 0.01");
  require(options.products >= 1, "products", "1 or more");
  require(options.probes >= 2 && options.probes <= 10'000, "probes", "2 to 10000");
  require(options.steps >= 8 && options.steps <= 1000, "steps", "8 to 1000");
  if (estimate.method == Method::kMatrixFree && estimate.terms) {
    throw bad_input("estimate.terms needs a whole Hessian; remove it, or change estimate.method");
  }
}

}  // namespace

void validate_options(const EstimateOptions& estimate, std::uint64_t fewest_samples) {
  if (estimate.samples > kMostSamples) {
    throw bad_input("estimate.samples is {}; give 1 to 1e18", estimate.samples);
  }
  const Stopping& rules = estimate.stop;
  for (const auto& [key, value] : {std::pair{"absolute", rules.absolute},
                                   {"relative", rules.relative},
                                   {"seconds", rules.seconds}}) {
    if (value && !(*value > 0 && std::isfinite(*value)))
      throw bad_input("stop.{} is {}; give a number above 0", key, *value);
  }
  if (rules.any() && with_count(estimate).samples < fewest_samples)
    throw bad_input("estimate.samples is too small for a stopping rule; give {} or more",
                    fewest_samples);
  validate_spectrum(estimate);
}

EstimateOptions with_count(EstimateOptions estimate) {
  if (estimate.samples == kAutoSamples) estimate.samples = kDefaultSamples;
  return estimate;
}

EstimateOptions plain(EstimateOptions estimate) {
  estimate.sampler = Sampler::kPhilox;
  estimate.control = false;
  return estimate;
}

bool draws_by_importance(const EstimateOptions& estimate) {
  return estimate.importance.value_or(estimate.sampler != Sampler::kPhilox ||
                                      estimate.control != false);
}

}  // namespace warmstart
