#include "host/io/cells.hpp"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <charconv>

#include "host/io/lines.hpp"

namespace warmstart::io {
namespace {

std::string lower_case(std::string_view cell) {
  return boost::to_lower_copy(std::string(trim(cell, " .:")), std::locale::classic());
}

bool is_one_of(std::string_view cell, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, lower_case(cell)) > 0;
}

/// Of UTF-8's first bytes, C2 and E2 start the signs, such as £ and €, and EF the wide digits.
bool starts_letter(unsigned char byte) {
  return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || byte == '#' ||
         (byte > 0xC2 && byte != 0xE2 && byte != 0xEF);
}

std::optional<double> plain_number(std::string_view cell) {
  double value = 0;
  const auto parsed = std::from_chars(cell.data(), cell.data() + cell.size(), value);
  const bool tiny = parsed.ec == std::errc::result_out_of_range && cell.find('-', 1) != kNone;
  if ((parsed.ec != std::errc() && !tiny) || parsed.ptr != cell.data() + cell.size())
    return std::nullopt;
  return value;
}

}  // namespace

std::optional<double> number_in(std::string_view cell, std::optional<char> decimal) {
  if (decimal == ',' && cell.find('.') != kNone) return std::nullopt;
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
  if (const std::optional<double> value = plain_number(cell)) return value;
  std::string plain(cell);
  for (char& letter : plain) {
    if (letter == ',' && decimal != '.') letter = '.';
    if (letter == 'd' || letter == 'D') letter = 'e';  // Fortran's exponent
  }
  return plain_number(plain);
}

bool is_number(std::string_view cell) { return number_in(cell).has_value(); }

bool is_digits(std::string_view cell) {
  return !cell.empty() && std::ranges::all_of(cell, [](char c) { return c >= '0' && c <= '9'; });
}

bool may_be_thousands(std::string_view cell, char mark) {
  cell = trim(cell, "+-");
  const std::size_t at = cell.find(mark);
  return at <= 3 && cell.size() == at + 4 && cell[0] != '0' && is_digits(cell.substr(0, at)) &&
         is_digits(cell.substr(at + 1));
}

bool is_formula_error(std::string_view cell) {
  return cell.size() > 2 && cell[0] == '#' &&
         cell.find_first_not_of("#/0ABCDEFGHIJKLMNOPQRSTUVWXYZ!?") == kNone &&
         (cell.ends_with('!') || cell.ends_with('?') || cell.starts_with("#N"));
}

bool is_missing(std::string_view cell) {
  // Na is sodium, and a name.
  return cell == "NA" || is_formula_error(cell) ||
         is_one_of(cell, {"", "nan", "n/a", "<na>", "null", "none"});
}

bool is_word(std::string_view cell) {
  return std::ranges::any_of(cell.substr(0, cell.find_first_of("0123456789")), starts_letter) &&
         !is_number(cell) && !is_missing(cell);
}

bool is_unnamed(std::string_view name) { return name.empty() || name.starts_with("Unnamed: 0"); }

bool names_rows(std::string_view name) {
  const std::string lower = lower_case(name);
  return is_unnamed(name) || lower.ends_with("_id") || lower.ends_with(" id") ||
         is_one_of(name, {"index", "idx", "id", "row", "rowid", "no", "nr", "#", "level_0", "label",
                          "class", "target"});
}

bool names_total(std::string_view cell) {
  return is_one_of(cell, {"total", "totals", "subtotal", "grand total", "sum", "all", "mean",
                          "average", "median", "summe", "gesamt"});
}

}  // namespace warmstart::io
