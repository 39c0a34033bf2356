// NumPy's format: magic, version, the header's length, a Python dict literal, then the values.
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <boost/endian/conversion.hpp>
#include <charconv>

#include "host/bad_input.hpp"
#include "host/io/array.hpp"
#include "host/io/files.hpp"

namespace warmstart::io {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

std::invalid_argument damaged(const std::string& name) {
  return bad_input("{} has a cut-off or damaged .npy header; save it again with numpy.save", name);
}

/// The header from the start of a key's value on.
std::string_view value_of(std::string_view header, std::string_view key, const std::string& name) {
  const std::size_t colon = header.find(':', header.find(key));
  const std::size_t start =
      colon == std::string::npos ? colon : header.find_first_not_of(": ", colon);
  if (start == std::string::npos) throw damaged(name);
  return header.substr(start);
}

void parse_type(std::string_view value, const std::string& name, Array& array) {
  const std::string_view type = value.substr(1, value.find_first_of("'\"", 1) - 1);
  const auto one_of = [&](std::size_t i, std::string_view letters) {
    return letters.find(type[i]) != std::string::npos;
  };
  if (type.size() != 3 || !one_of(0, "<>|=") || !one_of(1, "fiub") ||
      !one_of(2, type[1] == 'f' ? "248" : "1248")) {
    throw bad_input("{} holds {}, not real numbers of up to 64 bits; save array.astype(float)",
                    name,
                    value[0] == '[' ? "records" : fmt::format("the type {}", type.substr(0, 8)));
  }
  array.big_endian = type[0] == '>';
  array.kind = type[1];
  array.width = type[2] - '0';
}

std::vector<std::int64_t> parse_shape(std::string_view value, const std::string& name) {
  const std::size_t end = value.find(')');
  if (value[0] != '(' || end == std::string::npos) throw damaged(name);
  std::vector<std::int64_t> shape;
  // Python 2 wrote 3L.
  for (std::size_t at = 1; (at = value.find_first_not_of(", L", at)) < end;) {
    std::int64_t length = 0;
    const auto parsed = std::from_chars(value.data() + at, value.data() + end, length);
    if (parsed.ec != std::errc() || length < 0) throw damaged(name);
    shape.push_back(length);
    at = parsed.ptr - value.data();
  }
  return shape;
}

/// All but the bytes, from those that the file starts with.
Array parse_header(std::string_view bytes, const std::string& name) {
  if (bytes.size() < 12 || !bytes.starts_with(kMagic) || bytes[6] < 1 || bytes[6] > 3) {
    throw damaged(name);
  }
  const std::size_t header_start = bytes[6] == 1 ? 10 : 12;
  const auto* field = reinterpret_cast<const unsigned char*>(&bytes[8]);
  const std::size_t length =
      bytes[6] == 1 ? boost::endian::load_little_u16(field) : boost::endian::load_little_u32(field);
  if (length > bytes.size() - header_start) throw damaged(name);
  const std::string_view header(bytes.data() + header_start, length);

  Array array;
  array.start = header_start + length;
  parse_type(value_of(header, "descr", name), name, array);
  const std::string_view order = value_of(header, "fortran_order", name);
  array.column_major = order.starts_with("True");
  if (!array.column_major && !order.starts_with("False")) throw damaged(name);
  array.shape = parse_shape(value_of(header, "shape", name), name);
  return array;
}

}  // namespace

Array parse_npy(std::string bytes, const std::string& name) {
  Array array = parse_header(bytes, name);
  array.check_length(name, bytes.size());
  array.bytes = std::move(bytes);
  return array;
}

NpyRows::NpyRows(std::istream& in, std::string name) : in_(in), name_(std::move(name)) {
  constexpr std::streamoff kLongestHeader = 1 << 16;
  const std::streamoff size = std::max<std::streamoff>(in_.seekg(0, std::ios::end).tellg(), 0);
  std::string start(std::min(size, kLongestHeader), '\0');
  in_.seekg(0).read(start.data(), std::ssize(start));
  header_ = parse_header(start, name_);
  header_.check_length(name_, size);
  if (header_.column_major)
    throw bad_input("{} is in Fortran's order; save numpy.ascontiguousarray of it", name_);
}

Array NpyRows::read(std::int64_t first, std::int64_t count) {
  const std::int64_t row_bytes = columns() * header_.width;
  Array part = header_;
  part.start = 0;
  part.shape = {count, columns()};
  part.bytes.resize(count * row_bytes);
  in_.seekg(static_cast<std::int64_t>(header_.start) + first * row_bytes);
  if (!in_.read(part.bytes.data(), std::ssize(part.bytes)))
    throw bad_input("{} is cut off or unreadable; copy it again", name_);
  return part;
}

void write_npy(std::ostream& out, std::span<const double> values,
               const std::vector<std::int64_t>& shape) {
  static_assert(std::endian::native == std::endian::little);
  std::string header = fmt::format("{{'descr': '<f8', 'fortran_order': False, 'shape': ({}{}), }}",
                                   fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  header.append(63 - (10 + header.size()) % 64, ' ').push_back('\n');  // aligns the data
  const auto length = boost::endian::native_to_little(static_cast<std::uint16_t>(header.size()));
  out << kMagic << '\1' << '\0' << bytes_of(&length, 1) << header;
  const std::int64_t rows = shape.size() == 2 ? shape[0] : 1;
  std::vector<double> row(values.size() / rows);
  for (std::int64_t i = 0; i < rows; ++i) {
    for (std::size_t j = 0; j < row.size(); ++j) row[j] = values[j * rows + i];
    out << bytes_of(row.data(), std::ssize(row));
  }
}

}  // namespace warmstart::io
