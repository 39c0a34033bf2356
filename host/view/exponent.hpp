// The power of n by which an error falls.
#pragma once

#include "host/view/view.hpp"

namespace warmstart::view {

/// An empty table for add_exponent(). `banded` says that the curves' bands are over draws of the
/// data.
Table exponent_table(const std::string& name, bool banded);

/// Adds the least-squares slope of ln y on ln n, over the points with n above 0. A curve needs
/// three of those, all near that line. With `banded`, its bands give the slope an interval.
void add_exponent(Table& table, const std::string& label, const Series& curve, bool banded);

}  // namespace warmstart::view
