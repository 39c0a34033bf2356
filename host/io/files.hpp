// Whole files in and out.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <ostream>
#include <string>

namespace warmstart::io {

/// The file's bytes, unpacked if it is gzip. Throws std::invalid_argument if it is missing, damaged
/// or longer than `most_bytes`.
std::string read_file(const std::filesystem::path& path, double most_bytes);

/// Throws std::invalid_argument if `size` is above `most_bytes`.
void require_room(const std::string& name, std::uintmax_t size, double most_bytes);

template <class T>
std::string_view bytes_of(const T* values, std::ptrdiff_t count) {
  return {reinterpret_cast<const char*>(values), count * sizeof(T)};
}

/// The CRC-32 and the length of the bytes so far.
struct Checksum {
  std::uint32_t crc = 0;
  std::uint64_t size = 0;

  Checksum& add(std::string_view bytes);
  bool operator==(const Checksum&) const = default;
};

/// Of what read_file() would give.
Checksum checksum_of_file(const std::filesystem::path& path);

/// Writes beside `path` and renames on commit(), so that a failure or a crash leaves an earlier
/// file whole. Throws std::runtime_error.
class PendingFile {
 public:
  PendingFile(std::filesystem::path path, const std::function<void(std::ostream&)>& write);
  ~PendingFile();
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;

  [[nodiscard]] const std::filesystem::path& temporary() const { return temporary_; }
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;
};

}  // namespace warmstart::io
