// Tables of numbers as text: CSV from spreadsheets, pandas and R, and NumPy's and MATLAB's columns.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "host/bad_input.hpp"
#include "host/io/array.hpp"
#include "host/io/lines.hpp"

namespace warmstart::io {
namespace {

bool all_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == kNone;
}

/// 1,200 or -12.345: a number whose mark may as well group thousands.
bool may_be_thousands(std::string_view cell, char mark) {
  cell = trim(cell, "+-");
  const std::size_t at = cell.find(mark);
  return at <= 3 && cell.size() == at + 4 && cell[0] != '0' && all_digits(cell.substr(0, at)) &&
         all_digits(cell.substr(at + 1));
}

class TextTable {
 public:
  TextTable(std::string_view text, std::string name, const TextLayout& layout)
      : name_(std::move(name)),
        layout_(layout),
        all_(lines_of(text, layout.skip_lines)),
        lines_(std::move(all_.content)) {
    if (text.find('\0') != kNone) {
      throw bad_input("{} is not .npy, .npz, IDX or text; save it in one of those formats", name_);
    }
    const std::string_view banner = text.substr(0, text.find('\n'));
    if (banner.starts_with("%%MatrixMarket") && banner.find("coordinate") != kNone &&
        layout.skip_lines == 0) {
      throw bad_input(
          "{} is a Matrix Market file in coordinate form; save the dense matrix as .npy or CSV",
          name_);
    }
    require_lines();
    find_separator();
    drop_titles();
    // A separator that ends every line makes no column.
    if (std::ranges::all_of(lines_,
                            [&](const Line& line) { return line.text.ends_with(separator_); })) {
      for (Line& line : lines_) line.text.remove_suffix(1);
    }
    const std::size_t first = lines_[0].number;
    const Cells names = take_header();
    const bool picking = !layout.columns.empty();
    const std::size_t skipped = picking ? 1 : index_columns(names);
    if (!names.empty() && width() != names.size() &&
        (skipped == 0 || width() != names.size() + 1)) {
      throw doubt(lines_[0], 1,
                  fmt::format("{} values stand under {} names", width(), names.size()),
                  R"(index = true for row names, skip_lines = N for a title, or decimal = ",")");
    }
    taken_ = layout.positions(name_, width(), names);
    for (std::size_t j = skipped; !picking && j < width(); ++j) taken_.push_back(j);
    check_hollow_lines(first, !names.empty());
    decimal_ = layout.decimal ? *layout.decimal : find_decimal_mark();
    check_comments();
  }

  [[nodiscard]] Array to_array() const {
    Array array;
    const std::size_t columns = width();
    for (const Line& line : lines_) {
      const Cells cells = split(line.text, separator_);
      if (cells.size() != columns) {
        throw bad_input(
            "{}, line {}: {} values where line {} has {}; make the rows equally long, and check "
            "that the file is not cut off{}",
            name_, line.number, cells.size(), lines_[0].number, columns,
            separator_ == ',' && std::max(columns, cells.size()) == 2
                ? R"( (for decimal commas, give { file = "...", decimal = "," }))"
                : "");
      }
      for (const std::size_t j : taken_) {
        const std::optional<double> value = number(cells[j], decimal_);
        if (!value || !std::isfinite(*value)) throw not_a_number(line, j, cells[j]);
        array.bytes.append(reinterpret_cast<const char*>(&*value), sizeof(double));
      }
    }
    array.shape = {std::ssize(lines_), std::ssize(taken_)};
    array.warnings = warnings_;
    array.check_length(name_);
    return array;
  }

 private:
  [[nodiscard]] std::size_t width() const { return split(lines_[0].text, separator_).size(); }

  [[nodiscard]] std::invalid_argument doubt(const Line& line, std::size_t column,
                                            const std::string& what, std::string_view keys) const {
    return bad_input(
        R"({}, line {}, column {}: {}; in place of the path, give {{ file = "...", ... }} with {})",
        name_, line.number, column, what, keys);
  }

  [[nodiscard]] std::invalid_argument not_a_number(const Line& line, std::size_t j,
                                                   std::string_view cell) const {
    const std::string what = cell.empty()
                                 ? "a value is missing"
                                 : fmt::format("\"{}\" is not a finite number", cell.substr(0, 40));
    if (line.number == lines_[0].number && is_word(cell)) {
      return doubt(line, j + 1, what,
                   "header = true for column names, index = true for row names, skip_lines = N "
                   "for a title, or columns = [...] for just the columns of numbers");
    }
    return bad_input("{}, line {}, column {}: {}; correct it or remove the row", name_, line.number,
                     j + 1, what);
  }

  /// Keeps the reading, and says what else the file may mean.
  void warn(const Line& line, const std::string& what, std::string_view keys) {
    warnings_.emplace_back(doubt(line, 1, what, keys).what());
  }

  /// pandas writes a row of missing values as "" or as separators alone. So does a spreadsheet an
  /// empty row.
  void check_hollow_lines(std::size_t first, bool named) {
    for (const Line& line : all_.hollow) {
      if (width() == 1 && trim(line.text, " \t") == "\"\"" && (line.number > first || !named))
        throw not_a_number(line, 0, "");
    }
    const auto inside = std::ranges::find_if(all_.hollow, [&](const Line& line) {
      return line.number > lines_.front().number && line.number < lines_.back().number;
    });
    if (inside == all_.hollow.end()) return;
    warnings_.push_back(
        fmt::format("{}, line {}: a row without values was left out; remove it, or fill it in",
                    name_, inside->number));
  }

  /// A row whose label starts with # or % looks like a comment.
  void check_comments() {
    if (std::ranges::count(taken_, 0) > 0) return;
    const auto row = std::ranges::find_if(all_.comments, [&](const Line& line) {
      const Cells cells = split(line.text, separator_);
      return cells.size() == width() && std::ranges::all_of(taken_, [&](std::size_t j) {
               return number(cells[j], decimal_).has_value();
             });
    });
    if (row == all_.comments.end()) return;
    warnings_.push_back(fmt::format(
        "{}, line {}: a row that starts with # or % was left out as a comment; put its label in "
        "quotes to keep it",
        name_, row->number));
  }

  void require_lines() const {
    if (lines_.empty()) throw bad_input("{} holds no numbers; give one row a line", name_);
  }

  void find_separator() {
    for (const char separator : {';', '\t', ','}) {
      if (split(trim(lines_.back().text, " \t"), separator).size() == 1) continue;
      if (separator == ',' && layout_.decimal == ',' && lines_.back().text.find('"') == kNone)
        break;
      separator_ = separator;
      break;
    }
  }

  static std::optional<double> number(std::string_view cell, char decimal) {
    if (decimal == ',' && cell.find('.') != kNone) return std::nullopt;
    if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
    std::string plain;
    if (decimal == ',' || cell.find_first_of("dD") != kNone) {  // D is Fortran's exponent
      plain = cell;
      for (char& letter : plain) {
        if (letter == decimal) letter = '.';
        if (letter == 'd' || letter == 'D') letter = 'e';
      }
      cell = plain;
    }
    double value = 0;
    const auto parsed = std::from_chars(cell.data(), cell.data() + cell.size(), value);
    const bool tiny = parsed.ec == std::errc::result_out_of_range && cell.find('-', 1) != kNone;
    if ((parsed.ec != std::errc() && !tiny) || parsed.ptr != cell.data() + cell.size())
      return std::nullopt;
    return value;
  }

  /// A mistyped or missing number is no word, so that it gets an error.
  static bool is_word(std::string_view cell) {
    const std::array<std::string_view, 5> missing{"NA", "N/A", "null", "NULL", "None"};
    return !cell.empty() && !number(cell, '.') && std::ranges::count(missing, cell) == 0 &&
           cell.find_first_of("0123456789+-.#?") != 0;
  }

  /// Whether a line with one name too few is still the header. That is how R writes row names, and
  /// how one column of decimal commas looks.
  [[nodiscard]] bool is_short_header(std::size_t line, const Cells& cells,
                                     std::size_t columns) const {
    if (cells.size() + 1 != columns || !looks_like_names(cells)) return false;
    if (separator_ == ' ')
      return trim(lines_[line].text, " ").starts_with('"') || rows_count_from(1, line + 1);
    const std::string_view last_row = lines_.back().text;
    return last_row.find('.') == kNone || last_row.starts_with('"');
  }

  /// A title starts with a word. It stands above a row of names, or does not fill the columns.
  [[nodiscard]] bool is_title(std::size_t line) const {
    const std::size_t columns = split(lines_.back().text, separator_).size();
    const Cells cells = split(lines_[line].text, separator_);
    if (cells.empty() || !is_word(cells[0])) return false;
    if ((columns > 1 || line == 0) && looks_like_names(split(lines_[line + 1].text, separator_)))
      return true;
    const auto filled = std::ssize(cells) - std::ranges::count(cells, "");
    const bool prose = separator_ == ' ' ? cells.size() != columns : filled == 1 && columns > 1;
    return prose && !is_short_header(line, cells, columns);
  }

  void drop_titles() {
    std::size_t titles = 0;
    while (titles + 1 < lines_.size() && is_title(titles)) ++titles;
    lines_.erase(lines_.begin(), lines_.begin() + static_cast<std::ptrdiff_t>(titles));
  }

  /// 0, 1, 2, ...: what pandas calls unnamed columns.
  static bool counts_up(const Cells& cells, std::size_t start) {
    for (std::size_t j = start; j < cells.size(); ++j) {
      if (cells[j] != std::to_string(j - start)) return false;
    }
    return cells.size() > start;
  }

  static bool looks_like_names(const Cells& cells) {
    if (cells.empty()) return false;
    const std::size_t start = unnamed(cells);
    if (start > 0 && counts_up(cells, start)) return true;
    return std::all_of(cells.begin() + static_cast<std::ptrdiff_t>(start), cells.end(), is_word);
  }

  /// The leading names that pandas gives an index: one more each time that a frame is saved again.
  static std::size_t unnamed(const Cells& names) {
    std::size_t count = !names.empty() && names[0].empty() ? 1 : 0;
    while (count < names.size() && names[count].starts_with("Unnamed: 0")) ++count;
    return count;
  }

  /// Whether the first column of the lines from `first` on is start, start + 1, ...
  [[nodiscard]] bool rows_count_from(std::size_t start, std::size_t first = 0) const {
    for (std::size_t i = first; i < lines_.size(); ++i) {
      if (split(lines_[i].text, separator_).at(0) != std::to_string(start + i - first))
        return false;
    }
    return true;
  }

  [[nodiscard]] bool has_fractions(const Line& line) const {
    return line.text.find_first_of(separator_ == ',' ? "." : ".,") != kNone;
  }

  /// For a first row of numbers, which may yet be names.
  void check_first_row(const Cells& first) {
    constexpr const char* kKeys = "header = true or header = false";
    const auto numbered = [&](const auto& column) {
      const std::size_t j = std::get<std::size_t>(column);
      return j < first.size() && first[j] == std::to_string(j - unnamed(first));
    };
    const auto all_quoted = [&](const Line& line) {
      return std::ranges::count(line.text, '"') == 2 * std::ssize(first);
    };
    if (counts_up(first, 0) ||
        (!layout_.columns.empty() && std::ranges::all_of(layout_.columns, numbered))) {
      if (has_fractions(lines_[1]))
        throw doubt(lines_[0], 1, "0, 1, ... may be column names or data", kKeys);
      if (first.size() > 1)
        warn(lines_[0], "0, 1, ... was read as data, and may be column names", kKeys);
    } else if (all_quoted(lines_[0]) && !all_quoted(lines_[1]) &&
               std::ranges::all_of(first, all_digits)) {
      warn(lines_[0], "numbers in quotes were read as data, and may be column names", kKeys);
    }
  }

  /// Empty if there is none.
  Cells take_header() {
    Cells first = split(lines_[0].text, separator_);
    const bool by_name = std::ranges::any_of(layout_.columns, [](const auto& column) {
      return std::holds_alternative<std::string>(column);
    });
    if (!layout_.header && !by_name && !looks_like_names(first) && lines_.size() > 1)
      check_first_row(first);
    if (!layout_.header.value_or(by_name || looks_like_names(first))) return {};
    lines_.erase(lines_.begin());
    require_lines();
    return first;
  }

  /// How many of the first columns hold the rows' names.
  std::size_t index_columns(const Cells& names) {
    const std::size_t pandas = std::min(unnamed(names), width() - 1);
    if (layout_.index) return *layout_.index ? std::max<std::size_t>(pandas, 1) : 0;
    if (pandas > 0 || width() < 2) return pandas;
    const auto all_lines = [&](const auto& holds) { return std::ranges::all_of(lines_, holds); };
    const auto quoted = [](const Line& line) { return trim(line.text, " ").starts_with('"'); };
    const auto first_cell = [&](const Line& line) { return split(line.text, separator_).at(0); };

    // R gives its row names no name, and by default quotes them and nothing else.
    if (!names.empty() && width() == names.size() + 1 &&
        (quoted(lines_[0]) || (separator_ != ',' && rows_count_from(1))))
      return 1;
    if (all_lines([&](const Line& line) {
          return quoted(line) && std::ranges::count(line.text, '"') == 2 &&
                 all_digits(first_cell(line));
        }) &&
        (names.empty() || width() == names.size() + 1))
      return 1;
    if (lines_.size() > 2 && (rows_count_from(0) || (!names.empty() && rows_count_from(1)))) {
      constexpr const char* kKeys = "index = true or index = false";
      if (std::ranges::any_of(lines_, [&](const Line& line) { return has_fractions(line); }))
        throw doubt(lines_[0], 1, "the first column counts the rows, and may be an index or data",
                    kKeys);
      warn(lines_[0], "the first column was read as data, and may be an index", kKeys);
    }
    return !names.empty() && all_lines([&](const Line& line) { return is_word(first_cell(line)); })
               ? 1
               : 0;
  }

  /// Beside one decimal mark the other groups thousands, and 1.200 must not pass for 1.2.
  [[nodiscard]] char find_decimal_mark() const {
    struct Use {
      const Line* first = nullptr;
      std::size_t column = 0;
      bool certain = false;
    } point, comma;
    for (const Line& line : lines_) {
      if (separator_ != ';' && line.text.find(separator_ == ',' ? '"' : ',') == kNone) continue;
      const Cells cells = split(line.text, separator_);
      for (const std::size_t j : taken_) {
        if (j >= cells.size()) continue;
        for (const auto& [use, mark] : {std::pair{&point, '.'}, {&comma, ','}}) {
          if (cells[j].find(mark) == kNone) continue;
          if (use->first == nullptr) *use = {&line, j + 1, false};
          use->certain = use->certain || !may_be_thousands(cells[j], mark);
        }
      }
    }
    if (point.first != nullptr && comma.first != nullptr) {
      throw bad_input(
          "{}, line {}, column {}: a point stands in a file with commas in its numbers; save it "
          "without thousands separators",
          name_, point.first->number, point.column);
    }
    if (comma.first != nullptr && separator_ == ' ' && width() == 1 &&
        comma.first->text.find('"') == kNone) {
      throw doubt(*comma.first, 1, "a comma may mark decimals, or the last row is cut off",
                  R"(decimal = ",")");
    }
    // Semicolons go with decimal commas, and other separators with points.
    if (const Use& unusual = separator_ == ';' ? point : comma;
        unusual.first != nullptr && !unusual.certain) {
      const char mark = separator_ == ';' ? '.' : ',';
      throw doubt(*unusual.first, unusual.column,
                  fmt::format("\"{}\" may mark decimals or thousands", mark),
                  fmt::format("decimal = \"{}\", or save it without thousands separators", mark));
    }
    return comma.first != nullptr ? ',' : '.';
  }

  std::string name_;
  TextLayout layout_;
  Lines all_;
  std::vector<Line> lines_;  // the rows that are left
  std::vector<std::string> warnings_;
  char separator_ = ' ';
  char decimal_ = '.';
  std::vector<std::size_t> taken_;  // the columns that are read
};

}  // namespace

Array parse_text(std::string bytes, const std::string& name, const TextLayout& layout) {
  const std::string text = decode(std::move(bytes));
  return TextTable(text, name, layout).to_array();
}

}  // namespace warmstart::io
