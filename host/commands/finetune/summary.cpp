// `finetune` results as text: each simulated figure beside its closed form.
#include <fmt/format.h>

#include "host/commands/finetune/centres.hpp"
#include "host/commands/finetune/command.hpp"
#include "host/view/terminal.hpp"

namespace warmstart::view {
namespace {

std::string columns(const std::string& label, const std::string& first,
                    const std::string& second = "", const std::string& third = "") {
  std::string line = fmt::format("{:<25}{:<22}{:<22}{}", label, first, second, third);
  line.erase(line.find_last_not_of(' ') + 1);
  return line + "\n";
}

std::string sampled_text(const Json& value, const Json& error) {
  if (value.is_null() || error.is_null()) return number_text(value);
  return with_error(value, error);
}

std::string sampled_at(const Json& result, const std::string& path) {
  return sampled_text(at(result, path), at(result, path + "_stderr"));
}

/// Rows that real held-out labels add, in the three columns.
std::string scores_text(const Json& result) {
  std::string out;
  for (const auto& [label, name] :
       {std::pair{"test error", ".test_error"}, {"test accuracy", ".accuracy"}}) {
    std::vector<std::string> cells;
    for (const std::string run : {"simulated", "theory", "scratch"})
      cells.push_back(sampled_at(result, run + name));
    if (std::ranges::count(cells, "-") < 3) out += columns(label, cells[0], cells[1], cells[2]);
  }
  return out;
}

std::string linear_bounds_text(const Json& bounds) {
  if (bounds.is_null()) return "";
  if (!bounds["applies"]) return "\nThe bounds on the risk need labels without noise.\n";
  if (bounds.contains("epsilon")) {
    return fmt::format("\nTheorem 5.4 with this draw's epsilon = {}\n",
                       number_text(bounds["epsilon"])) +
           columns("  infinite depth", number_text(bounds["corrected"]) + " corrected",
                   number_text(bounds["printed"]) + " as printed") +
           columns("  depth one", number_text(bounds["depth_one"]),
                   number_text(bounds["depth_one_mean"]) + " mean risk");
  }
  return fmt::format("\nTheorem 4.2 with E = |Sigma - X'X/n| = {}\n",
                     number_text(bounds["covariance_error"])) +
         columns("  best bound", number_text(bounds["best"]),
                 "at k = " + number_text(bounds["best_rank"])) +
         columns("  E |target - source|^2", number_text(bounds["simple"])) +
         columns("  best with g for E", number_text(bounds["best_with_g"]),
                 "g = " + number_text(bounds["g"]), "not guaranteed");
}

std::string linear_text(const Json& result) {
  const auto figure = [&](const std::string& path) { return number_text(at(result, path)); };
  std::string out = columns("", "simulated", "theory (the limit)", "from scratch (the limit)");
  out += columns("risk", sampled_at(result, "simulated.risk"), sampled_at(result, "theory.risk"),
                 sampled_at(result, "scratch.risk"));
  out += scores_text(result);
  out += columns("training loss", figure("simulated.loss"), figure("theory.loss"),
                 figure("scratch.loss"));
  if (result["theory"].contains("scale"))
    out += columns("multiple of the source", "", figure("theory.scale"));
  if (const Json& simulated = result["simulated"]; !simulated.is_null()) {
    out += columns(
        "steps", fmt::format("{} of {}", simulated["steps"].dump(), figure("simulated.step_size")),
        simulated["converged"] ? "converged" : "not converged");
    out += columns("distance to the limit", figure("simulated.gap"), "of its norm");
  }
  if (result.contains("pretrain")) out += columns("pretraining error", figure("pretrain.error"));
  if (result.contains("limits")) {
    out += "\nRisk at the limit with every layer free\n";
    for (const auto& limit : result["limits"].items()) {
      out += columns("  depth " + limit.key(), number_text(at(limit.value(), "risk")));
    }
  }
  return out + linear_bounds_text(result["bounds"]);
}

std::string relu_text(const Json& result) {
  const auto figure = [&](const std::string& path) { return number_text(at(result, path)); };
  const auto sampled = [&](const std::string& path) { return sampled_at(result, path); };
  const auto bounded = [&](const char* label, const std::string& path, const std::string& bound) {
    if (number(result, path) > number(result, bound))
      return columns(label, figure(path),
                     "above " + figure(bound) + ", the bound at infinite width");
    return columns(label, figure(path), at(result, bound).is_null() ? "" : "<= " + figure(bound));
  };
  std::string out = columns("", "simulated", "theory", "from scratch");
  out += columns("residual at the start", figure("simulated.start_residual"), "",
                 figure("scratch.start_residual"));
  out += columns("residual at the end", figure("simulated.residual"), figure("theory.residual"),
                 figure("scratch.residual"));
  // Rounding stops the residual at about this share of its start, and its bound falls on.
  const bool ended =
      number(result, "simulated.residual") < 1e-5 * number(result, "simulated.start_residual");
  out += ended ? columns("  its bound", "", figure("theory.residual_bound"))
               : bounded("  against its bound", "simulated.residual", "theory.residual_bound");
  out += bounded("movement of all weights", "movement.total", "movement.total_bound");
  out += bounded("  of any one neuron", "movement.largest", "movement.largest_bound");
  out +=
      columns("|H(t) - H-infinity|", figure("kernel.start_gap") + " to " + figure("kernel.end_gap"),
              "|H-infinity| = " + figure("kernel.largest"));
  out += scores_text(result);
  out += columns("held-out risk", sampled("simulated.risk"), "", sampled("scratch.risk"));
  out += columns("  Theorem 6.1's term", "", figure("theory.risk_bound"),
                 figure("scratch.risk_bound"));
  out += columns("  with exact pretraining", "", figure("theory.teacher_bound"),
                 figure("theory.scratch_teacher_bound"));
  if (!at(result, "scratch.gain").is_null())
    out += columns("  gain over scratch", sampled("scratch.gain"));
  return out + "\nThe risk is the mean of min(|f - y|, 1); +- is one standard error.\n";
}

std::string curve_text(const Json& result, bool relu, const std::string& name, const char* noun) {
  std::vector<std::pair<std::string, std::string>> shown{{"simulated", "simulated." + name}};
  if (!relu) shown.emplace_back("theory (limit)", "theory." + name);
  shown.emplace_back(relu ? "from scratch" : "from scratch (limit)", "scratch." + name);
  if (name == "risk")
    shown.insert(shown.end(),
                 {{"gain", "scratch.gain"}, {"bound", relu ? "theory.risk_bound" : "bounds.best"}});
  const Json limits = result.value("limits", Json::object());
  for (const auto& limit : limits.items())
    shown.emplace_back("depth " + limit.key(), "limits." + limit.key() + "." + name);
  std::erase_if(shown, [&](const auto& column) {
    return std::ranges::all_of(result["curve"], [&](const Json& point) {
      return at(point, column.second + ".value").is_null();
    });
  });
  std::vector<std::string> names;
  names.reserve(shown.size());
  for (const auto& column : shown) names.push_back(column.second);
  const Centres centres(result["curve"], names);
  std::string out =
      fmt::format("\n{} {} over {} with the same teachers{}\n", centres.medians ? "Median" : "Mean",
                  noun, counted(result["repeats"], "repeat"),
                  centres.medians ? ", since rare draws carry the mean" : "");
  constexpr std::size_t kAcross = 3;
  for (std::size_t first = 0; first < shown.size(); first += kAcross) {
    const auto line = [&](const std::string& label, const auto& cell) {
      out += fmt::format("{:<8}", label);
      for (std::size_t i = first; i < std::min(shown.size(), first + kAcross); ++i)
        out += fmt::format("{:<30} ", cell(shown[i]));
      out.erase(out.find_last_not_of(' ') + 1);
      out += "\n";
    };
    line("n", [](const auto& column) { return column.first; });
    for (const Json& point : result["curve"]) {
      const Json figures = centres.of(point);
      line(point["count"].dump(), [&](const auto& column) {
        const Json& figure = at(figures, column.second);
        return at(figure, "low") == at(figure, "high") ? number_text(at(figure, "value"))
                                                       : interval_text(figure);
      });
    }
  }
  return shown.empty() ? "" : out;
}

std::string pairs_text(const Json& result) {
  const Json& tables = result["tables"];
  std::string out = fmt::format(
      "Squared correlation with the risk over {} of tasks and {}, {:.1f} s on {}\n\n{:<8}{:<5}",
      counted(tables[0]["pairs"], "pair"), counted(result["repeats"], "draw"),
      result["seconds"].get<double>(), text(result["device"]), "cutoff", "n");
  for (const auto& column : tables[0]["r_squared"].items())
    out += fmt::format("{:<13}", column.key());
  out += "beats scratch\n";
  for (const Json& table : tables) {
    out += fmt::format("{:<8}{:<5}", number_text(table["cutoff"]), table["count"].dump());
    for (const Json& cell : table["r_squared"]) {
      std::string text =
          cell["value"].is_null() ? "-" : fmt::format("{:.2f}", cell["value"].get<double>());
      if (!cell["stderr"].is_null()) text += fmt::format("+-{:.2f}", cell["stderr"].get<double>());
      out += fmt::format("{:<13}", text);
    }
    out += fmt::format("{:.0f}%, {:.0f}%\n", 100 * table["beats_scratch"].get<double>(),
                       100 * table["beats_scratch_sharing"].get<double>());
  }
  return out +
         "\nThe last column is for pairs with no class in common, then for those that share one.\n";
}

}  // namespace

std::string finetune_summary(const Json& result) {
  if (result.contains("tables")) return pairs_text(result);
  const Json& network = result["network"];
  const bool relu = network["kind"] == "relu";
  std::string what = "Linear regression";
  if (relu)
    what = fmt::format("A ReLU network of width {} in {} precision", network["width"].dump(),
                       text(result["precision"]));
  if (network["kind"] == "deep-linear") {
    what = network["depth"] == "inf"
               ? "An infinitely deep linear network"
               : fmt::format("A linear network of depth {} ({})", network["depth"].dump(),
                             text(network["method"]));
    if (network["frozen"] > 0) what += " with " + counted(network["frozen"], "frozen layer");
  }
  std::string out =
      fmt::format("{}: d = {}, n = {}{}\n{:.2f} s on {}\n\n", what, network["dim"].dump(),
                  result["count"].dump(), result["repeats"] > 1 ? ", first repeat" : "",
                  result["seconds"].get<double>(), text(result["device"]));
  for (const auto& fit : at(result, "cutoff").items())
    out +=
        fmt::format("The {} is fitted at the cutoff {}\n\n", fit.key(), number_text(fit.value()));
  out += relu ? relu_text(result) : linear_text(result);
  if (!result.contains("curve")) return out;
  const std::string curves = curve_text(result, relu, "risk", "risk") +
                             curve_text(result, relu, "test_error", "test error") +
                             curve_text(result, relu, "accuracy", "test accuracy");
  return out + curves +
         (curves.find('[') == std::string::npos ? "" : "\nBrackets are 95% intervals.\n");
}

}  // namespace warmstart::view
