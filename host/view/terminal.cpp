#include "host/view/terminal.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "host/render/cell.hpp"

namespace warmstart::view {
namespace {

using render::last_place;

/// `value` down to the digit at `place`.
std::string digits(double value, double place) {
  if (std::abs(value) < place / 2) return "0";
  const auto count = static_cast<int>(std::floor(std::log10(std::abs(value) / place) + 1e-9)) + 1;
  std::string text = fmt::format("{:#.{}g}", value, std::max(count, 1));
  if (const std::size_t dot = text.find(".e"); dot != std::string::npos) text.erase(dot, 1);
  // With the units as the last digit, some releases of fmt add a false ".0".
  if (place > 0.5 && text.ends_with(".0")) text.pop_back();
  if (text.ends_with('.')) text.pop_back();
  return text;
}

std::string value_text(const Json& value) {
  if (value.is_object()) return value.contains("low") ? interval_text(value) : measured_text(value);
  return value.is_number_float() ? number_text(value) : text(value);
}

}  // namespace

std::string with_error(double value, double error) {
  if (error == 0) return fmt::format("{:.6g}", value);
  const double place = last_place(value, error);
  // An error below the last digit shown is given as that digit.
  return fmt::format("{} +- {:.2g}", digits(value, place), std::max(error, place));
}

std::string measured_text(const Json& measured) {
  const char* name = measured.contains("norm") ? "norm" : "value";
  if (measured["stderr"].is_null()) return with_error(measured[name], 0);
  const double sampling = measured["stderr"];
  const double rounding = measured["rounding"];
  return with_error(measured[name], std::max(sampling, rounding)) +
         (rounding > sampling ? " (rounding)" : "");
}

std::string interval_text(const Json& interval) {
  const double value = interval["value"];
  if (interval["low"].is_null() || interval["high"].is_null()) {
    if (!interval["high"].is_null())
      return fmt::format("{:.6g}, and at most {:.6g}", value, interval["high"].get<double>());
    if (!interval["low"].is_null())
      return fmt::format("{:.6g}, and at least {:.6g}", value, interval["low"].get<double>());
    return with_error(value, 0) + ", no interval";
  }
  const double low = interval["low"];
  const double high = interval["high"];
  const double place = last_place(value, high - low);
  return fmt::format("{} in [{}, {}]", digits(value, place),
                     digits(std::floor(low / place) * place, place),
                     digits(std::ceil(high / place) * place, place));
}

std::string number_text(const Json& json, std::string_view name) {
  const Json& number = required(json, name);
  return number.is_null() ? "-" : fmt::format("{:.4g}", number.get<double>());
}

std::string counted(std::int64_t count, const std::string& noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string row(const std::string& label, const std::string& text) {
  return fmt::format("{:<21}{}\n", label, text);
}

std::string field_rows(const Json& result, const Fields& fields) {
  std::string out;
  for (const Field& field : fields) {
    const Json& value = optional(result, field.name);
    if (field.terminal.empty() || value.is_null()) continue;
    const std::size_t dot = field.name.rfind('.');
    const Json& holder =
        dot == std::string::npos ? result : required(result, field.name.substr(0, dot));
    const std::string line = field.text != nullptr ? field.text(holder) : value_text(value);
    if (!line.empty()) out += row(field.terminal, line);
  }
  return out;
}

std::string method_line(const Json& result, const char* each) {
  const std::string how =
      required(result, "method") == "exact"
          ? "Quadrature"
          : fmt::format("{}{}{}, {}, {} precision", counted(required(result, "samples"), "sample"),
                        each, has_value(result, "controlled") ? " with the control" : "",
                        text(result, "method"), text(result, "precision"));
  return fmt::format("{}, {:.2f} s on {}\n\n", how, number(result, "seconds"),
                     text(result, "device"));
}

}  // namespace warmstart::view
