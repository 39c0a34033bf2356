// Grey images.
#pragma once

#include <cstdint>
#include <ostream>
#include <vector>

namespace warmstart::io {

/// `pixels` holds the rows from the top. Throws std::runtime_error.
void write_png(std::ostream& out, const std::vector<std::uint8_t>& pixels, std::uint32_t width);

}  // namespace warmstart::io
