// Tables of numbers as text: CSV from spreadsheets, pandas and R, and NumPy's and MATLAB's columns.
#include <algorithm>

#include "host/bad_input.hpp"
#include "host/io/cells.hpp"
#include "host/io/text_table.hpp"
#include "host/warn.hpp"

namespace warmstart::io {
namespace {

std::invalid_argument not_a_number(const TextTable& table, const Line& row, std::size_t j) {
  const TextColumn& column = table.columns[j];
  const Cells cells = table.cells(row);
  const std::string& cell = cells[j];
  const std::string what = cell.empty()
                               ? "a value is missing"
                               : fmt::format("\"{}\" is not a finite number", cell.substr(0, 40));
  const bool first = row.number == table.rows[0].number;
  const bool text = !is_missing(cell) && !is_number(cell);
  const std::string others = fmt::format("{}columns = [...] for just the columns of numbers",
                                         j == 0 ? "index = true for row names, or " : "");
  if (column.filled == 0 && table.rows.size() > 1)
    return table.doubt(row, j, "the column is empty", others);
  if (text && table.separator == ',' && cell.find(' ') != kNone &&
      std::ranges::all_of(split(row.text, ' '), is_number))
    return table.doubt(row, j, "commas may part values or mark decimals", R"(decimal = ",")");
  if (text && (column.numbers == 0 || column.words > 1))
    return table.doubt(row, j, what, others + "; or write its numbers without units or separators");
  if (first && !table.header && (text || std::ranges::any_of(cells, is_word))) {
    return table.doubt(
        row, j, what,
        "header = true for column names, or skip_lines = N for a title; or correct it");
  }
  if (first && text && std::ranges::none_of(cells, is_number))
    return table.doubt(row, j, what, "skip_lines = N for a title or units; or correct it");
  if (!first && row.number == table.rows.back().number && is_word(cells[0]))
    return table.doubt(row, j, what, "skip_footer = N for totals or notes; or correct it");
  return bad_input("{}, line {}, column {}: {}; correct it{} or remove the row", table.file,
                   row.number, j + 1, what, text ? ", without units or separators," : "");
}

void check_numbers(const TextTable& table) {
  const auto earliest = [&](auto row_of) {
    const std::size_t j =
        std::ranges::min(table.taken, {}, [&](std::size_t k) { return row_of(table.columns[k]); });
    return std::pair{row_of(table.columns[j]), j};
  };
  if (const auto [i, j] = earliest([](const TextColumn& c) { return c.gap; }); i != kNone)
    throw not_a_number(table, table.rows[i], j);
  const auto [i, j] = earliest([](const TextColumn& c) { return c.point.row; });
  if (i != kNone && earliest([](const TextColumn& c) { return c.comma.row; }).first != kNone) {
    throw bad_input(
        "{}, line {}, column {}: a point stands in a file with commas in its numbers; save it "
        "without thousands separators",
        table.file, table.rows[i].number, j + 1);
  }
  // pandas writes the missing value of a lone column as "".
  for (const Line& row : table.hollow) {
    if (table.columns.size() == 1 && trim(row.text) == "\"\"" &&
        (!table.header || row.number > table.header->number))
      throw not_a_number(table, row, 0);
  }
}

}  // namespace

Array parse_text(std::string bytes, const std::string& name, const TextLayout& layout) {
  const std::string text = decode(std::move(bytes), name);
  if (text.find('\0') != kNone) {
    throw bad_input(
        "{} is not .npy, .npz or IDX, and has a zero byte, which text has not; save it in one of "
        "those formats, and text as UTF-8",
        name);
  }
  const std::string_view banner = std::string_view(text).substr(0, text.find('\n'));
  if (banner.starts_with("%%MatrixMarket") && banner.find("coordinate") != kNone &&
      layout.skip_lines == 0) {
    throw bad_input(
        "{} is a Matrix Market file in coordinate form; save the dense matrix as .npy or CSV",
        name);
  }
  TextTable table(text, name, layout);
  check_numbers(table);
  if (!table.layout.settled) refuse_doubts(table);

  TextLayout taken;
  if (!layout.columns.empty() || table.taken.size() < table.columns.size())
    taken.columns.assign(table.taken.begin(), table.taken.end());
  Array array = pick_columns(std::move(table.values), name, taken);
  const auto inside = std::ranges::find_if(table.hollow, [&](const Line& row) {
    return row.number > table.rows[0].number && row.number < table.rows.back().number;
  });
  if (inside != table.hollow.end()) {
    warn(array.warnings, "{}, line {}: a row without values was left out; remove it, or fill it in",
         name, inside->number);
  }
  return array;
}

}  // namespace warmstart::io
