// Named values as bytes, for checkpoints and for messages between ranks. One function both writes
// and reads a type: a member keep(Archive&), or a free keep(Archive&, T&).
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "host/numerics/linalg.hpp"

namespace warmstart {

using Entries = std::map<std::string, std::string>;

/// Each name and each value after its length in eight bytes, in pieces.
void pack(const Entries& entries, const std::function<void(std::string_view)>& write);
std::string pack(const Entries& entries);

/// Absent if a length runs past the end.
std::optional<Entries> unpack(std::string_view bytes);

class Archive {
 public:
  static Archive into(Entries& entries, std::string prefix = "") {
    return {&entries, entries, std::move(prefix)};
  }

  /// Reading throws std::invalid_argument for a value that is missing or has the wrong size.
  static Archive from(const Entries& entries, std::string prefix = "") {
    return {nullptr, entries, std::move(prefix)};
  }

  [[nodiscard]] bool reading() const { return out_ == nullptr; }

  template <class T>
  void operator()(const std::string& name, T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      block(name, &value, sizeof(T));
    } else {
      Archive inner(out_, in_, prefix_ + name + ".");
      if constexpr (requires { value.keep(inner); }) {
        value.keep(inner);
      } else {
        keep(inner, value);
      }
    }
  }

  /// For a value that earlier releases did not save. If it is missing, it keeps what it holds.
  template <class T>
  void if_present(const std::string& name, T& value) {
    if (!reading() || has(name)) (*this)(name, value);
  }

  /// Names the values by their places, and copies plain structs as they lie in memory. That suits
  /// messages, which one build both writes and reads.
  template <class First, class... Rest>
  void in_order(First& first, Rest&... rest) {
    const std::string name = std::to_string(sizeof...(rest));
    if constexpr (std::is_trivially_copyable_v<First>) {
      block(name, &first, sizeof(First));
    } else {
      (*this)(name, first);
    }
    if constexpr (sizeof...(rest) > 0) in_order(rest...);
  }

  void operator()(const std::string& name, std::string& text);
  void operator()(const std::string& name, Matrix& m);
  void operator()(const std::string& name, Vector& v) { numbers(name, v); }
  void operator()(const std::string& name, std::vector<double>& v) { numbers(name, v); }

  template <class T>
  void operator()(const std::string& name, std::optional<T>& value) {
    bool present = value.has_value();
    (*this)(name + "?", present);
    if (!present) return value.reset();
    (*this)(name, value ? *value : value.emplace());
  }

  template <class T>
  void operator()(const std::string& name, std::vector<T>& values) {
    std::uint64_t count = values.size();
    (*this)(name + "#", count);
    require(count <= in_.size() || !reading(), name);
    values.resize(count);
    for (std::size_t i = 0; i < count; ++i) (*this)(name + "." + std::to_string(i), values[i]);
  }

  /// Any container of pairs, in its order.
  template <class Map>
  void pairs(const std::string& name, Map& map) {
    std::vector<typename Map::key_type> keys;
    keys.reserve(map.size());
    for (const auto& entry : map) keys.push_back(entry.first);
    (*this)(name + ".keys", keys);
    if (reading()) map.clear();
    for (std::size_t i = 0; i < keys.size(); ++i)
      (*this)(name + "." + std::to_string(i), map[keys[i]]);
  }

 private:
  Archive(Entries* out, const Entries& in, std::string prefix)
      : out_(out), in_(in), prefix_(std::move(prefix)) {}

  template <class Values>
  void numbers(const std::string& name, Values& values) {
    if (reading()) values.resize(bytes(name).size() / sizeof(double));
    block(name, values.data(), values.size() * sizeof(double));
  }

  [[nodiscard]] bool has(const std::string& name) const;
  void block(const std::string& name, void* values, std::size_t size);
  [[nodiscard]] const std::string& bytes(const std::string& name) const;
  void require(bool sound, const std::string& name) const;

  Entries* out_;
  const Entries& in_;
  std::string prefix_;
};

}  // namespace warmstart
