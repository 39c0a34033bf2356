// The files of examples/, built into the program.
#pragma once

#include <span>
#include <string_view>

namespace warmstart {

struct Example {
  std::string_view name;
  std::string_view text;  // its first line is a comment that sums it up
};

std::span<const Example> examples();

}  // namespace warmstart
