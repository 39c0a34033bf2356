#include "host/view/parts.hpp"

#include <charconv>
#include <cmath>
#include <sstream>

#include "host/estimate/batches.hpp"
#include "host/io/lines.hpp"

namespace warmstart::view {
namespace {

/// The larger of the sampling and the rounding error.
double error_of(const Json& json, const std::string& name) {
  const Json& found = optional(json, name);
  if (!found.is_object()) return number(optional(json, name + "_stderr"));
  return std::max(number(optional(found, "stderr")),
                  std::fmax(number(optional(found, "rounding")), 0));
}

double value_of(const Json& found) {
  if (!found.is_object()) return number(found);
  return number(optional(found, found.contains("norm") ? "norm" : "value"));
}

}  // namespace

Cell cell(const Json& json, const std::string& name) {
  const Json& found = optional(json, name);
  if (found.is_boolean()) return found ? "yes" : "no";
  if (!found.is_number() && !found.is_object()) return text(found);
  const double value = value_of(found);
  if (const double error = error_of(json, name); error > 0) return Cell::with_error(value, error);
  if (found.contains("low"))
    return Cell::interval(value, number(found, "low"), number(found, "high"));
  return Cell::number(value);
}

std::string shown(const Json& json, const std::string& name) { return cell(json, name).plain(); }

void add_point(Series& series, double x, const Json& json, const std::string& name) {
  const Json& found = optional(json, name);
  const double value = value_of(found);
  if (found.contains("low"))
    return series.add(x, value, number(found, "low"), number(found, "high"));
  const double half =
      std::fmax(number(optional(json, "stop.student")), kStudent) * error_of(json, name);
  series.add(x, value, value - half, value + half);
}

Table summary_table(const Json& result, const Fields& fields) {
  Table table{
      "summary", "± is one standard error, and brackets are 95% intervals.", {"quantity", "value"}};
  for (const Field& field : fields) {
    if (field.page.empty()) continue;
    if (const Cell value = cell(result, field.name); !value.empty())
      table.rows.push_back({field.page, value});
  }
  return table;
}

std::unique_ptr<std::istream> open_file(const SavedRun& run, const std::string& name) {
  if (run.stream) return run.stream(name);
  const std::optional<std::string> bytes = run.file(name);
  return bytes ? std::make_unique<std::istringstream>(*bytes) : nullptr;
}

std::string_view Row::text(std::string_view column) const {
  const auto index =
      static_cast<std::size_t>(std::ranges::find(columns_, column) - columns_.begin());
  return index < cells_.size() ? std::string_view(cells_[index]) : "";
}

double Row::number(std::string_view column) const {
  const std::string_view digits = text(column);
  double value = std::nan("");
  std::from_chars(digits.begin(), digits.end(), value);
  return value;
}

void Row::for_each(const SavedRun& run, const std::string& file,
                   const std::function<void(const Row&)>& visit) {
  const std::unique_ptr<std::istream> in = open_file(run, file);
  Row row;
  for (std::string line; in && std::getline(*in, line);) {
    row.cells_ = io::split(line, ',');
    if (row.cells_.empty()) continue;
    if (row.columns_.empty()) {
      row.columns_ = row.cells_;
      continue;
    }
    visit(row);
  }
}

}  // namespace warmstart::view
