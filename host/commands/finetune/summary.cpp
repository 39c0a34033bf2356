// `finetune` results as text: each simulated figure beside its closed form.
#include "host/commands/finetune/command.hpp"

namespace warmstart::view {
namespace {

std::string columns(const std::string& label, const std::string& first,
                    const std::string& second = "", const std::string& third = "") {
  const std::string line = fmt::format("{:<25}{:<22}{:<22}{}", label, first, second, third);
  return line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
}

/// The three runs side by side: a line for each figure that some run has, by label and name.
std::string runs_text(const Json& result,
                      const std::vector<std::pair<const char*, const char*>>& figures) {
  std::string out;
  for (const auto& [label, name] : figures) {
    std::vector<std::string> cells;
    for (const std::string& run : in_every_run({name})) cells.push_back(cell(result, run).ascii());
    if (std::ranges::count(cells, "-") < 3) out += columns(label, cells[0], cells[1], cells[2]);
  }
  return out;
}

/// A line for a run that is only a baseline.
std::string baseline_row(const Json& result, const std::string& run, const std::string& label) {
  std::string figures;
  for (const auto& [words, name] :
       {std::pair{"risk ", ".risk"}, {"test error ", ".test_error"}, {"accuracy ", ".accuracy"}}) {
    if (has_value(result, run + name))
      figures += (figures.empty() ? "" : ", ") + (words + cell(result, run + name).ascii());
  }
  return figures.empty() ? "" : columns(label, figures);
}

std::string linear_bounds_text(const Json& bounds) {
  const auto figure = [&](const char* name) { return number_text(bounds, name); };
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
  const auto figure = [&](const char* name) { return number_text(result, name); };
  std::string out = columns("", "simulated", "theory (the limit)", "from scratch (the limit)");
  out += runs_text(result, {{"risk", "risk"},
                            {"test error", "test_error"},
                            {"test accuracy", "accuracy"},
                            {"training loss", "loss"},
                            {"multiple of the source", "scale"}});
  out += baseline_row(result, "untuned", "untuned");
  if (has_value(result, "ridge"))
    out += baseline_row(result, "ridge", "ridge at " + figure("ridge.penalty"));
  if (has_value(result, "simulated")) {
    out += columns("steps", figure("simulated.steps") + " of " + figure("simulated.step_size"),
                   required(result, "simulated.converged") ? "converged" : "not converged");
    out += columns("distance to the limit", figure("simulated.gap"), "of its norm");
  }
  if (result.contains("pretrain")) out += columns("pretraining error", figure("pretrain.error"));
  if (result.contains("limits")) out += "\nRisk at the limit with every layer free\n";
  for (const auto& limit : optional(result, "limits").items())
    out += columns("  depth " + limit.key(), number_text(limit.value(), "risk"));
  return out + linear_bounds_text(required(result, "bounds"));
}

std::string relu_text(const Json& result) {
  // Rounding stops the residual at about this share of its start, while its bound goes on falling.
  constexpr double kRoundingFloor = 1e-5;
  if (required(result, "count") == 0) return baseline_row(result, "untuned", "untuned");
  const auto figure = [&](const char* name) { return number_text(result, name); };
  const auto bounded = [&](const char* label, const char* name, const char* bound) {
    if (number(result, name) > number(result, bound))
      return columns(label, figure(name),
                     "above " + figure(bound) + ", the bound at infinite width");
    return columns(label, figure(name),
                   required(result, bound).is_null() ? "" : "<= " + figure(bound));
  };
  std::string out = columns("", "simulated", "theory", "from scratch");
  out += runs_text(
      result, {{"residual at the start", "start_residual"}, {"residual at the end", "residual"}});
  out += number(result, "simulated.residual") <
                 kRoundingFloor * number(result, "simulated.start_residual")
             ? columns("  its bound", "", figure("theory.residual_bound"))
             : bounded("  against its bound", "simulated.residual", "theory.residual_bound");
  out += bounded("movement of all weights", "movement.total", "movement.total_bound");
  out += bounded("  of any one neuron", "movement.largest", "movement.largest_bound");
  out +=
      columns("|H(t) - H-infinity|", figure("kernel.start_gap") + " to " + figure("kernel.end_gap"),
              "|H-infinity| = " + figure("kernel.largest"));
  out += runs_text(result, {{"test error", "test_error"},
                            {"test accuracy", "accuracy"},
                            {"held-out risk", "risk"},
                            {"gain over scratch", "gain"},
                            {"Theorem 6.1's term", "risk_bound"}});
  out += baseline_row(result, "untuned", "untuned");
  if (has_value(result, "theory.scratch_teacher_bound"))
    out += columns("  with exact pretraining", "", figure("theory.teacher_bound"),
                   figure("theory.scratch_teacher_bound"));
  return out + "\nThe risk is the mean of min(|f - y|, 1); +- is one standard error.\n";
}

std::string curve_text(const Json& result, const std::string& name, const char* noun) {
  const bool relu = is_relu(result);
  const Json& curve = optional(result, "curve");
  std::vector<std::string> labels, names;  // of the figures that some point has
  const auto add = [&](const std::string& label, const std::string& figure) {
    const auto has = [&](const Json& point) { return has_value(point, figure + ".value"); };
    if (std::ranges::none_of(curve, has)) return;
    labels.push_back(label);
    names.push_back(figure);
  };
  add("simulated", "simulated." + name);
  add("theory (limit)", "theory." + name);
  add(relu ? "from scratch" : "from scratch (limit)", "scratch." + name);
  add("untuned", "untuned." + name);
  add("ridge", "ridge." + name);
  if (name == "risk") add("gain", "scratch.gain");
  if (name == "risk") add("bound", relu ? "theory.risk_bound" : "bounds.best");
  for (const auto& limit : optional(result, "limits").items())
    add("depth " + limit.key(), "limits." + limit.key() + "." + name);
  if (names.empty()) return "";
  const Centres centres(curve, names);
  std::string out =
      fmt::format("\n{} {} over {} with the same teachers{}", centres.medians ? "Median" : "Mean",
                  noun, counted(required(result, "repeats"), "repeat"),
                  centres.medians ? ", since rare draws carry the mean" : "");
  constexpr std::size_t kAcross = 3;
  for (std::size_t first = 0; first < names.size(); first += kAcross) {
    Table table;
    add_column(table, "n", curve, "count");
    for (std::size_t i = first; i < std::min(names.size(), first + kAcross); ++i)
      add_column(table, labels[i], centres.of(curve), names[i]);
    out += table.ascii();
  }
  return out;
}

std::string pairs_text(const Json& result) {
  const Json& tables = required(result, "tables");
  Table table = pairs_table(tables);
  add_column(table, "if one class is shared", tables, "beats_scratch_sharing");
  table.caption =
      fmt::format("Squared correlation with the risk over {} of tasks and {}, {:.1f} s on {}\n",
                  counted(required(tables.at(0), "pairs"), "pair"),
                  counted(required(result, "repeats"), "draw"), number(result, "seconds"),
                  text(result, "device"));
  return table.ascii();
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
  if (const std::string harm = finetune_harm(result); !harm.empty()) out += harm + "\n\n";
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
