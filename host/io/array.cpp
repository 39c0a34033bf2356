#include "host/io/array.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <bit>
#include <boost/endian/conversion.hpp>
#include <cstring>
#include <map>

#include "host/bad_input.hpp"
#include "host/io/files.hpp"

namespace warmstart::io {

std::int64_t Array::columns() const {
  std::int64_t count = 1;
  for (std::size_t axis = 1; axis < shape.size(); ++axis) count *= shape[axis];
  return count;
}

double Array::at(std::int64_t row, std::int64_t column) const {
  std::int64_t index = row * columns() + column;
  if (column_major) {
    index = 0;
    for (std::size_t axis = shape.size(); axis > 1; --axis) {
      index = index * shape[axis - 1] + column % shape[axis - 1];
      column /= shape[axis - 1];
    }
    index = index * rows() + row;
  }
  std::uint64_t bits = 0;
  std::memcpy(&bits, &bytes[start + index * width], width);
  const int spare = 64 - 8 * width;
  bits = big_endian ? boost::endian::big_to_native(bits) >> spare
                    : boost::endian::little_to_native(bits);
  if (kind == 'i') return static_cast<double>(static_cast<std::int64_t>(bits << spare) >> spare);
  if (kind != 'f') return static_cast<double>(bits);
  if (width == 2)
    return static_cast<float>(
        Eigen::numext::bit_cast<Eigen::half>(static_cast<std::uint16_t>(bits)));
  return width == 4 ? std::bit_cast<float>(static_cast<std::uint32_t>(bits))
                    : std::bit_cast<double>(bits);
}

void Array::check_length(const std::string& name, std::size_t size) const {
  double claimed = width;  // in floating point, so that a wild header cannot overflow it
  for (const std::int64_t length : shape) {
    if (length == 0) throw bad_input("{} holds an empty array; save the numbers again", name);
    claimed *= static_cast<double>(length);
  }
  const auto found = static_cast<double>(size - start);
  if (claimed == found) return;
  throw bad_input("{} is {}: its header promises {:.0f} bytes of data and {:.0f} follow; {}", name,
                  claimed > found ? "cut off" : "too long", claimed, found,
                  claimed > found ? "copy or save it again" : "save one array a file");
}

std::vector<std::size_t> TextLayout::positions(const std::string& file, std::size_t width,
                                               std::span<const std::string> names) const {
  if (columns.empty()) return {};
  std::multimap<std::string_view, std::size_t> places;
  for (std::size_t j = 0; j < names.size(); ++j) places.emplace(names[j], j);
  std::vector<std::size_t> found;
  for (const auto& column : columns) {
    if (const std::string* name = std::get_if<std::string>(&column)) {
      if (const auto times = places.count(*name); times != 1) {
        throw bad_input("{} has {} column named \"{}\"; correct columns, or give positions from 0",
                        file, times == 0 ? "no" : "more than one", *name);
      }
      found.push_back(places.find(*name)->second);
    } else if (found.emplace_back(std::get<std::size_t>(column)) >= width) {
      throw bad_input("{} has {} columns, and columns asks for position {}; count from 0", file,
                      width, found.back());
    }
  }
  return found;
}

Array pick_columns(Array array, const std::string& name, const TextLayout& layout) {
  if (layout.columns.empty()) return array;
  const std::vector<std::size_t> positions = layout.positions(name, array.columns(), {});
  Array picked;
  picked.shape = {array.rows(), std::ssize(positions)};
  picked.bytes.reserve(array.rows() * positions.size() * sizeof(double));
  for (std::int64_t i = 0; i < array.rows(); ++i) {
    for (const std::size_t j : positions) {
      const double value = array.at(i, static_cast<std::int64_t>(j));
      picked.bytes += bytes_of(&value, 1);
    }
  }
  return picked;
}

Array parse_idx(std::string bytes, const std::string& name) {
  const auto* header = reinterpret_cast<const unsigned char*>(bytes.data());
  const std::size_t start = bytes.size() < 4 ? 4 : 4 + std::size_t{4} * header[3];
  if (bytes.size() < start) {
    throw bad_input("{} is cut off inside its IDX header; copy or download it again", name);
  }
  // Types 08 to 0E; 0A is not in use.
  constexpr std::string_view kKinds = "ui iiff";
  constexpr int kWidths[] = {1, 1, 0, 2, 4, 4, 8};
  const int type = header[2] - 8;
  if (type < 0 || type > 6 || type == 2) {
    throw bad_input("{} is not .npy, IDX or text; save it in one of those formats", name);
  }
  Array array{.bytes = {},
              .start = start,
              .kind = kKinds[type],
              .width = kWidths[type],
              .big_endian = true,
              .shape = {}};
  for (std::size_t at = 4; at < start; at += 4)
    array.shape.push_back(boost::endian::load_big_u32(header + at));
  array.bytes = std::move(bytes);
  array.check_length(name, array.bytes.size());
  return array;
}

Array parse_array(std::string bytes, const std::string& name, const std::string& member,
                  const TextLayout& layout, double most_bytes) {
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6"))
    return pick_columns(parse_npz(bytes, name, member, most_bytes), name, layout);
  if (!member.empty()) throw bad_input("{} is not an .npz archive; remove :{}", name, member);
  if (bytes.starts_with("MATLAB ") && bytes.find("MAT-file") < 20)
    throw bad_input("{} is a MAT-file; save the matrix with writematrix, or as .npy", name);
  if (bytes.starts_with('\x93'))
    return pick_columns(parse_npy(std::move(bytes), name), name, layout);
  if (bytes.starts_with('\0')) return pick_columns(parse_idx(std::move(bytes), name), name, layout);
  return parse_text(std::move(bytes), name, layout);
}

std::optional<ArrayPath> locate_array(const std::filesystem::path& path) {
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored)) return ArrayPath{path, ""};
  const std::string text = path.string();
  const std::size_t colon = text.rfind(':');
  if (colon == std::string::npos ||
      !std::filesystem::is_regular_file(text.substr(0, colon), ignored))
    return std::nullopt;
  return ArrayPath{text.substr(0, colon), text.substr(colon + 1)};
}

Array read_array(const std::filesystem::path& path, const TextLayout& layout, double most_bytes) {
  const ArrayPath place = locate_array(path).value_or(ArrayPath{path, ""});
  return parse_array(read_file(place.file, most_bytes), place.file.string(), place.member, layout,
                     most_bytes);
}

}  // namespace warmstart::io
