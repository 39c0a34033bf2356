// sweep.csv, kept up to date as points finish.
#pragma once

#include "host/experiment/report.hpp"

namespace warmstart {

/// A point's swept keys, then its single values by dotted name, then its error and warnings.
Json sweep_row(const Json& point);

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
