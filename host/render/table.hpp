// A table as HTML, CSV, LaTeX and plain text.
#pragma once

#include <vector>

#include "host/render/cell.hpp"

namespace warmstart::render {

struct Table {
  std::string name;  // of its files
  std::string caption;
  std::vector<std::string> columns;
  std::vector<std::vector<Cell>> rows = {};

  void drop_empty_columns();

  /// A long table shows its first rows.
  [[nodiscard]] std::string html() const;
  [[nodiscard]] std::string csv() const;

  /// A tabular for booktabs.
  [[nodiscard]] std::string latex() const;

  /// Aligned columns for the terminal, under the caption.
  [[nodiscard]] std::string ascii() const;
};

}  // namespace warmstart::render
