#include "host/render/cell.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <map>
#include <sstream>

namespace warmstart::render {
namespace {

using Replacements = std::map<char, std::string_view>;

/// Control characters, which XML forbids, become spaces.
std::string replaced(std::string_view text, const Replacements& replacements) {
  std::string out;
  for (const char letter : text) {
    if (const auto found = replacements.find(letter); found != replacements.end()) {
      out += found->second;
    } else {
      out += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
  }
  return out;
}

int magnitude(double value) {
  constexpr double kRoundingOfLog = 1e-12;  // a power of ten must not fall just short of itself
  return static_cast<int>(std::floor(std::log10(value) + kRoundingOfLog));
}

std::string superscript(int exponent) {
  const std::array<const char*, 10> digits{"⁰", "¹", "²", "³", "⁴", "⁵", "⁶", "⁷", "⁸", "⁹"};
  std::string out;
  for (const char letter : std::to_string(exponent))
    out += letter == '-' ? "⁻" : digits[letter - '0'];
  return out;
}

/// The place value of an error's second digit: the last one worth printing.
double last_place(double value, double error) {
  constexpr double kLeastRelativeError = 1e-6;
  constexpr double kLeastError = 1e-300;
  return std::pow(
      10.0, magnitude(std::max({error, kLeastRelativeError * std::abs(value), kLeastError})) - 1);
}

}  // namespace

std::string escape_xml(std::string_view text) {
  // XML also forbids U+FFFE and U+FFFF. They become U+FFFD, the replacement character.
  std::string sound(text);
  for (std::size_t at = 0; (at = sound.find("\xEF\xBF", at)) != std::string::npos; at += 2) {
    if (sound[at + 2] == '\xBE' || sound[at + 2] == '\xBF') sound[at + 2] = '\xBD';
  }
  return replaced(sound,
                  {{'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}, {'"', "&quot;"}, {'\n', "\n"}});
}

std::string escape_latex(std::string_view text) {
  // A bracket or a star at the start of a row would belong to the \\ before it.
  return replaced(text, {{'&', "\\&"},
                         {'%', "\\%"},
                         {'$', "\\$"},
                         {'#', "\\#"},
                         {'_', "\\_"},
                         {'{', "\\{"},
                         {'}', "\\}"},
                         {'[', "{[}"},
                         {'*', "{*}"},
                         {'~', "\\textasciitilde{}"},
                         {'^', "\\textasciicircum{}"},
                         {'\\', "\\textbackslash{}"},
                         {'<', "\\textless{}"},
                         {'>', "\\textgreater{}"},
                         {'|', "\\textbar{}"}});
}

std::string escape_csv(std::string text) {
  if (const std::size_t first = text.find_first_not_of(' ');
      first != std::string::npos && text.find_first_of("=+-@\t\r\n") == first)
    text.insert(0, "'");
  // Where a semicolon is the separator, one outside quotes would start a cell.
  if (text.find_first_of(",;\"\t\r\n") == std::string::npos) return text;
  return (std::ostringstream() << std::quoted(text, '"', '"')).str();
}

int Cell::choose_exponent(double size, double place) {
  const int leading = magnitude(std::max(size, place));
  if (leading < -3 || leading > 5 || place > 1.5) exponent_ = leading;
  return exponent_ - magnitude(place);
}

std::string Cell::scaled(double value, int decimals) const {
  const std::string text = fmt::format("{:.{}f}", value / std::pow(10.0, exponent_), decimals);
  return text.find_first_not_of("-0.") == std::string::npos && text[0] == '-' ? text.substr(1)
                                                                              : text;
}

Cell Cell::number(double value, int digits) {
  Cell cell;
  if (!std::isfinite(value)) return cell;
  const bool whole = value == std::round(value) && std::abs(value) < 1e7;
  cell.value_ = whole ? fmt::format("{:.0f}", value + 0.0) : fmt::format("{:.{}g}", value, digits);
  if (const std::size_t e = cell.value_.find('e'); e != std::string::npos) {
    cell.exponent_ = std::stoi(cell.value_.substr(e + 1));
    cell.value_.erase(e);
  }
  return cell;
}

Cell Cell::with_error(double value, double error) {
  if (!std::isfinite(value + error) || error <= 0) return number(value, 6);
  Cell cell;
  const double place = last_place(value, error);
  const int decimals = cell.choose_exponent(std::max(std::abs(value), error), place);
  cell.value_ = cell.scaled(value, decimals);
  cell.error_ = cell.scaled(std::max(error, place), decimals);
  return cell;
}

Cell Cell::interval(double value, double low, double high) {
  if (!std::isfinite(value + low + high) || high <= low) return number(value, 6);
  Cell cell;
  // A figure that cannot be negative keeps two digits, however far its interval reaches upwards.
  constexpr double kMostReach = 1e4;
  const double width = high - low;
  const double place = last_place(
      value, low >= 0 && value > 0 ? std::clamp(value, width / kMostReach, width) : width);
  const int decimals = cell.choose_exponent(std::max(std::abs(low), std::abs(high)), place);
  cell.value_ = cell.scaled(value, decimals);
  cell.low_ = cell.scaled(std::floor(low / place) * place, decimals);
  cell.high_ = cell.scaled(std::ceil(high / place) * place, decimals);
  return cell;
}

std::string Cell::body(std::string_view plus_minus, std::string_view space) const {
  std::string text = value_;
  if (has_error()) text += fmt::format(" {} {}", plus_minus, error_);
  if (has_interval()) text += fmt::format("{}[{}, {}]", space, low_, high_);
  return exponent_ != 0 && text != value_ ? "(" + text + ")" : text;
}

std::string Cell::plain() const {
  if (!numeric()) return text_;
  const std::string text = replaced(body("±", " "), {{'-', "−"}});
  return exponent_ == 0 ? text : text + "×10" + superscript(exponent_);
}

std::string Cell::latex() const {
  if (!numeric()) return empty() ? "--" : escape_latex(text_);
  return fmt::format("${}{}$", body("\\pm", "\\;"),
                     exponent_ == 0 ? "" : fmt::format(" \\times 10^{{{}}}", exponent_));
}

std::string Cell::with_exponent(const std::string& digits) const {
  return digits.empty() || exponent_ == 0 ? digits : fmt::format("{}e{}", digits, exponent_);
}

std::string Cell::ascii() const {
  if (!numeric()) return empty() ? "-" : text_;
  std::string text = with_exponent(value_);
  if (has_error()) text += " +- " + with_exponent(error_);
  if (has_interval())
    text += fmt::format(" in [{}, {}]", with_exponent(low_), with_exponent(high_));
  return text;
}

std::string Cell::csv(bool error, bool interval) const {
  std::string text = numeric() ? with_exponent(value_) : escape_csv(text_);
  if (error) text += "," + with_exponent(error_);
  if (interval) text += "," + with_exponent(low_) + "," + with_exponent(high_);
  return text;
}

}  // namespace warmstart::render
