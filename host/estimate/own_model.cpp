#include "host/estimate/own_model.hpp"

#include <bit>

#include "host/bad_input.hpp"
#include "host/estimate/bracket.hpp"
#include "host/estimate/end_search.hpp"
#include "host/estimate/options.hpp"
#include "host/estimate/radius.hpp"
#include "host/numerics/random.hpp"
#include "host/numerics/statistics.hpp"
#include "host/runtime/machine.hpp"
#include "host/warn.hpp"

namespace warmstart {
namespace {

void check_directions(Objective& objective, const Vector& point) {
  const Vector back = objective.moved(point, Vector::Zero(point.size()));
  constexpr double kOffConstraint = 1e-6;
  if (back.size() != point.size() || !((back - point).norm() <= kOffConstraint * point.norm()))
    throw bad_input("the point is off the model's constraint; pass it through moved() first");
  const Matrix normals = objective.normals(point);
  const Matrix symmetries = objective.symmetries(point);
  const bool shaped = normals.rows() == point.size() && symmetries.rows() == point.size();
  if (!shaped || (normals.cols() + symmetries.cols() > 0 &&
                  !(normals.allFinite() && symmetries.allFinite() &&
                    orthonormality_error(beside(normals, symmetries)) <= kOffConstraint))) {
    throw bad_input(
        "the model's normals and symmetries cannot be used; together they must be orthonormal "
        "columns of {} entries, and may be none",
        point.size());
  }
  if (normals.cols() == point.size())
    throw bad_input("the model's constraint leaves the point no freedom; drop it");
}

/// Central differences along one direction. A model may have any scale, and kinks, so a derivative
/// passes if any of several steps bears it out.
void compare_with_differences(Objective& objective, const Vector& point, const Draws& draws,
                              const FirstOrder& at) {
  const Matrix normals = objective.normals(point);
  const Vector v =
      without(normals, random_normal(point.size(), 1, 0, kernels::Purpose::kDirections))
          .normalized();
  const Vector product = objective.products(point, draws)(v).mean;
  if (product.size() != point.size())
    throw bad_input("the model's product has {} entries; give {}", product.size(), point.size());
  constexpr double kMostGap = 0.05;
  constexpr double kSumRounding = 1e-14;
  constexpr std::array kSteps{1e-7, 1e-5, 1e-3, 1e-10};  // over the length of the point
  bool gradient_agrees = false;
  bool product_agrees = false;
  for (const double share : kSteps) {
    const double h = share * std::max(point.norm(), 1.0);
    const FirstOrder ahead = objective.evaluate(objective.moved(point, h * v), draws);
    const FirstOrder behind = objective.evaluate(objective.moved(point, -h * v), draws);
    const double slope = (ahead.loss - behind.loss) / (2 * h);
    const Vector bend = without(normals, ahead.gradient - behind.gradient) / (2 * h);
    // The shortest step is for a tiny scale, and would pass anything if it allowed for rounding.
    const double rounding = share == kSteps.back() ? 0 : kSumRounding / h;
    gradient_agrees = gradient_agrees || std::abs(slope - at.gradient.dot(v)) <=
                                             kMostGap * (std::abs(slope) + h * bend.blueNorm()) +
                                                 rounding * std::abs(at.loss);
    product_agrees =
        product_agrees || (bend - without(normals, product)).blueNorm() <=
                              kMostGap * bend.blueNorm() + rounding * at.gradient.blueNorm();
    if (gradient_agrees && product_agrees) return;
  }
  throw bad_input("the model's {0} disagrees with differences of its {1}; correct the {0}",
                  gradient_agrees ? "Hessian product" : "gradient",
                  gradient_agrees ? "gradient" : "loss");
}

/// At least `least`, and so many that no few samples carry a batch's curvature.
std::uint64_t samples_for_intervals(Objective& objective, const Vector& point, std::uint64_t least,
                                    std::uint64_t seed) {
  constexpr double kMostSquaredSkewness = 1;
  constexpr std::uint64_t kMostGrowth = 1024;
  const Vector v = without(objective.normals(point),
                           random_normal(point.size(), 1, 0, kernels::Purpose::kDirections));
  for (std::uint64_t count = least;;) {
    std::vector<double> quotients;
    for (std::uint64_t first = 0; quotients.size() < kFewestSurveyed; first += count) {
      const Draws draws{.seed = Draws{.seed = seed}.key(), .first = first, .count = count};
      const Vector more = objective.products(point, draws)(v).quotients;
      if (more.size() != kBatches) return count;  // the run itself says so
      quotients.insert(quotients.end(), more.begin(), more.end());
    }
    constexpr double kFloat32Scatter = 1e-5;
    const double rarity = squared_skewness(quotients, kFloat32Scatter * std::abs(quotients[0]));
    if (!(rarity > kMostSquaredSkewness)) return count;
    count *= std::bit_ceil(static_cast<std::uint64_t>(std::ceil(rarity / kMostSquaredSkewness)));
    if (count / kMostGrowth > least) {
      throw bad_input(
          "a few samples carry the model's curvature, so no interval from {} would hold; set "
          "estimate.samples to {} or more",
          least, count);
    }
  }
}

}  // namespace

std::vector<std::string> prepare_own_model(Objective& objective, const Vector& point,
                                           const EstimateOptions& estimate) {
  validate_options(estimate);
  if ((estimate.method != Method::kAuto && estimate.method != Method::kMatrixFree) ||
      estimate.sampler == Sampler::kSobol || estimate.terms || estimate.control == true ||
      estimate.importance == true)
    throw bad_input(
        "your own model has no choice of estimate.method, sampler, terms, control or importance; "
        "leave them at "
        "their defaults");
  if (with_count(estimate).samples < kFewestSamples)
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
  check_directions(objective, point);

  const Draws draws{.seed = estimate.seed, .count = kFewestSamples};
  const FirstOrder at = objective.evaluate(point, draws);
  if (at.gradient.size() != size || at.gradient_error.size() != size)
    throw bad_input(
        "the model's gradient or its error does not have {} entries; give one for each parameter",
        size);
  std::vector<std::string> warnings;
  if (!at.finite()) return warnings;  // the run itself says so, or moves to float64
  constexpr double kRepeatTolerance = 1e-4;
  if (!((objective.evaluate(point, draws).gradient - at.gradient).blueNorm() <=
        kRepeatTolerance * (at.gradient.blueNorm() + at.gradient_error.blueNorm()))) {
    throw bad_input(
        "the model gives other values each time for the same draws; seed a new generator with "
        "key() in every call");
  }
  if (at.loss_error == 0 && at.gradient_error.isZero(0) && !at.gradient.isZero(0)) {
    warn(warnings,
         "every batch gave the same values, so the errors allow for no sampling; unless the loss "
         "has no noise, seed each batch with its key()");
  }
  compare_with_differences(objective, point, draws, at);
  return warnings;
}

void require_memory_for_ends(Index size, const SpectrumOptions& spectrum, Index basis_bytes) {
  const Index count = std::clamp<Index>(spectrum.count, 1, 100);
  const Index bytes =
      basis_bytes * EndSearch::capacity(std::max<Index>(size, 1), count) + 8 * (12 + 6 * count);
  require_memory(static_cast<double>(size * bytes),
                 "lower spectrum.count, or use fewer parameters");
}

HessianResult analyze_own_model(Objective& objective, const Vector& point,
                                const EstimateOptions& estimate, const RunOptions& run,
                                const MatrixFreePlan& plan, std::vector<std::string> warnings,
                                const char* to_double) {
  HessianResult result;
  result.warnings = std::move(warnings);
  result.method = Method::kMatrixFree;
  result.seed = estimate.seed;
  const auto found = analyze_matrix_free(objective, point, estimate, run, result, plan);
  if (!found)
    throw std::runtime_error("the model gave a loss, gradient or product that is not finite");
  if (plan.finish) plan.finish(result);
  // Such a model may have flat directions that it does not declare.
  const Interval smallest = smallest_without_symmetry(result);
  RoundingDoubts doubts = found->doubts;
  doubts.sign = doubts.sign || (std::abs(smallest.value) <= result.rounding_floor &&
                                smallest.high && *smallest.high <= 2 * result.rounding_floor);
  const double residual = result.hessian.eigenvalues.front().residual.value_or(0);
  doubts.residual = verdict_of(smallest) == Verdict::kUnresolved && smallest.low && !doubts.sign &&
                    residual > (smallest.value - *smallest.low) / 2;
  doubts.no_verdict = plan.no_verdict;
  add_estimate_warnings(doubts, true, result, to_double);
  if (const auto& stopped = result.stopped;
      doubts.residual ||
      (stopped && stopped->reason >= StopReason::kSeconds &&
       estimate.stop.quantity == Quantity::kSmallest && residual > stopped->error / 4)) {
    warn(result.warnings,
         "Lanczos's residual is much of the interval, and more samples do not shrink it; lower "
         "spectrum.tolerance");
  }
  return result;
}

HessianResult hessian(Objective& objective, const Vector& point, const EstimateOptions& estimate,
                      const RunOptions& run) {
  require_memory_for_ends(point.size(), estimate.spectrum);
  const kernels::SerialBlas serial;
  std::vector<std::string> warnings = prepare_own_model(objective, point, estimate);
  // Only a survey tells of such a model's rare samples, so no shorter look may end its run.
  EstimateOptions sound = with_count(estimate);
  const std::uint64_t least =
      sound.stop.any() ? std::min(sound.samples, kFirstLook) : sound.samples;
  const std::uint64_t needed = samples_for_intervals(objective, point, least, sound.seed);
  sound.samples = std::max(sound.samples, needed);
  return analyze_own_model(objective, point, sound, run, {.first_look = needed},
                           std::move(warnings));
}

}  // namespace warmstart
