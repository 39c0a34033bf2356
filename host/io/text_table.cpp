// What is left out of a table. doubts.cpp has what is refused.
//
//   Comments       lines that start with # or %; a # after a row of numbers; Markdown's rules
//   Titles         words that stand above the names, or do not fill the columns
//   Names          a first row with words and no number; pandas' ",0,1"
//   Row names      a first column without a name, or with words under a name; R's quoted numbers
//   Empty columns  those that end the rows, or that the names leave out too
#include "host/io/text_table.hpp"

#include <algorithm>
#include <tuple>

#include "host/io/files.hpp"

#include "host/bad_input.hpp"
#include "host/io/cells.hpp"

namespace warmstart::io {
namespace {

bool is_comment(std::string_view line) {
  line = trim(line);
  return line[0] == '%' ||
         (line[0] == '#' && !is_formula_error(line.substr(0, line.find_first_of(",;| \t"))));
}

/// A fence, or the rule under a table's names.
bool is_markdown(std::string_view line) {
  return trim(line).starts_with("```") ||
         (trim(line, "|-: ").empty() && line.find("--") != kNone && line.find('|') != kNone);
}

/// Only a row of numbers can end in a comment, since a name or a label may hold a #.
std::string_view without_comment(std::string_view line) {
  const std::size_t at = line.find('#');
  if (at == 0 || at == kNone || !is_comment(line.substr(at)) ||
      !trim(line.substr(at - 1, 1)).empty())
    return line;
  const std::string_view numbers = line.substr(0, line.find_last_not_of(" \t", at - 1) + 1);
  const bool row = !numbers.empty() && is_digits(numbers.substr(numbers.size() - 1)) &&
                   numbers.find_first_not_of("0123456789+-.eEdD,; \t") == kNone;
  return row ? numbers : line;
}

/// The one that parts numbers on the most of the last lines. Text may hold any of the others.
char find_separator(const std::vector<Line>& lines, const TextLayout& layout) {
  constexpr std::size_t kLinesAsked = 20;
  std::vector<std::string_view> last;
  for (auto line = lines.rbegin(); line != lines.rend() && last.size() < kLinesAsked; ++line) {
    if (layout.comments == false || !is_comment(line->text))
      last.push_back(trim(without_comment(line->text)));
  }
  char best = ' ';
  std::tuple<int, bool, std::ptrdiff_t> most{0, true, 0};
  for (const char separator : {';', '\t', '|', ',', ' '}) {
    int parted = 0;
    std::ptrdiff_t numbers = 0;
    for (const std::string_view line : last) {
      if (line.find(separator) == kNone || (separator == layout.decimal && line.find('"') == kNone))
        continue;
      const Cells cells = split(line, separator);
      const auto found = cells.size() > 1 ? std::ranges::count_if(cells, is_number) : 0;
      parted += found > 0 ? 1 : 0;
      numbers += found;
    }
    if (const std::tuple score{parted, separator != ' ', numbers}; score > most) {
      most = score;
      best = separator;
    }
  }
  return best;
}

void require_numbers(const TextTable& table, bool found) {
  if (found) return;
  if (table.comments.empty())
    throw bad_input("{} holds no numbers; give one row a line", table.file);
  throw table.doubt(table.comments.back(), 0, "the file holds no numbers outside its comments",
                    "comments = false if # or % starts a row's label");
}

void find_rows(TextTable& table, std::string_view text) {
  table.rows = lines_of(text, table.layout.skip_lines);
  table.separator = find_separator(table.rows, table.layout);
  const bool comments = table.layout.comments.value_or(true);
  std::size_t kept = 0;
  const char* passed = text.data();
  for (const Line line : table.rows) {
    if (line.text.data() < passed || is_markdown(line.text)) continue;
    if (comments && is_comment(line.text)) {
      table.comments.push_back(line);
      continue;
    }
    std::string_view row = comments ? without_comment(line.text) : line.text;
    row = row_from({row, line.number}, text, table.separator, table.file);
    passed = row.data() + row.size();
    if (trim(row, " \t,;|\"").empty()) {
      table.hollow.push_back(line);
    } else {
      table.rows[kept++] = {row, line.number};
    }
  }
  table.rows.resize(kept - std::min(kept, table.layout.skip_footer.value_or(0)));
  require_numbers(table, !table.rows.empty());
}

/// A name may be empty at the start, or above an empty cell.
bool holds_names(const TextTable& table, std::size_t i) {
  const Cells cells = table.cells(table.rows[i]);
  const Cells below = i + 1 < table.rows.size() ? table.cells(table.rows[i + 1]) : Cells();
  Cells names;
  bool indexed = false;
  bool counts = true;
  for (std::size_t j = 0; j < cells.size(); ++j) {
    if (cells[j].empty() && (j >= below.size() || below[j].empty())) continue;
    if (names.empty() && is_unnamed(cells[j])) {
      indexed = true;
    } else {
      counts = counts && cells[j] == std::to_string(names.size());
      names.push_back(cells[j]);
    }
  }
  if (indexed && counts) return !names.empty();
  return std::ranges::any_of(names, is_word) && std::ranges::none_of(names, is_number) &&
         std::ranges::none_of(names, is_missing);
}

bool is_title(const TextTable& table, std::size_t i, std::size_t width) {
  const Cells cells = table.cells(table.rows[i]);
  const auto first = std::ranges::find_if_not(cells, &std::string::empty);
  if (first == cells.end() || !is_word(*first)) return false;
  if (first->starts_with("sep=") || (width > 1 && holds_names(table, i + 1))) return true;
  // One name too few is how R writes row names, and how a column of decimal commas looks.
  if (cells.size() + 1 == width && holds_names(table, i)) {
    const Line& next = table.rows[i + 1];
    const std::string start = table.cells(next).at(0);
    if (table.separator == ' ' ? is_digits(start) || !is_number(start)
                               : next.text.find('.') == kNone || next.text.starts_with('"'))
      return false;
  }
  if (table.separator == ' ') return cells.size() != width;
  return width > 1 && first == cells.begin() &&
         std::ranges::count(cells, "") + 1 == std::ssize(cells);
}

void find_header(TextTable& table) {
  std::vector<Line>& rows = table.rows;
  const auto last = std::find_if(rows.rbegin(), rows.rend() - 1, [&](const Line& row) {
    return std::ranges::any_of(table.cells(row), is_number);
  });
  const std::size_t width = table.cells(*last).size();
  std::size_t first = 0;
  while (first + 1 < rows.size() && is_title(table, first, width))
    table.titles.push_back(rows[first++]);
  const bool by_name = std::ranges::any_of(table.layout.columns, [](const auto& column) {
    return std::holds_alternative<std::string>(column);
  });
  if (table.layout.header.value_or(by_name || holds_names(table, first)))
    table.header = rows[first++];
  rows.erase(rows.begin(), rows.begin() + static_cast<std::ptrdiff_t>(first));
  require_numbers(table, !rows.empty());
}

std::invalid_argument ragged(const TextTable& table, const Line& row, const Cells& cells) {
  const std::size_t width = table.columns.size();
  if (std::ranges::none_of(cells, is_number))
    return table.doubt(row, 0, "the row holds no numbers",
                       "skip_footer = N for notes; or remove it");
  return bad_input(
      "{}, line {}: {} values where line {} has {}; make the rows equally long, {}and check that "
      "the file is not cut off{}",
      table.file, row.number, cells.size(), table.rows[0].number, width,
      std::ranges::all_of(cells, is_number) ? "" : "put quotes around text that has a separator, ",
      table.separator == ',' && std::max(width, cells.size()) == 2
          ? R"( (for decimal commas, give { file = "...", decimal = "," }))"
      : row.number == table.rows[1].number
          ? R"( (for a title, give { file = "...", skip_lines = N }))"
          : "");
}

void tally(TextColumn& column, std::size_t row, const std::string& cell, double value) {
  const auto note = [row](std::size_t& first) { first = std::min(first, row); };
  column.filled += cell.empty() ? 0 : 1;
  if (!std::isfinite(value)) {
    note(column.gap);
    column.words += is_word(cell) ? 1 : 0;
    if (names_total(cell)) note(column.total);
    return;
  }
  ++column.numbers;
  if (is_digits(cell)) {
    ++column.digits;
    if (cell.size() > 1 && cell[0] == '0') note(column.padded);
    return;
  }
  for (const auto& [use, mark] : {std::pair{&column.point, '.'}, {&column.comma, ','}}) {
    if (use->certain || cell.find(mark) == kNone) continue;
    note(use->row);
    use->certain = !may_be_thousands(cell, mark);
  }
}

/// The one pass over the cells. The rules then ask only the columns' counts and the values.
void read_cells(TextTable& table, std::size_t text_size) {
  const std::size_t width = table.cells(table.rows[0]).size();
  table.columns.resize(width);
  table.values.shape = {std::ssize(table.rows), std::ssize(table.columns)};
  table.values.bytes.reserve(sizeof(double) * std::min(width * table.rows.size(), text_size + 1));
  for (std::size_t i = 0; i < table.rows.size(); ++i) {
    const Cells cells = table.cells(table.rows[i]);
    if (cells.size() != width) throw ragged(table, table.rows[i], cells);
    for (std::size_t j = 0; j < width; ++j) {
      const double value = number_in(cells[j], table.layout.decimal).value_or(NAN);
      table.values.bytes += bytes_of(&value, 1);
      tally(table.columns[j], i, cells[j], value);
    }
  }
}

bool holds_words(const TextColumn& column) { return column.words > 0 && column.numbers == 0; }

/// R gives its row names no name, and they are in quotes, words or a count from 1.
bool has_row_names_of_r(const TextTable& table) {
  if (trim(table.rows[0].text).starts_with('"') || holds_words(table.columns[0])) return true;
  for (std::size_t i = 0; i < table.rows.size(); ++i) {
    if (table.value(i, 0) != static_cast<double>(i + 1)) return false;
  }
  return table.separator != ',';
}

Cells name_columns(TextTable& table) {
  if (!table.header) return {};
  Cells names = table.cells(*table.header);
  const std::size_t width = table.columns.size();
  // A separator may end the names or the rows alone.
  if (names.size() == width + 1 && names.back().empty()) names.pop_back();
  if (names.size() + 1 == width && !names.back().empty() && table.columns.back().filled == 0)
    names.emplace_back();
  if (names.size() + 1 == width &&
      (table.layout.index == true || !table.layout.columns.empty() || has_row_names_of_r(table)))
    names.emplace(names.begin());
  if (names.size() != width) {
    throw table.doubt(
        table.rows[0], 0, fmt::format("{} values stand under {} names", width, names.size()),
        R"(index = true for row names, skip_lines = N for a title, or decimal = ",")");
  }
  for (std::size_t j = 0; j < width; ++j) table.columns[j].name = names[j];
  return names;
}

/// Of the columns that are taken so far, the one in this place.
bool holds_row_names(const TextTable& table, std::size_t place) {
  const std::size_t j = table.taken[place];
  const TextColumn& column = table.columns[j];
  if (table.layout.index == true && j == 0) return true;
  if (table.layout.index == false || place + 1 == table.taken.size()) return false;
  if (table.header) {
    if (place > 0) return !column.name.empty() && is_unnamed(column.name);
    return is_unnamed(column.name) || holds_words(column);
  }
  return j == 0 && column.digits == table.rows.size() &&
         std::ranges::all_of(table.rows, [](const Line& row) {
           return trim(row.text).starts_with('"') && std::ranges::count(row.text, '"') == 2;
         });
}

void take_columns(TextTable& table) {
  table.taken = table.layout.positions(table.file, table.columns.size(), name_columns(table));
  if (!table.taken.empty()) return;
  for (std::size_t j = table.columns.size(); j-- > 0;) {
    // Without names, an empty column may be one of missing values, unless it ends the rows.
    if (table.columns[j].filled > 0 || !table.columns[j].name.empty() ||
        (!table.header && !table.taken.empty()))
      table.taken.push_back(j);
  }
  std::ranges::reverse(table.taken);
  std::size_t count = 0;
  while (count < table.taken.size() && holds_row_names(table, count)) ++count;
  table.indexed = count > 0;
  table.taken.erase(table.taken.begin(), table.taken.begin() + static_cast<std::ptrdiff_t>(count));
  require_numbers(table, !table.taken.empty());
}

}  // namespace

TextTable::TextTable(std::string_view text, std::string file, TextLayout layout)
    : file(std::move(file)), layout(std::move(layout)) {
  find_rows(*this, text);
  find_header(*this);
  read_cells(*this, text.size());
  take_columns(*this);
}

std::invalid_argument TextTable::doubt(const Line& line, std::size_t j, std::string_view what,
                                       std::string_view keys) const {
  return bad_input(
      R"({}, line {}, column {}: {}; in place of the path, give {{ file = "...", ... }} with {})",
      file, line.number, j + 1, what, keys);
}

}  // namespace warmstart::io
