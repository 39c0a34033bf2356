// What the text of one cell is.
#pragma once

#include <optional>
#include <string_view>

namespace warmstart::io {

/// With this decimal mark, or else with either. It may be NaN or infinite.
std::optional<double> number_in(std::string_view cell, std::optional<char> decimal = {});

bool is_number(std::string_view cell);
bool is_digits(std::string_view cell);

/// 1,200 or -12.345: a number whose mark may as well group thousands.
bool may_be_thousands(std::string_view cell, char mark);

/// What a spreadsheet writes for a failed formula, such as #N/A or #DIV/0!.
bool is_formula_error(std::string_view cell);

/// Nothing, or what programs write for nothing, such as NA.
bool is_missing(std::string_view cell);

/// A name or a label, which has a letter or # before any digit. $5, 2O and NA are none, so that
/// they get an error.
bool is_word(std::string_view cell);

/// What pandas calls an index: nothing, and "Unnamed: 0" once the frame is read and saved again.
bool is_unnamed(std::string_view name);

/// What people and programs call a column that numbers or labels the rows.
bool names_rows(std::string_view name);

/// The label of a row or a column that sums up others.
bool names_total(std::string_view cell);

}  // namespace warmstart::io
