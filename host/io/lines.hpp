// From a text file's bytes to its lines and cells. libcsv knows the quoting.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace warmstart::io {

using Cells = std::vector<std::string>;
inline constexpr std::size_t kNone = std::string_view::npos;

struct Line {
  std::string_view text;
  std::size_t number;
};

/// From UTF-8, or UTF-16 with its byte order mark. The mark is left out, and U+2212 becomes ASCII's
/// minus.
std::string decode(std::string bytes, const std::string& name);

/// Leaves out blank lines, and the first `skipped`.
std::vector<Line> lines_of(std::string_view text, std::size_t skipped = 0);

/// The row that starts with this line of `text`: the line itself, unless a quoted cell holds a line
/// break. Throws std::invalid_argument if that cell has no proper end.
std::string_view row_from(const Line& line, std::string_view text, char separator,
                          const std::string& name);

/// A space as the separator stands for any run of spaces.
Cells split(std::string_view row, char separator);

std::string_view trim(std::string_view text, std::string_view letters = " \t");

}  // namespace warmstart::io
