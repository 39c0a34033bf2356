// Tables of numbers as text: CSV from spreadsheets, pandas and R, and NumPy's and MATLAB's columns.
#include <algorithm>
#include <charconv>
#include <cstring>

#include "host/bad_input.hpp"
#include "host/io/array.hpp"

namespace warmstart::io {
namespace {

using Cells = std::vector<std::string_view>;
constexpr std::size_t kNone = std::string_view::npos;

struct Line {
  std::string_view text;
  std::size_t number;
};

std::string_view trim(std::string_view text, std::string_view letters) {
  const std::size_t first = text.find_first_not_of(letters);
  if (first == kNone) return {};
  return text.substr(first, text.find_last_not_of(letters) - first + 1);
}

/// Numbers are ASCII, so any other UTF-16 unit may become a question mark.
std::string to_single_bytes(std::string bytes) {
  if (bytes.starts_with("\xEF\xBB\xBF")) return bytes.substr(3);
  const bool big_endian = bytes.starts_with("\xFE\xFF");
  if (!big_endian && !bytes.starts_with("\xFF\xFE")) return bytes;
  std::string text;
  for (std::size_t i = 2; i + 1 < bytes.size(); i += 2) {
    text.push_back(bytes[big_endian ? i : i + 1] == 0 ? bytes[big_endian ? i + 1 : i] : '?');
  }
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

/// Without comments, and without lines that hold only separators.
std::vector<Line> content_lines(std::string_view text) {
  std::vector<Line> lines;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string_view line = text.substr(0, end);
    const std::string_view content = trim(line, " \t,;\"\x1A");
    const std::string_view start = trim(line, " \t");
    if (!content.empty() && !is_comment(start)) lines.push_back({line, number});
    text.remove_prefix(std::min(text.size(), end + (text.substr(end, 2) == "\r\n" ? 2 : 1)));
  }
  return lines;
}

/// A space as the separator stands for any run of spaces.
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

class TextTable {
 public:
  TextTable(std::string_view text, std::string name)
      : name_(std::move(name)), lines_(content_lines(text)) {
    if (text.find('\0') != kNone) {
      throw bad_input("{} is not .npy, IDX or text; save it in one of those formats", name_);
    }
    require_lines();
    for (const char separator : {';', '\t', ','}) {
      if (split(trim(lines_.back().text, " \t"), separator).size() > 1) {
        separator_ = separator;
        break;
      }
    }
    // A separator that ends every line makes no column.
    if (std::ranges::all_of(lines_,
                            [&](const Line& line) { return line.text.ends_with(separator_); })) {
      for (Line& line : lines_) line.text.remove_suffix(1);
    }
  }

  /// Drops a row of names, and notes a column of row names under an empty or missing name.
  void take_header(std::optional<bool> header) {
    const Cells first = split(lines_[0].text, separator_);
    if (!(header ? *header : looks_like_header(first))) return;
    lines_.erase(lines_.begin());
    require_lines();
    const std::size_t width = split(lines_[0].text, separator_).size();
    const bool quoted_names = trim(lines_[0].text, " ").starts_with('"');
    if (first[0].empty() || (width == first.size() + 1 && quoted_names)) skipped_ = 1;
    if (width != first.size() && skipped_ == 0) {
      throw bad_input(
          "{}, line {}: {} values stand under {} names; remove any title or row names, and write "
          "decimals with a point",
          name_, lines_[0].number, width, first.size());
    }
  }

  [[nodiscard]] Array to_array() const {
    require_one_decimal_mark();
    Array array;
    const std::size_t width = split(lines_[0].text, separator_).size();
    for (const Line& line : lines_) {
      const Cells cells = split(line.text, separator_);
      if (cells.size() != width) {
        throw bad_input(
            "{}, line {}: {} values where line {} has {}; make the rows equally long, and check "
            "that the file is not cut off",
            name_, line.number, cells.size(), lines_[0].number, width);
      }
      for (std::size_t j = skipped_; j < width; ++j) {
        const std::optional<double> value = number(cells[j]);
        if (!value) {
          throw bad_input("{}, line {}, column {}: \"{}\" is not a number; correct or remove it",
                          name_, line.number, j + 1, cells[j].substr(0, 40));
        }
        array.bytes.append(reinterpret_cast<const char*>(&*value), sizeof(double));
      }
    }
    array.shape = {std::ssize(lines_), static_cast<std::int64_t>(width - skipped_)};
    array.check_length(name_);
    return array;
  }

 private:
  void require_lines() const {
    if (lines_.empty()) throw bad_input("{} holds no numbers; give one row a line", name_);
  }

  /// Beside decimal commas, a point groups thousands, and 1.200 must not pass for 1.2.
  void require_one_decimal_mark() const {
    const auto first_with = [&](char mark) {
      return std::ranges::find_if(lines_,
                                  [&](const Line& line) { return line.text.find(mark) != kNone; });
    };
    if (separator_ != ';' || first_with(',') == lines_.end() || first_with('.') == lines_.end())
      return;
    throw bad_input(
        "{}, line {}: a point stands in a file with decimal commas; save it without thousands "
        "separators",
        name_, first_with('.')->number);
  }

  [[nodiscard]] std::optional<double> number(std::string_view cell) const {
    std::string with_point;
    if (separator_ == ';' && cell.find(',') != kNone) {  // such files have decimal commas
      with_point = cell;
      std::replace(with_point.begin(), with_point.end(), ',', '.');
      cell = with_point;
    }
    if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
    double value = 0;
    const auto parsed = std::from_chars(cell.data(), cell.data() + cell.size(), value);
    if (parsed.ec != std::errc() || parsed.ptr != cell.data() + cell.size()) return std::nullopt;
    return value;
  }

  /// A row that mixes words and numbers counts as data, so that its typo gets an error.
  [[nodiscard]] bool looks_like_header(const Cells& first) const {
    bool words = true;
    bool counting = true;  // 0, 1, 2, ...: what pandas calls unnamed columns
    const std::size_t start = first[0].empty() ? 1 : 0;
    for (std::size_t j = start; j < first.size(); ++j) {
      const std::string_view cell = first[j];
      words = words && !number(cell) && cell != "NA" && cell.find_first_of("0123456789+-.#") != 0;
      counting = counting && cell == std::to_string(j - start);
    }
    if (words || (counting && start == 1)) return true;
    if (counting && lines_.size() > 1 && lines_[1].text.find('.') != kNone) {
      throw bad_input(
          "{}, line {}: 0, 1, ... may be column names or data; say which with "
          "{{ file = \"...\", header = true }} or header = false",
          name_, lines_[0].number);
    }
    return false;
  }

  std::string name_;
  std::vector<Line> lines_;
  char separator_ = ' ';
  std::size_t skipped_ = 0;
};

}  // namespace

Array parse_text(std::string bytes, const std::string& name, std::optional<bool> header) {
  const std::string text = to_single_bytes(std::move(bytes));
  TextTable table(text, name);
  table.take_header(header);
  return table.to_array();
}

}  // namespace warmstart::io
