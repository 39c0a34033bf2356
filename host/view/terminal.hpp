// Numbers with as many digits as their errors deserve.
#pragma once

#include <string>

#include "host/run/finished_run.hpp"

namespace warmstart::view {

std::string with_error(double value, double error);

/// An object of the result with `name`, "stderr" and "rounding".
std::string measured_text(const Json& measured, const char* name = "value");

/// One with "value", "low" and "high". The ends are rounded outwards.
std::string interval_text(const Json& interval);

/// Four digits, or a dash for null.
std::string number_text(const Json& number);

inline std::string word(const Json& text) { return text.get<std::string>(); }

/// "1 point", "2 points".
std::string counted(std::int64_t count, const std::string& noun);

}  // namespace warmstart::view
