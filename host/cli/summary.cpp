#include "host/cli/summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "host/diffusion/validate.hpp"
#include "host/experiment/names.hpp"

namespace warmstart::cli {
namespace {

/// The place value of an error's second digit: the last one worth printing.
double last_place(double value, double error) {
  const double finest = std::max({error, 1e-12 * std::abs(value), 1e-300});
  return std::pow(10.0, std::floor(std::log10(finest)) - 1);
}

/// `value` down to the digit at `place`.
std::string digits(double value, double place) {
  if (std::abs(value) < place / 2) return "0";
  const auto count = static_cast<int>(std::floor(std::log10(std::abs(value) / place) + 1e-9)) + 1;
  std::string text = fmt::format("{:#.{}g}", value, std::max(count, 1));
  if (const std::size_t dot = text.find(".e"); dot != std::string::npos) text.erase(dot, 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

std::string text_of(const Measured& measured) {
  if (!measured.standard_error) return fmt::format("{:.6g}", measured.value);
  const double error = std::max(*measured.standard_error, measured.rounding);
  return fmt::format("{} +- {:.2g}{}", digits(measured.value, last_place(measured.value, error)),
                     error, error > *measured.standard_error ? " (rounding)" : "");
}

/// The ends are rounded outwards, so that the printed interval holds the computed one.
std::string text_of(const Interval& interval) {
  if (!interval.low || !interval.high) return fmt::format("{:.6g}, no interval", interval.value);
  const double place = last_place(interval.value, *interval.high - *interval.low);
  return fmt::format("{} in [{}, {}]", digits(interval.value, place),
                     digits(std::floor(*interval.low / place) * place, place),
                     digits(std::ceil(*interval.high / place) * place, place));
}

std::string text_of(Verdict verdict) {
  if (verdict == Verdict::kUnresolved) return "unresolved: the sign is not certain";
  return fmt::format("{}: the interval is {} zero", name_of(verdict),
                     verdict == Verdict::kConvex ? "above" : "below");
}

std::string text_of(const std::vector<Eigenvalue>& eigenvalues) {
  constexpr std::size_t kLowest = 5;
  constexpr std::size_t kHighest = 2;
  std::vector<std::string> words;
  for (std::size_t i = 0; i < eigenvalues.size(); ++i) {
    if (i >= kLowest && i + kHighest < eigenvalues.size()) {
      if (i == kLowest) words.emplace_back("...");
      continue;
    }
    const Eigenvalue& eigenvalue = eigenvalues[i];
    words.push_back(fmt::format("{:.4g}", eigenvalue.value));
    if (eigenvalue.multiplicity > 1) words.back() += fmt::format(" (x{})", eigenvalue.multiplicity);
  }
  return fmt::format("{}", fmt::join(words, ", "));
}

std::string heading(const Problem& problem, const HessianResult& result) {
  const Loss& loss = problem.loss;
  const ProblemSize size = size_of(problem);
  const std::string time = loss.t_low == loss.t_high
                               ? fmt::format("at t = {:g}", loss.t_low)
                               : fmt::format("over t in [{:g}, {:g}]", loss.t_low, loss.t_high);
  const Index points = size.points + size.latents;
  const std::string how = result.method == Method::kExact
                              ? "Quadrature"
                              : fmt::format("{} samples, {}, {} precision", result.samples,
                                            name_of(result.method), name_of(result.precision));
  return fmt::format(
      "The {} loss {}{}: D = {}, d = {}, K = {}, {} parameters\n{}, {:.2f} s on {}\n\n",
      name_of(loss.kind), time, points > 0 ? fmt::format(" on {} points", points) : "", size.dim,
      size.latent, size.model_modes, result.parameters, how, result.seconds, result.device);
}

}  // namespace

std::string summary(const Problem& problem, const HessianResult& result) {
  std::string out = heading(problem, result);
  const auto row = [&](const char* label, const std::string& text) {
    out += fmt::format("{:<21}{}\n", label, text);
  };
  row("loss", text_of(result.loss));
  if (result.exact) row("  closed form", fmt::format("{:.9g}", result.exact->loss));
  row("gradient norm", text_of(result.gradient_norm));
  if (result.subspace_error) row("subspace error", fmt::format("{:.4g}", *result.subspace_error));
  row("eigenvalues", text_of(result.hessian.eigenvalues));
  row("smallest eigenvalue", text_of(result.hessian.smallest));
  if (const auto& exact = result.exact) {
    row("  closed form", text_of(Measured{exact->smallest, exact->error, 0}));
  }
  if (result.squared) row("  squared term N", text_of(result.squared->smallest));
  if (result.cross) row("  cross term M", text_of(result.cross->smallest));
  row("verdict", text_of(result.hessian.verdict));
  if (const auto& rest = result.modulo_symmetry) {
    row("symmetry modes", std::to_string(rest->modes));
    if (rest->smallest) {
      row("  smallest without", text_of(*rest->smallest));
      row("  verdict without", text_of(rest->verdict));
    }
  }
  out += result.method == Method::kExact
             ? "\nErrors are the last two rules' difference; intervals also allow for rounding.\n"
             : "\n+- is one standard error. Intervals are 95% and allow for rounding.\n";
  return out;
}

std::string summary(const Diagnosis& diagnosis) {
  std::string out;
  for (const auto& fact : diagnosis.facts)
    out += fmt::format("{:<18}{}\n", fact.first, fact.second);
  out += "\n";
  for (const Check& check : diagnosis.checks) {
    out += fmt::format("{:<7}{:<5}{:<44}error {:.1e}, limit {:.0e}\n",
                       check.passed() ? "ok" : "FAILED", check.backend, check.name, check.error,
                       check.limit);
  }
  return out;
}

}  // namespace warmstart::cli
