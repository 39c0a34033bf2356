#include "host/config/keys.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <charconv>

namespace warmstart {

namespace key {

Key called(Key key, std::string_view label) {
  key.label = label;
  return key;
}

Key whole(Key key) {
  key.whole = true;
  return key;
}

Key table(const char* name, Keys keys) {
  Key key(name);
  key.forms = {std::move(keys)};
  return key;
}

Key file(const char* name) {
  Key key(name);
  key.path = true;
  return key;
}

Key matrix(const char* name, std::vector<Keys> other_forms, Names words) {
  Key key = file(name);
  key.words = std::move(words);
  key.forms = std::move(other_forms);
  key.forms.push_back(with_file_keys({file("file"), whole("skip"), whole("rows"), "center"}));
  return key;
}

Keys with_file_keys(Keys keys) {
  return std::move(keys) +
         Keys{"header",   "index",   "decimal",      whole("skip_lines"), whole("skip_footer"),
              "comments", "columns", file("labels"), "classes",           "divide"};
}

}  // namespace key

Keys operator+(Keys first, const Keys& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::optional<std::uint64_t> whole_number(std::string_view text) {
  std::uint64_t value = 0;
  const auto parsed = std::from_chars(text.begin(), text.end(), value);
  if (parsed.ec != std::errc() || parsed.ptr != text.end()) return std::nullopt;
  return value;
}

const Key* find_key(const Keys& keys, std::string_view name) {
  const std::size_t dot = name.find('.');
  if (name.starts_with("sweep.") ||
      (dot != std::string_view::npos && whole_number(name.substr(0, dot))))
    return find_key(keys, name.substr(dot + 1));
  // A named value of a sweep stands for its key.
  if (const std::size_t value = name.find(".value");
      value != std::string_view::npos &&
      (name.ends_with(".value") || name.substr(value).starts_with(".value.")))
    return find_key(keys, std::string(name).erase(value, 6));
  for (const Key& key : keys) {
    if (key.name != name.substr(0, dot)) continue;
    if (dot == std::string_view::npos) return &key;
    for (const Keys& form : key.forms) {
      if (const Key* inner = find_key(form, name.substr(dot + 1))) return inner;
    }
  }
  return nullptr;
}

std::string label_of(const Keys& keys, std::string_view name) {
  const std::size_t dot = name.rfind('.');
  if (dot != std::string_view::npos && whole_number(name.substr(dot + 1)))
    return fmt::format("{} {}", label_of(keys, name.substr(0, dot)), name.substr(dot + 1));
  const Key* key = find_key(keys, name);
  if (key == nullptr) return std::string(name);
  const std::string table =
      dot == std::string_view::npos ? "" : label_of(keys, name.substr(0, dot));
  if (!key->label.empty()) return fmt::format(fmt::runtime(key->label), table);
  std::string own(key->name);
  std::ranges::replace(own, '_', ' ');
  return table.empty() ? own : table + " " + own;
}

bool is_path(const Keys& keys, std::string_view name, std::string_view text) {
  const Key* key = find_key(keys, name);
  return key != nullptr && key->path && std::ranges::count(key->words, text) == 0;
}

}  // namespace warmstart
