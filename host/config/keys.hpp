// The keys that a command takes. Reading checks a file against them, and sweeps and checkpoints ask
// them what kind of value a key holds.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace warmstart {

using Names = std::vector<std::string_view>;

struct Key;
using Keys = std::vector<Key>;

struct Key {
  /// A number, a flag, a word or a list of them.
  Key(const char* name) : name(name) {}

  std::string_view name;
  std::string_view
      label;           // in figures, where {} stands for that of its table; by default, both names
  bool whole = false;  // its numbers are whole
  bool path = false;   // its text names a file,
  Names words;         // unless it is one of these
  std::vector<Keys> forms;  // the tables that it may hold
};

namespace key {

Key called(Key key, std::string_view label);
Key whole(Key key);
Key table(const char* name, Keys keys);
Key file(const char* name);

/// A list of rows, a path, a table that picks rows of a file, or one of the other forms or words.
Key matrix(const char* name, std::vector<Keys> other_forms = {}, Names words = {});

/// Adds the keys that say how to read a file and its labels.
Keys with_file_keys(Keys keys);

}  // namespace key

Keys operator+(Keys first, const Keys& second);

/// The number that the text is, if it has only digits. In a dotted name, that is a place in a list.
std::optional<std::uint64_t> whole_number(std::string_view text);

/// By dotted name, with or without "sweep." in front. Null if there is no such key.
const Key* find_key(const Keys& keys, std::string_view name);

/// Words for a dotted name. One that is no key stays as it is.
std::string label_of(const Keys& keys, std::string_view name);

/// Whether this text names a file, as the value of that key.
bool is_path(const Keys& keys, std::string_view name, std::string_view text);

}  // namespace warmstart
