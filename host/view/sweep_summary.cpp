// A sweep as a table for people: the swept keys and the main figures of each point.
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

  Table table{"",
              fmt::format("{} in {:.2f} s\n", counted(std::ssize(points), "point"),
                          number(result, "seconds")),
              names};
  std::vector<std::map<std::string, std::size_t>> lists(
      names.size());  // each one's place, by column
  for (const Json& row : rows) {
    std::vector<Cell>& cells = table.rows.emplace_back();
    for (std::size_t j = 0; j < names.size(); ++j) {
      Json value = row.value(names[j], Json());
      if (value.is_array())
        value =
            setting_label(value, lists[j].emplace(json_text(value), lists[j].size()).first->second);
      cells.push_back(value.is_number_float() ? Cell::number(value, 5) : text(value).substr(0, 40));
    }
  }
  std::string out = table.ascii();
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
