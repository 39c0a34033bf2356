#include "host/cli/summary.hpp"

#include <fmt/ranges.h>

#include "host/commands/table.hpp"
#include "host/view/terminal.hpp"

namespace warmstart::cli {
using namespace view;
namespace {

std::string row(const std::string& label, const std::string& text) {
  return fmt::format("{:<21}{}\n", label, text);
}

std::string verdict_text(const Json& verdict) {
  if (verdict == "unresolved") return "unresolved: the sign is not certain";
  return fmt::format("{}: the interval is {} zero", word(verdict),
                     verdict == "convex" ? "above" : "below");
}

std::string spectrum_text(const Json& eigenvalues) {
  constexpr std::size_t kLowest = 5;
  constexpr std::size_t kHighest = 2;
  std::vector<std::string> words;
  for (std::size_t i = 0; i < eigenvalues.size(); ++i) {
    if (i >= kLowest && i + kHighest < eigenvalues.size()) {
      if (i == kLowest) words.emplace_back("...");
      continue;
    }
    words.push_back(number_text(eigenvalues[i]["value"]));
    if (const Json& times = eigenvalues[i]["multiplicity"]; times > 1)
      words.back() += " (x" + times.dump() + ")";
  }
  return fmt::format("{}", fmt::join(words, ", "));
}

/// `each` says what the sample count is for.
std::string method_line(const Json& result, const char* each) {
  const std::string how =
      result["method"] == "exact"
          ? "Quadrature"
          : fmt::format("{}{}, {}, {} precision", counted(result["samples"], "sample"), each,
                        word(result["method"]), word(result["precision"]));
  return fmt::format("{}, {:.2f} s on {}\n\n", how, result["seconds"].get<double>(),
                     word(result["device"]));
}

std::string stop_text(const Json& stop) {
  const std::map<std::string, std::string> reasons{{"error", "the error is within its target"},
                                                   {"sign", "the sign is resolved"},
                                                   {"seconds", "out of time"},
                                                   {"samples", "out of samples"},
                                                   {"rounding", "at the limit of rounding"}};
  return fmt::format(
      "{} after {}: {} +- {:.2g}{}", reasons.at(stop["reason"]), counted(stop["looks"], "look"),
      word(stop["quantity"]), stop["error"].get<double>(),
      stop["target"].is_null() ? "" : fmt::format(", target {:.2g}", stop["target"].get<double>()));
}

std::string radius_text(const Json& radius) {
  if (radius["high"].is_null()) return "at least " + number_text(radius["low"]);
  return fmt::format("between {} and {}", number_text(radius["low"]), number_text(radius["high"]));
}

/// A table for a line, and a map of verdicts for a plane.
std::string scan_text(const Json& points) {
  std::string out;
  for (const char* kind : {"score", "denoising"}) {
    if (!points[0].contains(kind)) continue;
    if (!points[0].contains("y")) {
      out += fmt::format("\n{:<12}{:<30}smallest eigenvalue\n", "x", fmt::format("{} loss", kind));
      for (const Json& point : points) {
        out +=
            fmt::format("{:<12}{:<30}{}\n", number_text(point["x"]),
                        measured_text(point[kind]["loss"]), interval_text(point[kind]["smallest"]));
      }
      continue;
    }
    out += fmt::format("\nThe {} loss, x from {} to {}: + convex, - nonconvex, ? unresolved", kind,
                       number_text(points[0]["x"]), number_text(points.back()["x"]));
    for (const Json& point : points) {
      if (point["x"] == points[0]["x"]) out += fmt::format("\ny = {:<9}", number_text(point["y"]));
      const Json& verdict = point[kind]["verdict"];
      out += verdict == "unresolved" ? " ?" : (verdict == "convex" ? " +" : " -");
    }
    out += "\n";
  }
  return out;
}

std::string phase_text(const std::string& name, const Json& phase) {
  const std::map<std::string, std::string> reasons{{"tolerance", "converged"},
                                                   {"noise", "converged to the sampling noise"},
                                                   {"rounding", "converged to rounding"},
                                                   {"steps", "not converged"},
                                                   {"diverged", "diverged"}};
  const bool untested = phase["stop"] == "steps" && phase["tolerance"] == 0;
  std::string out =
      row(name, fmt::format("{} after {}", untested ? "stopped" : reasons.at(phase["stop"]),
                            counted(phase["steps"], "step")));
  const auto add = [&](const char* label, const Json& number) {
    if (!number.is_null()) out += row(label, number_text(number));
  };
  out += row("  loss", measured_text(phase["loss"]));
  if (!phase["held_out"].is_null()) out += row("  held-out loss", measured_text(phase["held_out"]));
  add("  gradient norm", phase["gradient_norm"]);
  add("  subspace error", phase["subspace_error"]);
  add("  means error", phase["means_error"]);
  add("  last step size", phase["step_size"]);
  if (const Json& rate = phase["rate"]; !rate["fitted"].is_null()) {
    out += row("  rate a step", number_text(rate["fitted"]) + " fitted" +
                                    (rate["predicted"].is_null()
                                         ? ""
                                         : fmt::format(", {} predicted (condition number {})",
                                                       number_text(rate["predicted"]),
                                                       number_text(rate["condition_number"]))));
  }
  return out;
}

std::string starts_text(const Json& starts) {
  const auto median = [](const Json& spread) {
    return number_text(spread.is_null() ? spread : spread["median"]);
  };
  const auto name = [](const Json& entry) {
    return word(entry["model"]) + " " + word(entry["phase"]);
  };
  constexpr const char* kLine = "{:<21}{:<11}{:<8}{:<11}{:<11}{}\n";
  std::string out = fmt::format("\nMedians over {}; steps are those of the runs that converged\n",
                                counted(starts[0]["count"], "start"));
  out += fmt::format(kLine, "", "converged", "steps", "loss", "held-out", "subspace error");
  std::string curves;
  std::string distances;
  for (const Json& entry : starts) {
    out += fmt::format(kLine, name(entry),
                       entry["first"]["tolerance"] == 0
                           ? "-"
                           : fmt::format("{:.0f}%", 100 * entry["share_converged"].get<double>()),
                       median(entry["steps"]), median(entry["loss"]), median(entry["held_out"]),
                       median(entry["subspace_error"]));
    const Json& first = entry["first"];
    if (entry["phase"] == "fewshot" && first.contains("held_out_curve")) {
      std::string curve;
      for (const Json& point : first["held_out_curve"]) {
        curve += fmt::format("{}{}: {}", curve.empty() ? "" : "  ", point["step"].dump(),
                             number_text(point["value"]));
      }
      curves += row(name(entry), curve);
    }
    if (first.contains("generated") && !first["generated"]["distance"].is_null()) {
      distances +=
          row(name(entry),
              fmt::format("{} (held-out points: {})", number_text(first["generated"]["distance"]),
                          number_text(first["generated"]["held_out_distance"])));
    }
  }
  if (!curves.empty()) out += "\nHeld-out loss by step, first start\n" + curves;
  if (!distances.empty())
    out += "\nDistance from a generated point to the nearest training point\n" + distances;
  return out;
}

}  // namespace

std::string hessian_summary(const Json& result) {
  const Json& problem = result["problem"];
  const double low = problem["t"][0];
  const double high = problem["t"][1];
  std::string out =
      fmt::format("The {} loss {}{}: D = {}, d = {}, K = {}, {}\n{}", word(problem["loss"]),
                  low == high ? fmt::format("at t = {:g}", low)
                              : fmt::format("over t in [{:g}, {:g}]", low, high),
                  problem["points"] > 0 ? " on " + counted(problem["points"], "point") : "",
                  problem["dim"].dump(), problem["latent_dim"].dump(), problem["modes"].dump(),
                  counted(result["parameters"], "parameter"), method_line(result, ""));
  const Json exact = result.value("exact", Json());
  out += row("loss", measured_text(result["loss"]));
  if (!exact.is_null())
    out += row("  closed form", fmt::format("{:.9g}", exact["loss"].get<double>()));
  out += row("gradient norm", measured_text(result["gradient"], "norm"));
  if (!result["subspace_error"].is_null())
    out += row("subspace error", number_text(result["subspace_error"]));
  out += row(result.contains("lanczos") ? "extreme eigenvalues" : "eigenvalues",
             spectrum_text(result["eigenvalues"]));
  if (result.contains("lanczos")) {
    const Json& trace = result["trace"];
    out += row("trace", with_error(trace["value"],
                                   trace["stderr"].is_null() ? 0 : trace["stderr"].get<double>()));
    out +=
        row("Lanczos", fmt::format("{}, {}", counted(result["lanczos"]["products"], "product"),
                                   result["lanczos"]["converged"] ? "converged" : "not converged"));
    out += row("largest eigenvalue", interval_text(result["largest"]));
  }
  out += row("smallest eigenvalue", interval_text(result["smallest"]));
  if (!exact.is_null()) out += row("  closed form", with_error(exact["smallest"], exact["error"]));
  if (result.contains("squared")) {
    out += row("  squared term N", interval_text(result["squared"]["smallest"]));
    out += row("  cross term M", interval_text(result["cross"]["smallest"]));
  }
  out += row("verdict", verdict_text(result["verdict"]));
  if (const Json rest = result.value("modulo_symmetry", Json()); !rest.is_null()) {
    out += row("symmetry modes", rest["modes"].dump());
    if (!rest["smallest"].is_null()) {
      out += row("  smallest without", interval_text(rest["smallest"]));
      out += row("  verdict without", verdict_text(rest["verdict"]));
    }
  }
  if (result.contains("stop")) out += row("stopped", stop_text(result["stop"]));
  return out +
         (result["method"] == "exact"
              ? "\nErrors are the last two rules' difference; intervals also allow for rounding.\n"
              : "\n+- is one standard error. Intervals are 95% and allow for rounding.\n");
}

std::string landscape_summary(const Json& result) {
  std::string out = method_line(result, " a point");
  out += row("smallest eigenvalue", interval_text(result["smallest"]));
  out += row("verdict", verdict_text(result["verdict"]));
  if (result.contains("radius")) {
    out += row("it lasts a distance", radius_text(result["radius"]));
    if (result["radius"].contains("worst"))
      out += row("  worst found", radius_text(result["radius"]["worst"]));
    int number = 0;
    for (const Json& radius : result["radius"]["directions"]) {
      out += row(fmt::format("  direction {}", ++number), radius_text(radius));
    }
    out += "\nThe distances are along these directions. Another may give a shorter one.\n";
  }
  return result.contains("scan") ? out + scan_text(result["scan"]) : out;
}

std::string train_summary(const Json& result) {
  std::string out = method_line(result, " a step");
  if (result.contains("starts")) out += "The first start\n";
  for (const char* phase : {"pretrain", "fewshot"}) {
    if (result.contains(phase)) out += phase_text(phase, result[phase]);
  }
  return result.contains("starts") ? out + starts_text(result["starts"]) : out;
}

std::string sample_summary(const Json& result) {
  return fmt::format("{} of dimension {} from the {} in {:.2f} s; their mean square length is {}\n",
                     counted(result["count"], "sample"), result["dim"].dump(), word(result["from"]),
                     result["seconds"].get<double>(), number_text(result["mean_square"]));
}

std::string claims_summary(const Json& result) {
  constexpr const char* kLine = "  {:<48}{:<11}{}\n";
  std::string out;
  Json paper;
  for (const Json& claim : result["claims"]) {
    if (claim["paper"] != paper) {
      if (!out.empty()) out += "\n";
      paper = claim["paper"];
      out += claims_setting(paper) + "\n";
      out += fmt::format(kLine, "", "published", "ours");
    }
    out += fmt::format("\n{}: {}\n", word(claim["name"]), word(claim["statement"]));
    for (const Json& figure : claim["figures"]) {
      out += fmt::format(kLine, word(figure["label"]),
                         figure["published"].is_null() ? "" : word(figure["published"]),
                         with_error(figure["value"], figure["error"]));
    }
    out += fmt::format("  Verdict: {}\n", word(claim["verdict"]));
  }
  return out;
}

std::string doctor_summary(const Diagnosis& diagnosis) {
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
