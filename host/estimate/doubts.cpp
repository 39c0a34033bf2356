#include "host/estimate/doubts.hpp"

#include <fmt/format.h>
#include "host/estimate/batches.hpp"
#include "host/estimate/bracket.hpp"
#include "host/estimate/radius.hpp"

namespace warmstart {
namespace {

/// Rounding below this share of a value is never called its main error.
constexpr double kVisibleRounding = 1e-3;

/// Whether the sign is open because of the floor, or would stay open however many samples came.
bool floor_hides_sign(const Interval& sampling, double floor) {
  if (!sampling.low || !sampling.high) return false;
  return verdict_of(widen(sampling, floor)) == Verdict::kUnresolved &&
         (verdict_of(sampling) != Verdict::kUnresolved || *sampling.high - *sampling.low < floor);
}

/// Whether the floor is wider than the sampling error.
bool floor_is_main_error(const Interval& sampling, double floor) {
  return sampling.low && sampling.high &&
         floor > std::max((*sampling.high - *sampling.low) / 2,
                          kVisibleRounding * std::abs(sampling.value));
}

std::string rounding_warning(const RoundingDoubts& doubts, const HessianResult& result, bool enough,
                             const char* to_double) {
  const bool mixed = result.precision == Precision::kMixed;
  const char* in_float64 =
      enough ? "it is zero as far as float64 can tell, and more samples cannot help"
             : "on these samples it is zero as far as float64 can tell";
  const char* remedy = mixed ? to_double : in_float64;
  if (doubts.sign) {
    return fmt::format("rounding ({:.2g}) hides the sign of the smallest eigenvalue{}; {}",
                       result.rounding_floor, result.modulo_symmetry ? " modulo symmetry" : "",
                       remedy);
  }
  if (doubts.loss && mixed) {
    return fmt::format("rounding ({:.2g}) is the main error of the loss; {}", result.loss.rounding,
                       remedy);
  }
  if (doubts.smallest && mixed) {
    return fmt::format("rounding ({:.2g}) is the main error of the smallest eigenvalue; {}",
                       result.rounding_floor, remedy);
  }
  return "";
}

/// Why a run ended without meeting its rule, and what would meet it. Empty if it did.
std::string stopping_warning(const Stopped& stopped, Precision precision, const char* to_double) {
  if (stopped.reason == StopReason::kRounding) {
    return fmt::format(
        "the stopping rule asks for more than rounding allows, and more samples cannot help; {}",
        precision == Precision::kMixed ? to_double : "give a stop.absolute above the error shown");
  }
  if (stopped.reason < StopReason::kSeconds || !stopped.samples_needed || !stopped.seconds_needed)
    return "";
  return fmt::format(
      "{} ended the run before its rule was met; that would take about {:.1e} samples and {:.2g} s",
      stopped.reason == StopReason::kSeconds ? "stop.seconds" : "estimate.samples",
      *stopped.samples_needed, *stopped.seconds_needed);
}

}  // namespace

RoundingDoubts apply_rounding(const Rounding& rounding, const Interval& smallest,
                              HessianResult& result) {
  result.loss.rounding = rounding.loss;
  result.gradient_norm.rounding = rounding.gradient;
  result.rounding_floor = rounding.hessian;
  RoundingDoubts doubts;
  doubts.sign = floor_hides_sign(smallest, rounding.hessian);
  doubts.smallest = floor_is_main_error(smallest, rounding.hessian);
  doubts.loss =
      result.loss.value > 0 && rounding.loss > std::max(result.loss.standard_error.value_or(0),
                                                        kVisibleRounding * result.loss.value);
  return doubts;
}

void add_modulo_symmetry(const Matrix& normals, const Matrix& symmetries, RoundingDoubts& doubts,
                         HessianResult& result,
                         const std::function<Interval(const Matrix&)>& bracket) {
  result.modulo_symmetry.reset();
  if (symmetries.cols() == 0) return;
  ModuloSymmetry& rest = result.modulo_symmetry.emplace();
  rest.modes = static_cast<int>(symmetries.cols());
  if (symmetries.cols() >= result.parameters) return;
  const Interval sampling = bracket(beside(normals, symmetries));
  rest.smallest = widen(sampling, result.rounding_floor);
  rest.verdict = verdict_of(*rest.smallest);
  doubts.smallest = floor_is_main_error(sampling, result.rounding_floor);
  doubts.sign = floor_hides_sign(sampling, result.rounding_floor);
}

void add_estimate_warnings(const RoundingDoubts& doubts, bool enough, HessianResult& result,
                           const char* to_double) {
  Warnings& warnings = result.warnings;
  warn(warnings, "{}", rounding_warning(doubts, result, enough, to_double));
  if (result.matrix_free && !result.matrix_free->converged) {
    warn(warnings,
         "Lanczos did not converge at every end, which leaves an interval open on that side; raise "
         "spectrum.products or spectrum.tolerance");
  }
  if (const Interval smallest = smallest_without_symmetry(result);
      verdict_of(smallest) == Verdict::kUnresolved && smallest.low &&
      result.method != Method::kExact && !doubts.sign && !doubts.residual && !doubts.no_verdict) {
    warn(warnings,
         "sampling error, not rounding, leaves the sign of the smallest eigenvalue open; raise "
         "estimate.samples");
  }
  if (result.stopped)
    warn(warnings, "{}", stopping_warning(*result.stopped, result.precision, to_double));
}

void warn_of_few_samples(std::uint64_t samples, Warnings& warnings) {
  if (samples >= kFewestSamples) return;
  warn(warnings,
       "{} samples are too few for an interval or a standard error; raise estimate.samples to "
       "1000 or more",
       samples);
}

}  // namespace warmstart
