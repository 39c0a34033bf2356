#include "host/io/png.hpp"

#include <png.h>

#include <stdexcept>
#include <string>

namespace warmstart::io {

void write_png(std::ostream& out, const std::vector<std::uint8_t>& pixels, std::uint32_t width) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.format = PNG_FORMAT_GRAY;
  image.width = width;
  image.height = pixels.size() / width;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels.data(), 0, nullptr) == 0) {
    throw std::runtime_error(std::string("cannot make a PNG: ") + image.message);
  }
  out.write(bytes.data(), static_cast<std::streamsize>(size));
}

}  // namespace warmstart::io
