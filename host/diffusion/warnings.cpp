#include "host/diffusion/warnings.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace warmstart {
namespace {

/// With rare events, the bracket keeps its coverage from about this many informative samples on.
constexpr double kInformative = 100;

/// Kish's effective sample size of the samples' influence on the Hessian, or the expected count of
/// the data's rarest mode if that is lower.
double informative_samples(const SmallProblem& small, const Vector& moments, double samples) {
  double share = 1;
  if (const double square = moments(kernels::SumLayout::influence_sq); square > 0) {
    const double mean = moments(kernels::SumLayout::influence);
    share = mean * mean / square;
  }
  for (const double weight : small.job.centre_weights) {
    if (weight > 0) share = std::min(share, weight);
  }
  return share * samples;
}

std::string sampling_warning(const SmallProblem& small, const Moments& moments,
                             std::uint64_t samples) {
  if (samples < kFewestSamples) {
    return fmt::format(
        "{} samples are too few for an interval or a standard error; raise estimate.samples to "
        "1000 or more",
        samples);
  }
  const double informative = informative_samples(small, moments.mean, static_cast<double>(samples));
  if (informative >= kInformative) return "";
  return fmt::format(
      "the Hessian rests on about {:.2g} informative samples (a rare mode, a sharp posterior or a "
      "short run), so the intervals may be too narrow; raise estimate.samples",
      informative);
}

std::string rounding_warning(const Doubts& doubts, const HessianResult& result) {
  const bool mixed = result.precision == Precision::kMixed;
  const char* remedy = mixed
                           ? "use estimate.precision = \"double\""
                           : "it is zero as far as float64 can tell, and more samples cannot help";
  if (doubts.sign && result.modulo_symmetry &&
      result.modulo_symmetry->verdict == Verdict::kConvex) {
    return fmt::format(
        "the smallest eigenvalue is within rounding ({:.2g}) of zero, as the symmetry modes are at "
        "a minimum; read modulo_symmetry for the other directions",
        result.rounding_floor);
  }
  if (doubts.sign || doubts.sign_modulo_symmetry) {
    return fmt::format("rounding ({:.2g}) hides the sign of the smallest eigenvalue{}; {}",
                       result.rounding_floor, doubts.sign ? "" : " modulo symmetry", remedy);
  }
  if (doubts.loss && mixed) {
    return fmt::format("rounding ({:.2g}) is the main error of the loss; {}", result.loss.rounding,
                       remedy);
  }
  return "";
}

}  // namespace

void add_warnings(const SmallProblem& small, const Moments& moments, const Doubts& doubts,
                  HessianResult& result) {
  const auto add = [&](const std::string& text) {
    if (!text.empty()) result.warnings.push_back(text);
  };
  if (!small.job.teacher.weights.empty() && orthonormality_error(small.data_basis) > 1e-4) {
    add("the columns of data.basis are not orthonormal, so the score loss's target is a teacher "
        "model and not the data's true score");
  }
  if (small.job.shape.free_means && !small.symmetric &&
      std::ranges::count(small.job.model.weights, 0.0) > 0) {
    add("a mode of weight 0 has no effect on the loss, so its mean adds zeros to the spectrum");
  }
  if (result.method != Method::kExact) add(sampling_warning(small, moments, result.samples));
  add(rounding_warning(doubts, result));
  if (result.hessian.verdict == Verdict::kUnresolved && moments.batches && !doubts.sign) {
    add(fmt::format(
        "sampling error, not rounding, leaves the sign of the smallest eigenvalue open; {}",
        result.modulo_symmetry
            ? "read modulo_symmetry if this is a minimum, or raise estimate.samples"
            : "100 times the samples make its interval 10 times narrower"));
  }
}

}  // namespace warmstart
