// A sweep as a table for people: the swept keys and the main figures of each point.
#include <fmt/format.h>

#include "host/cli/summary.hpp"
#include "host/run/sweep_table.hpp"
#include "host/view/terminal.hpp"

namespace warmstart::view {

std::string sweep_summary(const Json& result) {
  constexpr std::size_t kMostRows = 50;
  const Json& points = result["points"];
  std::vector<Json> rows;
  for (std::size_t i = 0; i < std::min(kMostRows, points.size()); ++i)
    rows.push_back(sweep_row(over_starts(points[i])));
  std::vector<std::string> names;
  for (const auto& setting : points[0]["settings"].items()) names.push_back(setting.key());
  const auto has = [&](const std::string& name) {
    return std::ranges::any_of(rows,
                               [&](const Json& row) { return !row.value(name, Json()).is_null(); });
  };
  const std::size_t keys = names.size();
  for (const char* name :
       {"loss.value", "smallest.value", "smallest.low", "smallest.high", "verdict", "radius.low",
        "radius.high", "pretrain.loss.value", "pretrain.held_out.value", "fewshot.steps",
        "fewshot.steps_taken", "fewshot.loss.value", "fewshot.held_out.value",
        "fewshot.subspace_error", "mean_square", "simulated.risk", "theory.risk", "scratch.risk",
        "error"}) {
    for (const std::string& column :
         {fmt::format("curve.{}.value", name), fmt::format("{}.value", name), std::string(name)}) {
      if (!has(column)) continue;
      if (std::ranges::count(names, column) == 0) names.push_back(column);
      break;
    }
  }
  for (std::size_t k = 0; k < keys; ++k) {
    std::map<std::string, std::size_t> places;
    for (Json& row : rows) {
      Json& value = row[names[k]];
      if (value.is_array())
        value = setting_label(value, places.emplace(json_text(value), places.size()).first->second);
    }
  }

  std::vector<std::string> lines(rows.size() + 1);
  for (const std::string& name : names) {
    lines[0] += name;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const Json cell = rows[i].value(name, Json());
      if (cell.is_number_float())
        lines[i + 1] += fmt::format("{:.5g}", cell.get<double>());
      else if (!cell.is_null())
        lines[i + 1] += (cell.is_string() ? word(cell) : json_text(cell)).substr(0, 40);
    }
    const std::size_t width = std::ranges::max(lines, {}, &std::string::size).size() + 2;
    for (std::string& line : lines) line.resize(width, ' ');
  }
  std::string out = fmt::format("{} in {:.2f} s\n\n", counted(std::ssize(points), "point"),
                                result["seconds"].get<double>());
  for (const std::string& line : lines)
    out += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  if (points.size() > rows.size())
    out +=
        fmt::format("... and {} more, which --out and --json give\n", points.size() - rows.size());
  if (has("starts.good.pretrain.count") || has("starts.good.fewshot.count"))
    out += "\nThe figures are medians over the starts, and steps over those that converged.\n";
  const auto relu = [](const Json& row) { return row.value("network.kind", Json()) == "relu"; };
  if (std::ranges::any_of(rows, relu) && !std::ranges::all_of(rows, relu)) {
    out +=
        "\nThe risks do not compare: ReLU's is the mean of min(|f - y|, 1), and a linear network's "
        "the mean squared error.\n";
  }
  return out;
}

}  // namespace warmstart::view
