// Verdicts in words and in sweeps, for `hessian` and `landscape`.
#include <fmt/ranges.h>
#include <cmath>
#include "host/commands/hessian/command.hpp"
#include "host/view/sweep_page.hpp"

namespace warmstart::view {
namespace {

std::string verdict_text(const Json& holder) {
  if (required(holder, "smallest").is_null()) return "";
  const Json& verdict = required(holder, "verdict");
  if (verdict == "unresolved") return "unresolved: the sign is not certain";
  return fmt::format("{}: the interval is {} zero", text(verdict),
                     verdict == "convex" ? "above" : "below");
}

/// A point's curvature is the one without its symmetry directions.
const Json& curvature_part(const Json& point, const std::string& name) {
  const bool curvature = name == "smallest" || name == "verdict";
  return curvature && has_value(point, "modulo_symmetry.smallest")
             ? required(point, "modulo_symmetry")
             : point;
}

std::string verdict_counts(const SweepPage& sweep, const Json& points, const std::string& subject) {
  const auto verdict = [&](std::size_t i) {
    return text(optional(sweep.part(i, "verdict"), "verdict"));
  };
  std::map<std::string, int> counts;
  for (std::size_t i = 0; i < points.size(); ++i) ++counts[verdict(i)];
  std::vector<std::string> parts;
  for (const auto& count : counts) {
    if (!count.first.empty()) parts.push_back(fmt::format("{} at {}", count.first, count.second));
  }
  std::string words =
      fmt::format("Of {} points, {} is {}{}.", points.size(), subject, fmt::join(parts, ", "),
                  sweep.has("modulo_symmetry.smallest") ? ", once rotations are left out" : "");
  if (sweep.curves.size() > 1 || !sweep.keys[0].numeric) return words;
  std::vector<std::size_t> resolved = sweep.curves[0];
  std::erase_if(resolved, [&](std::size_t i) { return !verdict(i).ends_with("convex"); });
  const auto change = std::ranges::adjacent_find(
      resolved, [&](std::size_t a, std::size_t b) { return verdict(a) != verdict(b); });
  if (change == resolved.end()) return words;
  return words + fmt::format(" It first turns {} between {} and {}.", verdict(change[1]),
                             sweep.settings(change[0], 0),
                             sweep.keys[0].label(sweep.keys[0].of[change[1]]));
}

void add_convergence(const SweepPage& sweep, const Json& points, Page& page, std::string& finding) {
  Series width{"half the 95% interval", Mark::kMarkedLine};
  Series miss{"distance from the closed form", Mark::kPoints, 1};
  Series guide{"slope −1/2", Mark::kDashed, Series::kGuide};
  for (const std::size_t i : sweep.curves[0]) {
    const double n = sweep.keys[0].x(i);
    const Json& smallest = optional(points[i], "smallest");
    width.add(n, (number(smallest, "high") - number(smallest, "low")) / 2);
    miss.add(n,
             std::abs(number(smallest, "value") - number(optional(points[i], "exact.smallest"))));
  }
  const double slope =
      std::log(width.y.back() / width.y.front()) / std::log(width.x.back() / width.x.front());
  if (std::isfinite(slope))
    finding += fmt::format(" The interval's width goes as N to the power {}.",
                           Cell::number(slope, 2).plain());
  const std::size_t middle = width.x.size() / 2;
  for (int k = 0; k <= 64; ++k) {
    const double n = width.x.front() * std::pow(width.x.back() / width.x.front(), k / 64.0);
    guide.add(n, width.y[middle] * std::sqrt(width.x[middle] / n));
  }
  page.add("error",
           "The Monte Carlo error of the smallest eigenvalue. The interval stops shrinking at "
           "the rounding floor.",
           {{"samples N", Spacing::kLog},
            {"error of the smallest eigenvalue", Spacing::kLog},
            {width, miss, guide}});
}

}  // namespace

Fields verdict_fields() {
  return {{.name = "smallest",
           .terminal = "smallest eigenvalue",
           .page = "smallest eigenvalue",
           .sweep = {.label = "smallest eigenvalue",
                     .order = 1,
                     .figure = "smallest",
                     .columns = {"smallest.value", "smallest.low", "smallest.high"},
                     .has_verdict = true}},
          {.name = "verdict",
           .terminal = "verdict",
           .page = "verdict",
           .sweep = {.label = "verdict", .order = 2},
           .text = verdict_text}};
}

std::string verdict_sentence(const Json& curvature, const char* where) {
  const std::string verdict = text(curvature, "verdict");
  return fmt::format("{} {}: the smallest eigenvalue is {}.",
                     verdict == "unresolved" ? "Convexity is unresolved" : "The loss is " + verdict,
                     where, shown(curvature, "smallest"));
}

void verdict_sweep(const Json& points, const Keys& keys, const Fields& fields, Page& page,
                   const std::string& kind) {
  SweepPage sweep(points, keys, fields, page, curvature_part);
  const std::string subject = kind.empty() ? "the loss" : "the " + kind + " loss";
  if (!kind.empty()) {
    sweep.suffix = "-" + kind;
    sweep.table_caption += " of " + subject;
  }
  const bool rotations = sweep.has("modulo_symmetry.smallest");
  for (Field& field : sweep.fields) {
    if (field.name == "loss") field.sweep.caption = "The value of " + subject;
    if (field.name != "smallest") continue;
    field.sweep.caption = "The smallest eigenvalue of " + subject +
                          (rotations ? ", without the rotations that keep it" : "");
    if (!rotations) field.sweep.companions = {{"closed form", "exact.smallest", Mark::kDashed, 6}};
  }
  std::string finding = verdict_counts(sweep, points, subject);
  if (sweep.keys[0].name == "estimate.samples") add_convergence(sweep, points, page, finding);
  sweep.fill(finding);
}

}  // namespace warmstart::view
