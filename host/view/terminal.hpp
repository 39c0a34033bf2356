// Results as text for the terminal, with as many digits as their errors deserve.
#pragma once

#include "host/view/view.hpp"

namespace warmstart::view {

std::string with_error(double value, double error);

/// An object of the result with "value" or "norm", "stderr" and "rounding".
std::string measured_text(const Json& measured);

/// One with "value", "low" and "high". The ends are rounded outwards.
std::string interval_text(const Json& interval);

/// A required member to four digits, or a dash for null.
std::string number_text(const Json& json, std::string_view name = "");

/// "1 point", "2 points".
std::string counted(std::int64_t count, const std::string& noun);

/// A label in a column of its own, and a line of text.
std::string row(const std::string& label, const std::string& text);

/// A row for each of the fields that the result has.
std::string field_rows(const Json& result, const Fields& fields);

/// The samples, method, time and device. `each` says what the sample count is for.
std::string method_line(const Json& result, const char* each);

/// The result of one point or of a sweep.
std::string summary_of(const Command& command, const Json& result);

}  // namespace warmstart::view
