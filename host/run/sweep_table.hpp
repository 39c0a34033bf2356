// sweep.csv, kept up to date as points finish.
#pragma once

#include "host/run/command.hpp"
#include "host/run/ledger.hpp"

namespace warmstart {

/// A point's swept keys, then its single values by dotted name, then its error and warnings.
Json sweep_row(const Command& command, const Json& point);

/// A swept value as a label: a long list or a matrix by its place among the values.
std::string setting_label(const Json& value, std::size_t place);

/// Leaves out the points that are null.
void write_sweep_table(std::ostream& out, const Command& command, std::span<const Json> points);

class SweepTable {
 public:
  /// With an empty `folder`, add() does nothing. A finished run in the folder stays whole, since
  /// the table then grows under another name.
  SweepTable(const Command& command, const std::filesystem::path& folder);

  /// Appends the row, or writes the file anew if the columns have grown. `points` has the new one,
  /// and null for those to come. Throws Fatal.
  void add(const Json& point, const std::vector<Json>& points);

  /// If the user's work was in the way.
  [[nodiscard]] std::optional<std::string> warning() const;

 private:
  const Command& command_;
  std::filesystem::path file_;
  std::optional<Ledger> ledger_;
  std::vector<std::string> columns_;
};

}  // namespace warmstart
