// sweep.csv, kept up to date as points finish.
#pragma once

#include "host/run/finished_run.hpp"

namespace warmstart {

/// A point's swept keys, then its single values by dotted name, then its error and warnings.
Json sweep_row(const Json& point);

/// A `train` result in which the good model's phases speak for all starts. Their steps, losses and
/// subspace errors have the median as `value`, and the least and the greatest as `low` and `high`.
/// Any other result comes back as it is.
Json over_starts(Json result);

/// A swept value as a label: a long list or a matrix by its place among the values.
std::string setting_label(const Json& value, std::size_t place);

class SweepTable {
 public:
  /// With an empty `file`, add() does nothing.
  explicit SweepTable(std::filesystem::path file) : file_(std::move(file)) {}

  /// Appends the row, or writes the file anew if the columns have grown. `points` has the new one,
  /// and null for those to come. Throws Fatal.
  void add(const Json& point, const std::vector<Json>& points);

  static void write(std::ostream& out, std::span<const Json> points);

 private:
  std::filesystem::path file_;
  std::vector<std::string> columns_;
};

}  // namespace warmstart
