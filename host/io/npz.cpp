// NumPy's zip archive of .npy files, through libzip.
#include <fmt/ranges.h>
#include <zip.h>

#include <algorithm>
#include <memory>

#include "host/bad_input.hpp"
#include "host/io/array.hpp"
#include "host/io/files.hpp"

namespace warmstart::io {
namespace {

using ZipArchive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

std::invalid_argument damaged_archive(const std::string& name) {
  return bad_input("{} is a damaged or cut-off zip archive; save it again with numpy.savez", name);
}

ZipArchive open_archive(const std::string& bytes, const std::string& name) {
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr);
  if (source == nullptr) throw std::bad_alloc();
  ZipArchive archive(zip_open_from_source(source, ZIP_RDONLY, nullptr), zip_discard);
  if (archive) return archive;
  zip_source_free(source);
  throw damaged_archive(name);
}

std::string choose_member(zip_t* archive, const std::string& name, const std::string& member) {
  std::vector<std::string> arrays;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    const char* entry = zip_get_name(archive, i, 0);
    if (const std::string_view text = entry != nullptr ? entry : ""; text.ends_with(".npy"))
      arrays.emplace_back(text.substr(0, text.size() - 4));
  }
  const auto holds = [&](const std::string& array) {
    return std::ranges::count(arrays, array) > 0;
  };
  if (arrays.empty())
    throw bad_input(
        "{} is a zip archive without arrays, such as .xlsx or .pt; save the numbers as .npy or CSV",
        name);
  if (holds("format") && holds("data") && holds("shape"))
    throw bad_input("{} is a sparse matrix of SciPy's; save matrix.toarray() instead", name);
  if (member.empty() && arrays.size() == 1) return arrays[0];
  if (holds(member)) return member;
  arrays.resize(std::min<std::size_t>(arrays.size(), 20));
  throw bad_input("{} holds the arrays {}; name one, as in \"{}:{}\"", name,
                  fmt::join(arrays, ", "), std::filesystem::path(name).filename().string(),
                  arrays[0]);
}

}  // namespace

Array parse_npz(const std::string& bytes, const std::string& name, const std::string& member,
                double most_bytes) {
  const ZipArchive archive = open_archive(bytes, name);
  const std::string chosen = choose_member(archive.get(), name, member);
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen(archive.get(), (chosen + ".npy").c_str(), 0), zip_fclose);
  if (!file) throw damaged_archive(name);
  // The size that the archive claims is never used. The last read checks the CRC.
  std::string content;
  std::string block(1 << 16, '\0');
  for (zip_int64_t got = 0; (got = zip_fread(file.get(), block.data(), block.size())) != 0;) {
    if (got < 0) throw damaged_archive(name);
    content.append(block.data(), got);
    require_room(name, content.size(), most_bytes);
  }
  return parse_npy(std::move(content), name + ":" + chosen);
}

}  // namespace warmstart::io
