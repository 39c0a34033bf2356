// From a text file's bytes to its lines and cells.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace warmstart::io {

using Cells = std::vector<std::string_view>;
inline constexpr std::size_t kNone = std::string_view::npos;

struct Line {
  std::string_view text;
  std::size_t number;
};

struct Lines {
  std::vector<Line> content;  // without the comment that may end a row of numbers
  std::vector<Line> hollow;   // nothing but separators and quotes, as a row of missing values has
  std::vector<Line> comments;
};

/// From UTF-8 or UTF-16, without a byte order mark, and with ASCII's minus for U+2212.
std::string decode(std::string bytes);

/// Leaves out blank lines, and the first `skipped`.
Lines lines_of(std::string_view text, std::size_t skipped = 0);

/// A space as the separator stands for any run of spaces.
Cells split(std::string_view line, char separator);

std::string_view trim(std::string_view text, std::string_view letters);

}  // namespace warmstart::io
