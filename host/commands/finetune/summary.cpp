// `finetune` results as text: each simulated figure beside its closed form.
#include "host/commands/finetune/view.hpp"

namespace warmstart::view {
namespace {

/// The text with a line break in place of its last spaces.
std::string ended(const std::string& out) {
  return out.substr(0, out.find_last_not_of(' ') + 1) + "\n";
}

std::string columns(const std::string& label, const std::string& first,
                    const std::string& second = "", const std::string& third = "") {
  return ended(fmt::format("{:<25}{:<22}{:<22}{}", label, first, second, third));
}

std::string figure_text(const Json& result, const std::string& name) {
  return number_text(required(result, name));
}

/// With its standard error, if it has one.
std::string score_text(const Json& result, const std::string& name) {
  const Json& error = optional(result, name + "_stderr");
  return error.is_null() ? number_text(optional(result, name))
                         : with_error(required(result, name), error);
}

/// One figure of the three runs, side by side.
std::string runs_line(const Json& result, const char* label, const std::string& name) {
  const bool no_theory = is_relu(result) && (name == "risk" || name == "start_residual");
  return columns(label, score_text(result, "simulated." + name),
                 no_theory ? "" : score_text(result, "theory." + name),
                 score_text(result, "scratch." + name));
}

/// The lines that real held-out labels add.
std::string scores_text(const Json& result) {
  const Json& run = required(result, is_relu(result) ? "simulated" : "theory");
  if (optional(run, "test_error").is_null()) return "";
  return runs_line(result, "test error", "test_error") +
         (required(run, "accuracy").is_null() ? ""
                                              : runs_line(result, "test accuracy", "accuracy"));
}

std::string linear_bounds_text(const Json& bounds) {
  const auto figure = [&](const char* name) { return figure_text(bounds, name); };
  if (bounds.is_null()) return "";
  if (!required(bounds, "applies")) return "\nThe bounds on the risk need labels without noise.\n";
  if (bounds.contains("epsilon")) {
    return "\nTheorem 5.4 with this draw's epsilon = " + figure("epsilon") + "\n" +
           columns("  infinite depth", figure("corrected") + " corrected",
                   figure("printed") + " as printed") +
           columns("  depth one", figure("depth_one"), figure("depth_one_mean") + " mean risk");
  }
  return "\nTheorem 4.2 with E = |Sigma - X'X/n| = " + figure("covariance_error") + "\n" +
         columns("  best bound", figure("best"), "at k = " + figure("best_rank")) +
         columns("  E |target - source|^2", figure("simple")) +
         columns("  best with g for E", figure("best_with_g"), "g = " + figure("g"),
                 "not guaranteed");
}

std::string linear_text(const Json& result) {
  const auto figure = [&](const char* name) { return figure_text(result, name); };
  std::string out = columns("", "simulated", "theory (the limit)", "from scratch (the limit)");
  out += runs_line(result, "risk", "risk") + scores_text(result);
  out += runs_line(result, "training loss", "loss");
  if (required(result, "theory").contains("scale"))
    out += columns("multiple of the source", "", figure("theory.scale"));
  if (!required(result, "simulated").is_null()) {
    out +=
        columns("steps", text(result, "simulated.steps") + " of " + figure("simulated.step_size"),
                required(result, "simulated.converged") ? "converged" : "not converged");
    out += columns("distance to the limit", figure("simulated.gap"), "of its norm");
  }
  if (result.contains("pretrain")) out += columns("pretraining error", figure("pretrain.error"));
  if (result.contains("limits")) out += "\nRisk at the limit with every layer free\n";
  for (const auto& limit : optional(result, "limits").items())
    out += columns("  depth " + limit.key(), figure_text(limit.value(), "risk"));
  return out + linear_bounds_text(required(result, "bounds"));
}

std::string relu_text(const Json& result) {
  // Rounding stops the residual at about this share of its start, while its bound goes on falling.
  constexpr double kRoundingFloor = 1e-5;
  const auto figure = [&](const char* name) { return figure_text(result, name); };
  const auto bounded = [&](const char* label, const char* name, const char* bound) {
    if (number(result, name) > number(result, bound))
      return columns(label, figure(name),
                     "above " + figure(bound) + ", the bound at infinite width");
    return columns(label, figure(name),
                   required(result, bound).is_null() ? "" : "<= " + figure(bound));
  };
  std::string out = columns("", "simulated", "theory", "from scratch");
  out += runs_line(result, "residual at the start", "start_residual");
  out += runs_line(result, "residual at the end", "residual");
  out += number(result, "simulated.residual") <
                 kRoundingFloor * number(result, "simulated.start_residual")
             ? columns("  its bound", "", figure("theory.residual_bound"))
             : bounded("  against its bound", "simulated.residual", "theory.residual_bound");
  out += bounded("movement of all weights", "movement.total", "movement.total_bound");
  out += bounded("  of any one neuron", "movement.largest", "movement.largest_bound");
  out +=
      columns("|H(t) - H-infinity|", figure("kernel.start_gap") + " to " + figure("kernel.end_gap"),
              "|H-infinity| = " + figure("kernel.largest"));
  out += scores_text(result) + runs_line(result, "held-out risk", "risk");
  out += columns("  Theorem 6.1's term", "", figure("theory.risk_bound"),
                 figure("scratch.risk_bound"));
  out += columns("  with exact pretraining", "", figure("theory.teacher_bound"),
                 figure("theory.scratch_teacher_bound"));
  if (!required(result, "scratch.gain").is_null())
    out += columns("  gain over scratch", score_text(result, "scratch.gain"));
  return out + "\nThe risk is the mean of min(|f - y|, 1); +- is one standard error.\n";
}

std::string curve_text(const Json& result, const std::string& name, const char* noun) {
  const bool relu = is_relu(result);
  const Json& curve = optional(result, "curve");
  std::vector<std::string> labels, names;  // of the figures that some point has
  const auto add = [&](const std::string& label, const std::string& figure) {
    const auto has = [&](const Json& point) {
      return optional(point, figure + ".value").is_number();
    };
    if (std::ranges::none_of(curve, has)) return;
    labels.push_back(label);
    names.push_back(figure);
  };
  add("simulated", "simulated." + name);
  add("theory (limit)", "theory." + name);
  add(relu ? "from scratch" : "from scratch (limit)", "scratch." + name);
  if (name == "risk") add("gain", "scratch.gain");
  if (name == "risk") add("bound", relu ? "theory.risk_bound" : "bounds.best");
  for (const auto& limit : optional(result, "limits").items())
    add("depth " + limit.key(), "limits." + limit.key() + "." + name);
  if (names.empty()) return "";
  const Centres centres(curve, names);
  std::string out =
      fmt::format("\n{} {} over {} with the same teachers{}\n", centres.medians ? "Median" : "Mean",
                  noun, counted(required(result, "repeats"), "repeat"),
                  centres.medians ? ", since rare draws carry the mean" : "");
  constexpr std::size_t kAcross = 3;
  for (std::size_t first = 0; first < names.size(); first += kAcross) {
    const std::size_t end = std::min(names.size(), first + kAcross);
    out += fmt::format("{:<8}", "n");
    for (std::size_t i = first; i < end; ++i) out += fmt::format("{:<30} ", labels[i]);
    for (const Json& point : centres.of(curve)) {
      out = ended(out) + fmt::format("{:<8}", text(point, "count"));
      for (std::size_t i = first; i < end; ++i) {
        const Json& figure = optional(point, names[i]);
        const bool exact = required(figure, "low") == required(figure, "high");
        out += fmt::format("{:<30} ", exact ? figure_text(figure, "value") : interval_text(figure));
      }
    }
    out = ended(out);
  }
  return out;
}

std::string pairs_text(const Json& result) {
  const Json& tables = required(result, "tables");
  std::string out = fmt::format(
      "Squared correlation with the risk over {} of tasks and {}, {:.1f} s on {}\n\n{:<8}{:<5}",
      counted(required(tables.at(0), "pairs"), "pair"),
      counted(required(result, "repeats"), "draw"), number(result, "seconds"),
      text(result, "device"), "cutoff", "n");
  for (const auto& column : required(tables[0], "r_squared").items())
    out += fmt::format("{:<13}", column.key());
  out += "beats scratch\n";
  for (const Json& table : tables) {
    out += fmt::format("{:<8}{:<5}", figure_text(table, "cutoff"), text(table, "count"));
    for (const Json& cell : required(table, "r_squared")) {
      const double value = number(cell, "value"), error = number(cell, "stderr");
      out += fmt::format("{:<13}", (std::isnan(value) ? "-" : fmt::format("{:.2f}", value)) +
                                       (std::isnan(error) ? "" : fmt::format("+-{:.2f}", error)));
    }
    out += fmt::format("{:.0f}%, {:.0f}%\n", 100 * number(table, "beats_scratch"),
                       100 * number(table, "beats_scratch_sharing"));
  }
  return out +
         "\nThe last column is for pairs with no class in common, then for those that share one.\n";
}

std::string network_text(const Json& result) {
  if (is_relu(result)) {
    return fmt::format("A ReLU network of width {} in {} precision", text(result, "network.width"),
                       text(result, "precision"));
  }
  if (text(result, "network.kind") == "linear") return "Linear regression";
  const Json& frozen = required(result, "network.frozen");
  const std::string with = frozen > 0 ? " with " + counted(frozen, "frozen layer") : "";
  if (text(result, "network.depth") == "inf") return "An infinitely deep linear network" + with;
  return fmt::format("A linear network of depth {} ({}){}", text(result, "network.depth"),
                     text(result, "network.method"), with);
}

}  // namespace

std::string finetune_summary(const Json& result) {
  if (result.contains("tables")) return pairs_text(result);
  std::string out = fmt::format("{}: d = {}, n = {}{}\n{:.2f} s on {}\n\n", network_text(result),
                                text(result, "network.dim"), text(result, "count"),
                                is_repeated(result) ? ", first repeat" : "",
                                number(result, "seconds"), text(result, "device"));
  for (const auto& fit : optional(result, "cutoff").items())
    out += "The " + fit.key() + " is fitted at the cutoff " + number_text(fit.value()) + "\n\n";
  out += is_relu(result) ? relu_text(result) : linear_text(result);
  const std::string curves = curve_text(result, "risk", "risk") +
                             curve_text(result, "test_error", "test error") +
                             curve_text(result, "accuracy", "test accuracy");
  return out + curves +
         (curves.find('[') == std::string::npos ? "" : "\nBrackets are 95% intervals.\n");
}

}  // namespace warmstart::view
