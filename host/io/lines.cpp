#include "host/io/lines.hpp"

#include <csv.h>
#include <iconv.h>
#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <stdexcept>

#include "host/bad_input.hpp"

namespace warmstart::io {
namespace {

std::string from_utf16(std::string bytes, const std::string& name) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(converter) == -1)
    throw std::runtime_error("this system cannot decode UTF-16; save the file as UTF-8");
  std::string text(bytes.size() / 2 * 3, '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left > 0) throw bad_input("{} is damaged or cut-off UTF-16; save it again as UTF-8", name);
  text.resize(text.size() - out_left);
  return text;
}

/// Takes text in pieces, and keeps the cells that it has passed.
class CsvParser {
 public:
  CsvParser(char separator, unsigned char options) {
    csv_init(&parser_, options | CSV_EMPTY_IS_NULL);
    csv_set_delim(&parser_, separator);
  }
  ~CsvParser() { csv_free(&parser_); }
  CsvParser(const CsvParser&) = delete;
  CsvParser& operator=(const CsvParser&) = delete;

  /// Whether the text keeps to the options' rules.
  bool feed(std::string_view text) {
    // libcsv grows a cell by a fixed step, which would make a long one quadratic.
    csv_set_blk_size(&parser_, std::max(text.size() + 1, csv_get_buffer_size(&parser_)));
    const std::size_t taken = csv_parse(&parser_, text.data(), text.size(), on_cell, on_row, this);
    if (csv_error(&parser_) > CSV_EPARSE) throw std::bad_alloc();
    return taken == text.size();
  }

  bool finish() { return csv_fini(&parser_, on_cell, on_row, this) == 0; }

  Cells cells;
  bool row_ended = false;

 private:
  static void on_cell(void* bytes, std::size_t size, void* self) {
    auto& parser = *static_cast<CsvParser*>(self);
    if (bytes != nullptr) {
      parser.cells.emplace_back(trim({static_cast<const char*>(bytes), size}));
    } else if (csv_get_delim(&parser.parser_) != ' ') {
      parser.cells.emplace_back();
    }
  }

  static void on_row(int /*letter*/, void* self) {
    static_cast<CsvParser*>(self)->row_ended = true;
  }

  csv_parser parser_{};
};

std::size_t line_end(std::string_view text, std::size_t from) {
  const auto ends = [](char letter) { return letter == '\n' || letter == '\r'; };
  return std::find_if(text.begin() + from, text.end(), ends) - text.begin();
}

}  // namespace

std::string decode(std::string bytes, const std::string& name) {
  if (bytes.starts_with("\xFE\xFF") || bytes.starts_with("\xFF\xFE"))
    bytes = from_utf16(std::move(bytes), name);
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.erase(0, 3);
  // Typeset tables, and the numbers of some locales, have U+2212 for a minus.
  boost::replace_all(bytes, "\xE2\x88\x92", "-");
  return bytes;
}

std::vector<Line> lines_of(std::string_view text, std::size_t skipped) {
  std::vector<Line> lines;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::size_t end = line_end(text, 0);
    const std::string_view line = text.substr(0, end);
    if (number > skipped && !trim(line, " \t\x1A").empty()) lines.push_back({line, number});
    text.remove_prefix(std::min(text.size(), end + (text.substr(end, 2) == "\r\n" ? 2 : 1)));
  }
  return lines;
}

std::string_view row_from(const Line& line, std::string_view text, char separator,
                          const std::string& name) {
  if (line.text.find('"') == kNone) return line.text;
  text.remove_prefix(line.text.data() - text.data());
  CsvParser lenient(separator, 0);
  std::size_t end = 0;
  for (std::size_t from = 0; !lenient.row_ended && from <= text.size(); from = end + 1) {
    end = line_end(text, from);
    lenient.feed(text.substr(from, end - from));
    lenient.feed("\n");
  }
  // A stray quote, as in 5" disk, is harmless within a line. Across lines it would swallow rows.
  const std::string_view row = text.substr(0, end);
  if (lenient.row_ended && end == line.text.size()) return row;
  if (CsvParser strict(separator, CSV_STRICT | CSV_STRICT_FINI);
      strict.feed(row) && strict.finish())
    return row;
  throw bad_input(
      "{}, line {}: a quote opens a cell and does not close it; put the whole cell in quotes, and "
      "double each quote inside it",
      name, line.number);
}

Cells split(std::string_view row, char separator) {
  CsvParser parser(separator, 0);
  parser.feed(row);
  parser.finish();
  return std::move(parser.cells);
}

std::string_view trim(std::string_view text, std::string_view letters) {
  const std::size_t first = text.find_first_not_of(letters);
  if (first == kNone) return {};
  return text.substr(first, text.find_last_not_of(letters) - first + 1);
}

}  // namespace warmstart::io
