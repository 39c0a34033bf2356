// What the pages of all commands share. A result may come from a file, so no member is taken for
// granted.
#pragma once

#include <fmt/format.h>

#include "host/view/report.hpp"

namespace warmstart::view {

using render::Cell;
using render::Mark;
using render::Page;
using render::Plot;
using render::Series;
using render::Spacing;
using render::Table;

/// By dotted name. What is missing is null, NaN or empty.
const Json& at(const Json& json, std::string_view name);
double number(const Json& json, std::string_view name = "");
std::string text(const Json& json, std::string_view name = "");

/// A number, a word, an object with an interval or an error, or a number beside its NAME_stderr.
Cell cell(const Json& json, const std::string& name = "");
std::string shown(const Json& json, const std::string& name = "");

/// Adds the same, with its 95% interval where it has one.
void add_point(Series& series, double x, const Json& json, const std::string& name);

/// A row for each label and dotted name that `json` has.
Table summary_table(const Json& json, const std::vector<std::pair<const char*, const char*>>& rows);

/// A row of one of our own CSV files, which quote nothing.
class Row {
 public:
  [[nodiscard]] std::string_view text(std::string_view column) const;
  [[nodiscard]] double number(std::string_view column) const;

  static void for_each(const SavedRun& run, const std::string& file,
                       const std::function<void(const Row&)>& visit);

 private:
  std::vector<std::string_view> columns_, cells_;
};

/// Results over some keys' values. Each point has its `settings`.
struct Points {
  const Json& all;
  std::string suffix = {};  // of the figures' names
  std::string subject = "the loss";
  std::string risk_note = {};  // follows the word "risk"
};

void fill_hessian(const SavedRun& run, Page& page);
void fill_landscape(const SavedRun& run, Page& page);
void fill_train(const SavedRun& run, Page& page);
void fill_sample(const SavedRun& run, Page& page);
void fill_finetune(const SavedRun& run, Page& page);
void fill_sweep(const Points& points, Page& page);

}  // namespace warmstart::view
