// A sweep as a table for people: the swept keys and the main figures of each point.
#include <fmt/format.h>

#include "host/run/sweep_table.hpp"
#include "host/view/terminal.hpp"

namespace warmstart::view {

namespace {

std::string sweep_summary(const Command& command, const Json& result) {
  const View& view = *command.view;
  constexpr std::size_t kMostRows = 50;
  const Json& points = required(result, "points");
  std::vector<Json> rows;
  for (std::size_t i = 0; i < std::min(kMostRows, points.size()); ++i)
    rows.push_back(
        sweep_row(command, view.sweep_point != nullptr ? view.sweep_point(points[i]) : points[i]));
  std::vector<std::string> names;
  for (const auto& setting : required(points.at(0), "settings").items())
    names.push_back(setting.key());
  const auto has = [&](const std::string& name) {
    return std::ranges::any_of(rows,
                               [&](const Json& row) { return !row.value(name, Json()).is_null(); });
  };
  const std::size_t keys = names.size();
  const auto show = [&](const std::string& name) {
    if (has(name) && std::ranges::count(names, name) == 0) names.push_back(name);
    return has(name);
  };
  for (const Field& field : view.fields) {
    if (field.sweep.label.empty()) continue;
    if (std::ranges::count_if(field.sweep.columns, show) == 0 && !show(field.name + ".value"))
      show(field.name);
    show(field.name + "_taken");
  }
  show("error");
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
      lines[i + 1] +=
          cell.is_number_float() ? Cell::number(cell, 5).ascii() : text(cell).substr(0, 40);
    }
    const std::size_t width = std::ranges::max(lines, {}, &std::string::size).size() + 2;
    for (std::string& line : lines) line.resize(width, ' ');
  }
  std::string out = fmt::format("{} in {:.2f} s\n\n", counted(std::ssize(points), "point"),
                                number(result, "seconds"));
  for (const std::string& line : lines)
    out += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  if (points.size() > rows.size())
    out +=
        fmt::format("... and {} more, which --out and --json give\n", points.size() - rows.size());
  return view.sweep_note != nullptr ? out + view.sweep_note(points) : out;
}

}  // namespace

std::string summary_of(const Command& command, const Json& result) {
  return is_sweep(result) ? sweep_summary(command, result) : command.view->summary(result);
}

}  // namespace warmstart::view
