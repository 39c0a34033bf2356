// A text file as a table: its rows, its names, and what each column holds.
#pragma once

#include <stdexcept>

#include "host/io/array.hpp"
#include "host/io/lines.hpp"

namespace warmstart::io {

/// Counts of cells, and the first row that has something, or kNone.
struct TextColumn {
  struct Mark {
    std::size_t row = kNone;
    bool certain = false;  // somewhere it cannot be grouping thousands
  };

  std::string name;
  std::size_t filled = 0, numbers = 0, digits = 0, words = 0;
  std::size_t gap = kNone;     // anything but a finite number
  std::size_t total = kNone;   // a label such as "Total"
  std::size_t padded = kNone;  // digits with a zero in front
  Mark point, comma;
};

struct TextTable {
  /// `text` must outlive the table. Throws std::invalid_argument unless its rows are equally long.
  TextTable(std::string_view text, std::string file, TextLayout layout);

  [[nodiscard]] Cells cells(const Line& line) const { return split(line.text, separator); }

  /// NaN for a cell that holds no number.
  [[nodiscard]] double value(std::size_t i, std::size_t j) const { return values.at(i, j); }

  /// The refusal of a column of a line, with the keys that would settle it.
  [[nodiscard]] std::invalid_argument doubt(const Line& line, std::size_t j, std::string_view what,
                                            std::string_view keys) const;

  std::string file;
  TextLayout layout;
  char separator = ' ';
  std::vector<Line> titles, comments;
  std::vector<Line> hollow;  // nothing but separators and quotes, as a spreadsheet's empty row
  std::optional<Line> header;
  std::vector<Line> rows;
  std::vector<TextColumn> columns;
  Array values;                    // of every column
  std::vector<std::size_t> taken;  // the columns that are read
  bool indexed = false;            // a column of row names was left out
};

/// Throws std::invalid_argument if a table of numbers can be read in two ways.
void refuse_doubts(const TextTable& table);

}  // namespace warmstart::io
