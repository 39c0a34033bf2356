// The exception for bad input, which the command line turns into exit status 2.
#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace warmstart {

/// The message names the key or file, what is wrong with it and, after a semicolon, the remedy.
template <class... Arguments>
std::invalid_argument bad_input(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  return std::invalid_argument(fmt::format(format, std::forward<Arguments>(arguments)...));
}

}  // namespace warmstart
