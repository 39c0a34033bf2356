#include "host/view/terminal.hpp"

#include "host/run/sweep_table.hpp"
#include "host/view/parts.hpp"

namespace warmstart::view {
namespace {

std::string value_text(const Json& value) {
  if (value.is_object()) return value.contains("low") ? interval_text(value) : measured_text(value);
  return value.is_number_float() ? number_text(value) : text(value);
}

/// A table of the swept keys and the main figures of each point.
std::string sweep_summary(const Command& command, const Json& result) {
  const View& view = *command.view;
  constexpr std::size_t kMostRows = 50;
  constexpr std::size_t kMostCompared = 6 * kMostRows;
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
  std::vector<std::map<std::string, std::size_t>> lists(names.size());  // places, by column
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
  Page page;
  if (view.sweep_page != nullptr && points.size() <= kMostCompared)
    view.sweep_page(points, command.keys, page);
  const auto comparison = std::ranges::find(page.tables, "comparison", &Table::name);
  if (comparison != page.tables.end()) out += "\n" + comparison->ascii();
  return view.sweep_note != nullptr ? out + view.sweep_note(points) : out;
}

}  // namespace

std::string with_error(double value, double error) {
  return Cell::with_error(value, error).ascii();
}

std::string measured_text(const Json& measured) {
  const bool rounding = number(optional(measured, "rounding")) > number(measured, "stderr");
  return cell(measured).ascii() + (rounding ? " (rounding)" : "");
}

std::string interval_text(const Json& interval) {
  std::string text =
      Cell::interval(number(interval, "value"), number(interval, "low"), number(interval, "high"))
          .ascii();
  const bool low = has_value(interval, "low");
  const bool high = has_value(interval, "high");
  if (low == high) return low ? text : text + ", no interval";
  return text + (low ? ", and at least " : ", and at most ") +
         with_error(number(interval, low ? "low" : "high"), 0);
}

std::string number_text(const Json& json, std::string_view name) {
  return Cell::number(number(json, name)).ascii();
}

std::string counted(std::int64_t count, const std::string& noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string row(const std::string& label, const std::string& text) {
  return fmt::format("{:<21}{}\n", label, text);
}

std::string field_rows(const Json& result, const Fields& fields) {
  std::string out;
  for (const Field& field : fields) {
    const Json& value = optional(result, field.name);
    if (field.terminal.empty() || value.is_null()) continue;
    const std::size_t dot = field.name.rfind('.');
    const Json& holder =
        dot == std::string::npos ? result : required(result, field.name.substr(0, dot));
    const std::string line = field.text != nullptr ? field.text(holder) : value_text(value);
    if (!line.empty()) out += row(field.terminal, line);
  }
  return out;
}

std::string method_line(const Json& result, const char* each) {
  const std::string how =
      required(result, "method") == "exact"
          ? "Quadrature"
          : fmt::format("{}{}{}, {}, {} precision", counted(required(result, "samples"), "sample"),
                        each, has_value(result, "controlled") ? " with the control" : "",
                        text(result, "method"), text(result, "precision"));
  return fmt::format("{}, {:.2f} s on {}\n\n", how, number(result, "seconds"),
                     text(result, "device"));
}

std::string summary_of(const Command& command, const Json& result) {
  return is_sweep(result) ? sweep_summary(command, result) : command.view->summary(result);
}

}  // namespace warmstart::view
