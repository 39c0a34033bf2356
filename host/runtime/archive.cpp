#include "host/runtime/archive.hpp"

#include <bit>
#include <boost/endian/conversion.hpp>
#include <cstring>

#include "host/bad_input.hpp"

namespace warmstart {

// Numbers and matrices are stored as they lie in memory.
static_assert(std::endian::native == std::endian::little);

void pack(const Entries& entries, const std::function<void(std::string_view)>& write) {
  for (const auto& [name, value] : entries) {
    for (const std::string* text : {&name, &value}) {
      const auto size = boost::endian::native_to_little<std::uint64_t>(text->size());
      write({reinterpret_cast<const char*>(&size), sizeof(size)});
      write(*text);
    }
  }
}

std::string pack(const Entries& entries) {
  std::string bytes;
  pack(entries, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

std::optional<Entries> unpack(std::string_view bytes) {
  Entries entries;
  while (!bytes.empty()) {
    std::string_view parts[2];
    for (std::string_view& part : parts) {
      if (bytes.size() < sizeof(std::uint64_t)) return std::nullopt;
      const std::uint64_t size =
          boost::endian::load_little_u64(reinterpret_cast<const unsigned char*>(bytes.data()));
      bytes.remove_prefix(sizeof(size));
      if (size > bytes.size()) return std::nullopt;
      part = bytes.substr(0, size);
      bytes.remove_prefix(size);
    }
    entries.emplace(parts[0], parts[1]);
  }
  return entries;
}

void Archive::operator()(const std::string& name, std::string& text) {
  if (reading()) text.resize(bytes(name).size());
  block(name, text.data(), text.size());
}

void Archive::operator()(const std::string& name, Matrix& m) {
  Index rows = m.rows();
  (*this)(name + "#", rows);
  if (reading()) {
    require(rows >= 0, name);
    m.resize(rows,
             static_cast<Index>(bytes(name).size() / sizeof(double)) / std::max<Index>(rows, 1));
  }
  block(name, m.data(), m.size() * sizeof(double));
}

bool Archive::has(const std::string& name) const {
  const std::string key = prefix_ + name;
  const auto part = in_.lower_bound(key + ".");
  return in_.contains(key) || in_.contains(key + "#") || in_.contains(key + "?") ||
         (part != in_.end() && part->first.starts_with(key + "."));
}

void Archive::block(const std::string& name, void* values, std::size_t size) {
  if (reading()) {
    require(bytes(name).size() == size, name);
    if (size > 0) std::memcpy(values, bytes(name).data(), size);
  } else {
    (*out_)[prefix_ + name] = std::string_view(static_cast<const char*>(values), size);
  }
}

const std::string& Archive::bytes(const std::string& name) const {
  const auto found = in_.find(prefix_ + name);
  require(found != in_.end(), name);
  return found->second;
}

void Archive::require(bool sound, const std::string& name) const {
  if (!sound)
    throw bad_input("the checkpoint's {}{} is damaged; start again with --force", prefix_, name);
}

}  // namespace warmstart
