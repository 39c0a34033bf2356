#include "host/run/sweep_table.hpp"

#include <fmt/format.h>

#include "host/runtime/session.hpp"

namespace warmstart {
namespace {

/// Returns whether any was new. The last two stay last.
bool add_columns(std::vector<std::string>& columns, const Json& row) {
  if (columns.empty()) columns = {"error", "warnings"};
  const std::size_t before = columns.size();
  for (const auto& cell : row.items()) {
    if (std::ranges::find(columns, cell.key()) == columns.end())
      columns.insert(columns.end() - 2, cell.key());
  }
  return columns.size() > before;
}

std::vector<std::string> columns_of(const Command& command, std::span<const Json> points) {
  std::vector<std::string> columns;
  for (const Json& point : points) {
    if (!point.is_null()) add_columns(columns, sweep_row(command, point));
  }
  return columns;
}

std::string row_text(const std::vector<std::string>& columns, const Json& row) {
  Json cells = Json::array();
  for (const std::string& column : columns) cells.push_back(row.value(column, Json()));
  return csv_line(cells);
}

}  // namespace

Json sweep_row(const Command& command, const Json& point) {
  const Json& settings = required(point, "settings");
  Json row = settings;
  const auto add = [&](const std::string& name, const Json& value) {
    if (value.is_array() || name.starts_with("settings.") || name == "format" || name == "version")
      return;
    const bool limit = std::ranges::count(command.limits, name) > 0;
    if (limit && settings.contains(name)) row[name + "_taken"] = value;
    if (!row.contains(name)) row[name] = value;
  };
  for_each_leaf(point, add);
  if (command.more_columns != nullptr) for_each_leaf(command.more_columns(point), add);
  std::string warnings;
  for (const Json& warning : optional(point, "warnings"))
    warnings += (warnings.empty() ? "" : " | ") + warning.get<std::string>();
  row["warnings"] = warnings;
  return row;
}

std::string setting_label(const Json& value, std::size_t place) {
  if (value.is_string()) return value;
  std::string text = json_text(value);
  if (!value.is_array() || text.size() <= 24) return text;
  return fmt::format("{} {}", value[0].is_array() ? "matrix" : "list", place + 1);
}

SweepTable::SweepTable(const Command& command, const std::filesystem::path& folder)
    : command_(command) {
  if (folder.empty()) return;
  file_ =
      folder / (std::filesystem::exists(folder / kResultFile) ? kUnfinishedSweepFile : kSweepFile);
  ledger_.emplace(folder);
}

std::optional<std::string> SweepTable::warning() const {
  return ledger_ ? ledger_->warning() : std::nullopt;
}

void write_sweep_table(std::ostream& out, const Command& command, std::span<const Json> points) {
  const std::vector<std::string> columns = columns_of(command, points);
  out << csv_line(columns);
  for (const Json& point : points) {
    if (!point.is_null()) out << row_text(columns, sweep_row(command, point));
  }
}

void SweepTable::add(const Json& point, const std::vector<Json>& points) try {
  // Until some point succeeds, the whole sweep may yet be refused.
  if (!ledger_ || (columns_.empty() && !gave_result(point))) return;
  const Json row = sweep_row(command_, point);
  if (add_columns(columns_, row)) {
    std::filesystem::create_directories(file_.parent_path());
    io::PendingFile table(file_,
                          [&](std::ostream& out) { write_sweep_table(out, command_, points); });
    ledger_->replace(file_.filename(), table);
    columns_ = columns_of(command_, points);
  } else {
    ledger_->append(file_.filename(), row_text(columns_, row));
  }
} catch (const std::runtime_error& error) {
  throw Fatal(error.what());
}

}  // namespace warmstart
