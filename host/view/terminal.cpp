#include "host/view/terminal.hpp"

#include "host/view/parts.hpp"

namespace warmstart::view {
namespace {

std::string value_text(const Json& value) {
  if (value.is_object()) return value.contains("low") ? interval_text(value) : measured_text(value);
  return value.is_number_float() ? number_text(value) : text(value);
}

}  // namespace

std::string with_error(double value, double error) {
  return Cell::with_error(value, error).ascii();
}

std::string measured_text(const Json& measured) {
  const bool rounding = number(optional(measured, "rounding")) > number(measured, "stderr");
  return cell(measured).ascii() + (rounding ? " (rounding)" : "");
}

std::string interval_text(const Json& interval) {
  std::string text =
      Cell::interval(number(interval, "value"), number(interval, "low"), number(interval, "high"))
          .ascii();
  const bool low = has_value(interval, "low");
  const bool high = has_value(interval, "high");
  if (low == high) return low ? text : text + ", no interval";
  return text + (low ? ", and at least " : ", and at most ") +
         with_error(number(interval, low ? "low" : "high"), 0);
}

std::string number_text(const Json& json, std::string_view name) {
  return Cell::number(number(json, name)).ascii();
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
