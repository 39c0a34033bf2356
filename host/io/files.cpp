#include "host/io/files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <memory>

#include "host/bad_input.hpp"

namespace warmstart::io {

namespace fs = std::filesystem;

namespace {

/// A network file system may report a full disk only here.
bool reaches_disk(const fs::path& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const bool done = fsync(file) == 0 || errno == EINVAL;
  close(file);
  return done;
}

void read_blocks(const fs::path& path, const std::function<void(std::string_view)>& take) {
  std::error_code error;
  if (fs::is_directory(path, error)) {
    throw bad_input("{} is a folder; name a file", path.string());
  }
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) {
    throw bad_input("cannot open {}: {}; check the path", path.string(), std::strerror(errno));
  }
  std::string block(1 << 16, '\0');
  for (int got = 0; (got = gzread(file.get(), block.data(), block.size())) > 0;)
    take({block.data(), static_cast<std::size_t>(got)});
  int status = Z_OK;
  gzerror(file.get(), &status);
  if (status != Z_OK) {
    throw bad_input("{} is {}; copy or download it again", path.string(),
                    status == Z_BUF_ERROR ? "cut off" : "damaged or unreadable");
  }
}

}  // namespace

void require_room(const std::string& name, std::uintmax_t size, double most_bytes) {
  if (static_cast<double>(size) <= most_bytes) return;
  throw bad_input("{} holds more than the {:.3g} GB that may be read; use a smaller file", name,
                  most_bytes / 1e9);
}

Checksum& Checksum::add(std::string_view bytes) {
  // zlib takes a null pointer for a request to start again.
  if (!bytes.empty())
    crc = crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  size += bytes.size();
  return *this;
}

Checksum checksum_of_file(const fs::path& path) {
  Checksum sum;
  read_blocks(path, [&](std::string_view block) { sum.add(block); });
  return sum;
}

std::string read_file(const fs::path& path, double most_bytes) {
  std::string bytes;
  std::error_code error;
  if (const std::uintmax_t size = fs::file_size(path, error); !error) {
    require_room(path, size, most_bytes);
    bytes.reserve(size);
  }
  read_blocks(path, [&](std::string_view block) {
    require_room(path, bytes.size() + block.size(), most_bytes);
    bytes += block;
  });
  return bytes;
}

PendingFile::PendingFile(fs::path path, const std::function<void(std::ostream&)>& write)
    : path_(std::move(path)), temporary_(fmt::format("{}.{}.part", path_.string(), getpid())) {
  try {
    std::ofstream out(temporary_, std::ios::binary);
    if (out) write(out);
    out.close();
    if (!out || !reaches_disk(temporary_)) {
      throw std::runtime_error(
          fmt::format("cannot write {}: {}", path_.string(), std::strerror(errno)));
    }
  } catch (...) {
    unlink(temporary_.c_str());
    throw;
  }
}

PendingFile::~PendingFile() { unlink(temporary_.c_str()); }

void PendingFile::commit() { fs::rename(temporary_, path_); }

}  // namespace warmstart::io
