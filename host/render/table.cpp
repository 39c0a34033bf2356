#include "host/render/table.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>

namespace warmstart::render {
namespace {

template <class Test>
bool any_cell(const Table& table, std::size_t column, Test test) {
  return std::ranges::any_of(table.rows,
                             [&](const auto& row) { return std::invoke(test, row[column]); });
}

/// One line: `text` of each column, joined.
template <class Text>
std::string joined(const Table& table, std::string_view separator, Text text) {
  std::vector<std::string> cells;
  for (std::size_t j = 0; j < table.columns.size(); ++j) cells.push_back(text(j));
  return fmt::format("{}", fmt::join(cells, separator));
}

}  // namespace

void Table::drop_empty_columns() {
  for (auto j = std::ssize(columns) - 1; j >= 0; --j) {
    if (any_cell(*this, j, [](const Cell& cell) { return !cell.empty(); })) continue;
    columns.erase(columns.begin() + j);
    for (auto& row : rows) row.erase(row.begin() + j);
  }
}

std::string Table::html() const {
  constexpr std::size_t kMostRows = 40;
  std::string out =
      "<table>\n<tr>" +
      joined(*this, "", [&](std::size_t j) { return "<th>" + escape_xml(columns[j]) + "</th>"; }) +
      "</tr>\n";
  for (std::size_t i = 0; i < std::min(kMostRows, rows.size()); ++i) {
    out += "<tr>" +
           joined(*this, "",
                  [&](std::size_t j) {
                    const Cell& cell = rows[i][j];
                    return fmt::format("<td{}>{}</td>", cell.numeric() ? R"( class="n")" : "",
                                       cell.empty() ? "–" : escape_xml(cell.plain()));
                  }) +
           "</tr>\n";
  }
  if (rows.size() > kMostRows) {
    out += fmt::format(R"(<tr><td colspan="{}">… and {} more rows in the table's files</td></tr>)",
                       columns.size(), rows.size() - kMostRows);
  }
  return out + "</table>\n";
}

std::string Table::csv() const {
  std::vector<bool> errors;
  std::vector<bool> intervals;
  std::string out = joined(*this, ",", [&](std::size_t j) {
    errors.push_back(any_cell(*this, j, &Cell::has_error));
    intervals.push_back(any_cell(*this, j, &Cell::has_interval));
    const auto named = [&](const char* part) { return "," + escape_csv(columns[j] + part); };
    return escape_csv(columns[j]) + (errors[j] ? named(" stderr") : "") +
           (intervals[j] ? named(" low") + named(" high") : "");
  });
  for (const auto& row : rows)
    out += "\n" +
           joined(*this, ",", [&](std::size_t j) { return row[j].csv(errors[j], intervals[j]); });
  return out + "\n";
}

std::string Table::latex() const {
  const auto prose = [](const Cell& cell) { return !cell.numeric() && cell.plain().size() > 40; };
  const std::string layout = joined(*this, "", [&](std::size_t j) {
    if (any_cell(*this, j, prose)) return "p{0.35\\linewidth}";
    return any_cell(*this, j, &Cell::numeric) ? "r" : "l";
  });
  std::string comment = caption;
  std::ranges::replace_if(
      comment, [](char c) { return c == '\n' || c == '\r'; }, ' ');
  std::string out = fmt::format(
      "% Needs \\usepackage{{booktabs}}.\n% {}\n\\begin{{tabular}}{{{}}}\n\\toprule\n{} "
      "\\\\\n\\midrule\n",
      escape_latex(comment), layout,
      joined(*this, " & ", [&](std::size_t j) { return escape_latex(columns[j]); }));
  for (const auto& row : rows)
    out += joined(*this, " & ", [&](std::size_t j) { return row[j].latex(); }) + " \\\\\n";
  return out + "\\bottomrule\n\\end{tabular}\n";
}

std::string Table::ascii() const {
  std::vector<std::string> lines(rows.size() + 1);
  for (std::size_t j = 0; j < columns.size(); ++j) {
    const std::size_t start =
        j == 0 ? 0 : std::ranges::max(lines, {}, &std::string::size).size() + 2;
    for (std::string& line : lines) line.resize(start, ' ');
    lines[0] += columns[j];
    for (std::size_t i = 0; i < rows.size(); ++i) lines[i + 1] += rows[i][j].ascii();
  }
  return fmt::format("{}\n{}\n", caption, fmt::join(lines, "\n"));
}

}  // namespace warmstart::render
