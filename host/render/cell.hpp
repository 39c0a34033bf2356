// Text, or a number with as many digits as its error deserves, in each notation that a report uses.
#pragma once

#include <string>
#include <string_view>

namespace warmstart::render {

/// For HTML and SVG, in text and in attributes.
std::string escape_xml(std::string_view text);
std::string escape_latex(std::string_view text);

/// Quotes a cell that needs it. One that a spreadsheet would take for a formula gets an apostrophe
/// in front.
std::string escape_csv(std::string text);

/// NaN stands for whatever is missing.
class Cell {
 public:
  Cell(std::string text) : text_(std::move(text)) {}
  Cell(const char* text) : text_(text) {}

  /// Whole numbers in full, and others to `digits` significant ones.
  static Cell number(double value, int digits = 4);
  static Cell with_error(double value, double error);

  /// The ends are rounded outwards.
  static Cell interval(double value, double low, double high);

  [[nodiscard]] bool empty() const { return text_.empty() && value_.empty(); }
  [[nodiscard]] bool numeric() const { return !value_.empty(); }
  [[nodiscard]] bool has_error() const { return !error_.empty(); }
  [[nodiscard]] bool has_interval() const { return !low_.empty(); }

  /// Unicode, not escaped.
  [[nodiscard]] std::string plain() const;
  [[nodiscard]] std::string latex() const;

  /// For the terminal. Each number in it can be pasted into a program.
  [[nodiscard]] std::string ascii() const;

  /// The value, then those of the error and the interval's ends that its column has.
  [[nodiscard]] std::string csv(bool error, bool interval) const;

 private:
  Cell() = default;

  /// Sets the power of ten that all the parts share, and returns their decimals.
  int choose_exponent(double size, double place);
  [[nodiscard]] std::string scaled(double value, int decimals) const;
  [[nodiscard]] std::string with_exponent(const std::string& digits) const;
  [[nodiscard]] std::string body(std::string_view plus_minus, std::string_view space) const;

  std::string text_;
  std::string value_, error_, low_, high_;
  int exponent_ = 0;
};

}  // namespace warmstart::render
