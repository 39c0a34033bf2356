// Arrays of numbers as files hold them. Readers throw std::invalid_argument, with `name` first.
#pragma once

#include <cstdint>
#include <filesystem>
#include <istream>
#include <optional>
#include <ostream>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace warmstart::io {

/// Keeps the file's own type, so that a few rows of a large file cost no conversion of the rest.
/// As a matrix, its rows are its first axis and its columns all the others: one image a row.
struct Array {
  std::string bytes;
  std::size_t start = 0;
  char kind = 'f';  // NumPy's letters: f, i, u or b
  int width = 8;    // bytes a value
  bool big_endian = false;
  bool column_major = false;
  std::vector<std::int64_t> shape;
  std::vector<std::string> warnings = {};  // about empty rows of text

  [[nodiscard]] std::int64_t rows() const { return shape.empty() ? 1 : shape[0]; }
  [[nodiscard]] std::int64_t columns() const;
  [[nodiscard]] double at(std::int64_t row, std::int64_t column) const;

  /// Throws unless a file of this size has, from `start` on, exactly what the shape claims, and not
  /// nothing.
  void check_length(const std::string& name, std::size_t size) const;
};

/// What settles a text file's doubts. Its content decides what is absent.
struct TextLayout {
  std::optional<bool> header = {};  // the first row holds names
  std::optional<bool> index = {};   // the first column does
  std::optional<char> decimal = {};
  std::size_t skip_lines = 0;
  std::optional<std::size_t> skip_footer = {};  // how many of the last rows are no data
  std::optional<bool> comments = {};            // lines that start with # or % are

  /// The file holds labels, whose number the caller checks. That leaves no doubt about its rows.
  bool labels = false;

  /// A run has begun on this file, and took whatever is in doubt for data.
  bool settled = false;

  /// The columns to read, by name or by their position in the file. Empty means all.
  std::vector<std::variant<std::size_t, std::string>> columns = {};

  /// Those as positions, in a file of this width whose columns have these names.
  [[nodiscard]] std::vector<std::size_t> positions(const std::string& file, std::size_t width,
                                                   std::span<const std::string> names) const;
};

/// The layout's columns of an array that is not text.
Array pick_columns(Array array, const std::string& name, const TextLayout& layout);

Array parse_npy(std::string bytes, const std::string& name);
Array parse_idx(std::string bytes, const std::string& name);

/// An empty `member` suits an archive of one array.
Array parse_npz(const std::string& bytes, const std::string& name, const std::string& member,
                double most_bytes);

/// Numbers separated by commas, semicolons, tabs, bars or spaces.
Array parse_text(std::string bytes, const std::string& name, const TextLayout& layout);

/// Any of the above. The content decides, not the extension.
Array parse_array(std::string bytes, const std::string& name, const std::string& member,
                  const TextLayout& layout, double most_bytes);

/// "x.npz:name" has a member, unless a file has that whole name.
struct ArrayPath {
  std::filesystem::path file;
  std::string member;
};

/// Absent if there is no such plain file.
std::optional<ArrayPath> locate_array(const std::filesystem::path& path);

/// Gzipped or not.
Array read_array(const std::filesystem::path& path, const TextLayout& layout, double most_bytes);

/// A .npy file in C order that may be too large to hold.
class NpyRows {
 public:
  NpyRows(std::istream& in, std::string name);

  [[nodiscard]] std::int64_t rows() const { return header_.rows(); }
  [[nodiscard]] std::int64_t columns() const { return header_.columns(); }
  Array read(std::int64_t first, std::int64_t count);

 private:
  std::istream& in_;
  std::string name_;
  Array header_;
};

/// Writes a vector, or a matrix given column by column as Eigen holds it, as float64 in C order.
void write_npy(std::ostream& out, std::span<const double> values,
               const std::vector<std::int64_t>& shape);

}  // namespace warmstart::io
