#include "host/io/files.hpp"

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

std::string read_file(const fs::path& path, double most_bytes) {
  std::error_code error;
  if (fs::is_directory(path, error)) {
    throw bad_input("{} is a folder; name a file", path.string());
  }
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) {
    throw bad_input("cannot open {}: {}; check the path", path.string(), std::strerror(errno));
  }
  const auto require_room = [&](std::uintmax_t size) {
    if (static_cast<double>(size) <= most_bytes) return;
    throw bad_input("{} holds more than the {:.3g} GB that may be read; use a smaller file",
                    path.string(), most_bytes / 1e9);
  };

  constexpr unsigned kBlock = 1 << 16;
  std::string bytes;
  if (const std::uintmax_t size = fs::file_size(path, error); !error) {
    require_room(size);
    bytes.reserve(size + kBlock);
  }
  for (int got = 1; got > 0;) {
    const std::size_t size = bytes.size();
    require_room(size);
    bytes.resize(size + kBlock);
    got = gzread(file.get(), bytes.data() + size, kBlock);
    bytes.resize(size + std::max(got, 0));
  }
  int status = Z_OK;
  gzerror(file.get(), &status);
  if (status != Z_OK) {
    throw bad_input("{} is {}; copy or download it again", path.string(),
                    status == Z_BUF_ERROR ? "cut off" : "damaged or unreadable");
  }
  return bytes;
}

PendingFile::PendingFile(fs::path path, const std::function<void(std::ostream&)>& write)
    : path_(std::move(path)), temporary_(fmt::format("{}.{}.part", path_.string(), getpid())) {
  try {
    std::ofstream out(temporary_, std::ios::binary);
    if (out) write(out);
    out.close();
    if (!out) {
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
