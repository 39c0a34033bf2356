// The tables that can be read in two ways. Each rule finds one, unless a key has settled it.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "host/io/cells.hpp"
#include "host/io/text_table.hpp"

namespace warmstart::io {
namespace {

struct Place {
  Line line;
  std::size_t column;
};
using Found = std::optional<Place>;

/// Up to this many whole numbers in a pattern are more likely a matrix that was typed in.
constexpr std::size_t kFew = 8;

template <class Holds>
bool every_row(const TextTable& table, const Holds& holds) {
  for (std::size_t i = 0; i < table.rows.size(); ++i) {
    if (!holds(i)) return false;
  }
  return true;
}

bool is_whole(const TextTable& table, std::size_t j) {
  return every_row(
      table, [&](std::size_t i) { return table.value(i, j) == std::floor(table.value(i, j)); });
}

/// A first row of whole numbers may be names if it is one of these:
///   0, 1, 2 from pandas      years, or a long count     wavelengths: rising, above fractions
///   in quotes, above numbers that are not               beside a name, above an index
Found numbers_as_names(const TextTable& table) {
  const std::size_t rows = table.rows.size();
  if (table.layout.header || table.header || rows < 2) return {};
  if (table.layout.labels && table.columns.size() == 1) return {};
  const Cells cells = table.cells(table.rows[0]);
  const auto start = std::ranges::find_if(cells, is_number);
  const auto end = std::find_if_not(start, cells.end(), is_number);
  const auto first = static_cast<std::size_t>(start - cells.begin());
  const auto count = static_cast<std::size_t>(end - start);
  if (!std::all_of(start, end, is_digits) || std::ranges::max(table.taken) >= first + count)
    return {};
  bool counts = true;
  constexpr double kEarliestYear = 1000;
  bool rises = count > 1 && rows > 3;
  for (std::size_t j = first; j < first + count; ++j) {
    const double step = j == first ? 1 : table.value(0, j) - table.value(0, j - 1);
    counts = counts && step == 1;
    rises = rises && step > 0 && 10 * (table.columns[j].digits - 1) < rows;
  }
  const double from = table.value(0, first);
  const auto quoted = [&](std::size_t i) {
    return std::ranges::count(table.rows[i].text, '"') == 2 * std::ssize(cells);
  };
  if ((counts && (from == 0 || count > kFew || (count > 1 && from > kEarliestYear))) || rises ||
      (quoted(0) && !quoted(1)) || (first > 0 && table.columns[first - 1].numbers + 1 == rows))
    return Place{table.rows[0], first};
  return {};
}

/// `header = true` would take a row of data if the names were left out as a title or a comment.
Found names_further_up(const TextTable& table) {
  if (!table.header || table.layout.header != true || table.layout.skip_lines > 0) return {};
  const Cells names = table.cells(*table.header);
  if (!std::ranges::all_of(names, is_number) || names.at(0) == "0") return {};
  const bool comment = !table.comments.empty() && table.comments[0].number < table.header->number;
  return comment || !table.titles.empty() ? Found({*table.header, 0}) : Found();
}

/// Whole numbers under a name such as "id". NumPy writes the names as a comment.
Found column_named_as_index(const TextTable& table) {
  const auto above = std::ranges::find(table.comments, table.rows[0].number - 1, &Line::number);
  Cells names;
  if (table.header) {
    for (const TextColumn& column : table.columns) names.push_back(column.name);
  } else if (above != table.comments.end()) {
    names = split(trim(above->text).substr(1), table.separator);
  }
  if (names.size() != table.columns.size()) return {};
  for (const std::size_t j : table.taken) {
    if (names_rows(names[j]) && is_whole(table, j))
      return Place{table.header ? *table.header : *above, j};
  }
  return {};
}

/// A first column that counts from 0 or 1, or has different whole numbers beside fractions.
bool numbers_rows(const TextTable& table) {
  const std::size_t j = table.taken[0];
  const std::size_t rows = table.rows.size();
  if (table.indexed || rows < 2 || !is_whole(table, j)) return false;
  const double from = table.value(0, j);
  const bool counts = every_row(
      table, [&](std::size_t i) { return table.value(i, j) == from + static_cast<double>(i); });
  if (counts && rows > 2 && (from == 0 || from == 1)) return true;
  if (rows < kFew && !(counts && from == 0 && table.columns[j].digits == rows)) return false;
  std::unordered_set<double> seen;
  return std::none_of(table.taken.begin() + 1, table.taken.end(),
                      [&](std::size_t other) { return is_whole(table, other); }) &&
         every_row(table, [&](std::size_t i) { return seen.insert(table.value(i, j)).second; });
}

/// Whether the user has left the choice of columns to us.
bool picks_columns_itself(const TextTable& table) {
  return table.layout.columns.empty() && table.layout.index != false && table.taken.size() > 1;
}

Found index_anywhere(const TextTable& table) {
  if (!picks_columns_itself(table)) return {};
  if (const Found named = column_named_as_index(table)) return named;
  return numbers_rows(table) ? Found({table.rows[0], table.taken[0]}) : Found();
}

Found index_in_front(const TextTable& table) {
  const Found found = index_anywhere(table);
  return found && found->column == 0 ? found : Found();
}

/// Row totals stand last, beside two columns or more.
Found column_of_totals(const TextTable& table) {
  if (!table.header || !picks_columns_itself(table) || table.taken.size() < 3) return {};
  const std::size_t j = table.taken.back();
  return names_total(table.columns[j].name) ? Found({*table.header, j}) : Found();
}

/// A spreadsheet also writes ### for a number that does not fit its cell.
Found row_like_comment(const TextTable& table) {
  if (table.layout.comments || table.columns.size() < 2) return {};
  const bool labelled = std::ranges::count(table.taken, 0) == 0;
  for (const Line& line : table.comments) {
    const Cells cells = table.cells(line);
    if (cells.size() != table.columns.size()) continue;
    const auto fits = [&](std::size_t j) {
      return j == 0 || is_number(cells[j]) || is_missing(cells[j]);
    };
    if ((labelled || (table.separator != ' ' && trim(cells[0], "#").empty())) &&
        std::ranges::any_of(cells, is_number) && std::ranges::all_of(table.taken, fits))
      return Place{line, 0};
  }
  return {};
}

/// It must also be larger than the other rows in some column, or a row of zeros would pass.
bool last_row_is_sum(const TextTable& table) {
  constexpr double kShownDigits = 1e-3;  // a spreadsheet may save what it shows
  const std::size_t last = table.rows.size() - 1;
  bool beyond = false;
  for (const std::size_t j : table.taken) {
    double sum = 0;
    double most = 0;
    for (std::size_t i = 0; i < last; ++i) {
      sum += table.value(i, j);
      most = std::max(most, std::abs(table.value(i, j)));
    }
    const double total = table.value(last, j);
    if (std::abs(total - sum) > kShownDigits * std::max(std::abs(total), most)) return false;
    beyond = beyond || std::abs(total) > most;
  }
  return beyond;
}

/// A label such as "Total"; a last label that is unlike all the others; or the columns' sums.
Found row_of_totals(const TextTable& table) {
  const std::size_t last = table.rows.size() - 1;
  if (table.layout.skip_footer || table.layout.labels || last == 0) return {};
  for (std::size_t j = 0; j < table.columns.size(); ++j) {
    if (table.columns[j].total != kNone) return Place{table.rows[table.columns[j].total], j};
  }
  const TextColumn& labels = table.columns[0];
  const bool unlike =
      last > 1 && ((labels.numbers == last && labels.gap == last) ||
                   (labels.filled == last && table.cells(table.rows[last])[0].empty()));
  return unlike || (last > 3 && last_row_is_sum(table)) ? Found({table.rows[last], 0}) : Found();
}

/// 1,05 alone on its line is one number more likely than two.
Found comma_inside_number(const TextTable& table) {
  if (table.layout.decimal || table.header || table.separator != ',' || table.taken.size() != 2 ||
      table.columns.size() != 2 || table.columns[1].padded == kNone)
    return {};
  return Place{table.rows[table.columns[1].padded], 1};
}

/// Semicolons go with decimal commas, and other separators with points. The other mark must prove
/// itself, since 1.200 must not pass for 1.2.
template <char kMark>
Found mark_of_thousands(const TextTable& table) {
  if (table.layout.decimal || (table.separator == ';') != (kMark == '.')) return {};
  Found found;
  for (const std::size_t j : table.taken) {
    const TextColumn::Mark& use = kMark == '.' ? table.columns[j].point : table.columns[j].comma;
    if (use.certain) return {};
    if (!found && use.row != kNone) found = {table.rows[use.row], j};
  }
  return found;
}

struct Doubt {
  Found (*find)(const TextTable&);
  const char* cause;  // follows the cell's text
  const char* keys;
};

constexpr std::array<Doubt, 10> kDoubts{{
    {numbers_as_names, "starts a row that may be column names or data",
     "header = true or header = false"},
    {names_further_up, "starts a row that may be column names, or data under the names above",
     "skip_lines = N to pass over the lines above, or header = false"},
    {row_like_comment, "may start a comment or a row", "comments = true or comments = false"},
    {index_in_front, "starts a column that may be an index or data",
     "index = true or index = false"},
    {index_anywhere, "starts a column that may be an index, labels or data",
     "columns = [...] for the columns of data; or remove it"},
    {column_of_totals, "starts a column that may sum up the others, or be data",
     "columns = [...] for the columns of data; or remove it"},
    {row_of_totals, "is in a row that may sum up the others, or be data",
     "skip_footer = N to leave out the last N rows, or 0 to keep all; or remove it"},
    {comma_inside_number, "follows a comma that may part values, or mark decimals or thousands",
     R"(decimal = "." or decimal = ",", or save it without thousands separators)"},
    {mark_of_thousands<'.'>, "has a point that may mark decimals or thousands",
     R"(decimal = ".", or save it without thousands separators)"},
    {mark_of_thousands<','>, "has a comma that may mark decimals or thousands",
     R"(decimal = ",", or save it without thousands separators)"},
}};

}  // namespace

void refuse_doubts(const TextTable& table) {
  for (const Doubt& doubt : kDoubts) {
    const Found found = doubt.find(table);
    if (!found) continue;
    const Cells cells = table.cells(found->line);
    // Names may be one fewer than the columns.
    const std::string& name = table.columns[found->column].name;
    const bool named = table.header && found->line.number == table.header->number;
    throw table.doubt(
        found->line, found->column,
        fmt::format("\"{}\" {}", (named ? name : cells.at(found->column)).substr(0, 40),
                    doubt.cause),
        doubt.keys);
  }
}

}  // namespace warmstart::io
