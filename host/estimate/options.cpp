#include "host/estimate/options.hpp"

#include "host/bad_input.hpp"
#include "host/estimate/batches.hpp"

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

void validate_options(const EstimateOptions& estimate) {
  if (estimate.samples < 1 || estimate.samples > kMostSamples) {
    throw bad_input("estimate.samples is {}; give 1 to 1e18", estimate.samples);
  }
  const Stopping& rules = estimate.stop;
  for (const auto& [key, value] : {std::pair{"absolute", rules.absolute},
                                   {"relative", rules.relative},
                                   {"seconds", rules.seconds}}) {
    if (value && !(*value > 0 && std::isfinite(*value)))
      throw bad_input("stop.{} is {}; give a number above 0", key, *value);
  }
  if (rules.any() && estimate.samples < kFewestSamples)
    throw bad_input("estimate.samples is too small for a stopping rule; give {} or more",
                    kFewestSamples);
  validate_spectrum(estimate);
}

void prepare_own_model(Objective& objective, const Vector& point, const EstimateOptions& estimate) {
  validate_options(estimate);
  if ((estimate.method != Method::kAuto && estimate.method != Method::kMatrixFree) ||
      estimate.sampler != Sampler::kPhilox || estimate.terms)
    throw bad_input(
        "your own model has no choice of estimate.method, sampler or terms; leave them at their "
        "defaults");
  if (estimate.samples < kFewestSamples)
    throw bad_input("estimate.samples is {}; give {} or more", estimate.samples, kFewestSamples);
  Index size = 0;
  for (const Block& block : objective.blocks()) {
    if (block.size < 1) throw bad_input("the block {} is empty; leave it out", block.name);
    size += block.size;
  }
  if (size == 0 || size != point.size())
    throw bad_input(
        "the point has {} entries and the model's blocks have {}; make them agree, and above 0",
        point.size(), size);
  if (!point.allFinite()) throw bad_input("the point has an entry that is not finite; correct it");
  objective.set_precision(estimate.precision == Precision::kDouble ? Precision::kDouble
                                                                   : Precision::kMixed);
}

}  // namespace warmstart
