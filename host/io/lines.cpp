#include "host/io/lines.hpp"

#include <iconv.h>
#include <algorithm>
#include <cctype>
#include <cstdint>
#include <stdexcept>

namespace warmstart::io {
namespace {

/// Typeset tables, and the numbers of some locales, have U+2212 for a minus.
std::string with_ascii_minus(std::string utf8) {
  constexpr std::string_view kMinus = "\xE2\x88\x92";
  std::size_t length = 0;
  for (std::size_t i = 0; i < utf8.size(); ++length) {
    const bool minus = std::string_view(utf8).substr(i).starts_with(kMinus);
    utf8[length] = minus ? '-' : utf8[i];
    i += minus ? kMinus.size() : 1;
  }
  utf8.resize(length);
  return utf8;
}

/// What cannot be decoded is left out, such as half a character at the end.
std::string utf8_from(const char* encoding, std::string bytes) {
  iconv_t converter = iconv_open("UTF-8//IGNORE", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1)
    throw std::runtime_error("this system cannot decode UTF-16; save the file as UTF-8");
  std::string text(bytes.size() / 2 * 3, '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  text.resize(text.size() - out_left);
  return text;
}

/// Spreadsheets write errors such as #N/A and #DIV/0! into cells. Those lines are data.
bool is_comment(std::string_view line) {
  const std::string_view cell = line.substr(0, line.find_first_of(",; \t"));
  const bool error = cell.size() > 2 &&
                     cell.find_first_not_of("#/0ABCDEFGHIJKLMNOPQRSTUVWXYZ!?") == kNone &&
                     (cell.ends_with('!') || cell.ends_with('?') || cell.starts_with("#N"));
  return line[0] == '%' || (line[0] == '#' && !error);
}

/// Only a row of numbers can end in a comment, since a name or a label may hold a #.
std::string_view without_comment(std::string_view line) {
  const std::size_t at = line.find('#');
  if (at == 0 || at == kNone || !is_comment(line.substr(at)) ||
      (line[at - 1] != ' ' && line[at - 1] != '\t'))
    return line;
  const std::string_view numbers = line.substr(0, line.find_last_not_of(" \t", at - 1) + 1);
  const bool row = !numbers.empty() &&
                   std::isdigit(static_cast<unsigned char>(numbers.back())) != 0 &&
                   numbers.find_first_not_of("0123456789+-.eEdD,; \t") == kNone;
  return row ? numbers : line;
}

}  // namespace

std::string decode(std::string bytes) {
  if (bytes.starts_with("\xFE\xFF") || bytes.starts_with("\xFF\xFE")) {
    bytes = utf8_from("UTF-16", std::move(bytes));
  } else if (bytes.size() >= 4 && bytes[1] == 0 && bytes[2] != 0 && bytes[3] == 0) {
    bytes = utf8_from("UTF-16LE", std::move(bytes));
  } else if (bytes.starts_with("\xEF\xBB\xBF")) {
    bytes.erase(0, 3);
  }
  return with_ascii_minus(std::move(bytes));
}

Lines lines_of(std::string_view text, std::size_t skipped) {
  Lines lines;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string_view line = text.substr(0, end);
    const std::string_view start = trim(line, " \t\x1A");
    if (number > skipped && !start.empty()) {
      std::vector<Line>& kind = trim(start, " \t,;\"").empty() ? lines.hollow : lines.content;
      (is_comment(start) ? lines.comments : kind).push_back({without_comment(line), number});
    }
    text.remove_prefix(std::min(text.size(), end + (text.substr(end, 2) == "\r\n" ? 2 : 1)));
  }
  return lines;
}

Cells split(std::string_view line, char separator) {
  Cells cells;
  bool quoted = false;
  std::size_t start = 0;
  for (std::size_t i = 0; i <= line.size(); ++i) {
    if (i < line.size() && line[i] == '"') quoted = !quoted;
    if (i < line.size() && (quoted || line[i] != separator)) continue;
    if (separator != ' ' || i > start)
      cells.push_back(trim(line.substr(start, i - start), " \t\""));
    start = i + 1;
  }
  return cells;
}

std::string_view trim(std::string_view text, std::string_view letters) {
  const std::size_t first = text.find_first_not_of(letters);
  if (first == kNone) return {};
  return text.substr(first, text.find_last_not_of(letters) - first + 1);
}

}  // namespace warmstart::io
