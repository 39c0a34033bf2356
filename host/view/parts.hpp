// What the pages of all commands share.
#pragma once

#include "host/view/view.hpp"

namespace warmstart::view {

/// A number, a word, an object with an interval or an error, or a number beside its NAME_stderr.
/// The name is optional: a result without it gives an empty cell.
Cell cell(const Json& json, const std::string& name = "");
std::string shown(const Json& json, const std::string& name = "");

/// Adds the same, with its 95% interval where it has one.
void add_point(Series& series, double x, const Json& json, const std::string& name);

/// A row for each of the fields that the result has.
Table summary_table(const Json& result, const Fields& fields);

/// Null if the run has no such file.
std::unique_ptr<std::istream> open_file(const SavedRun& run, const std::string& name);

/// A row of one of our own CSV files.
class Row {
 public:
  [[nodiscard]] std::string_view text(std::string_view column) const;
  [[nodiscard]] double number(std::string_view column) const;

  static void for_each(const SavedRun& run, const std::string& file,
                       const std::function<void(const Row&)>& visit);

 private:
  std::vector<std::string> columns_, cells_;
};

}  // namespace warmstart::view
