#include "host/run/paths.hpp"

#include <set>

#include "host/bad_input.hpp"
#include "host/io/array.hpp"

namespace warmstart {
namespace {

template <class Visit>
void visit_paths(toml::node& node, const std::string& name, const Keys& keys, const Visit& visit) {
  if (auto* text = node.as_string(); text != nullptr && is_path(keys, name, text->get())) {
    visit(name, text->get());
  } else if (toml::table* table = node.as_table()) {
    for (auto&& entry : *table) {
      visit_paths(entry.second, (name.empty() ? "" : name + ".") + std::string(entry.first), keys,
                  visit);
    }
  } else if (toml::array* list = node.as_array()) {
    for (toml::node& entry : *list) visit_paths(entry, name, keys, visit);
  }
}

}  // namespace

void for_each_path(toml::table& root, const Keys& keys,
                   const std::function<void(const std::string& key, std::string& path)>& visit) {
  visit_paths(root, "", keys, visit);
}

void pin_paths(Config& config, const Keys& keys) {
  for_each_path(config.root, keys, [&](const std::string& /*key*/, std::string& path) {
    const std::filesystem::path whole = std::filesystem::absolute(config.folder / path);
    if (!config.arrays.contains(path) && (io::locate_array(whole) || is_directory(whole)))
      path = whole.lexically_normal().string();
  });
}

void refuse_ambiguous_paths(toml::table before, Config& config, const Keys& keys) {
  std::set<std::string> given;
  for_each_path(before, keys,
                [&](const std::string& /*key*/, std::string& path) { given.insert(path); });
  for_each_path(config.root, keys, [&](const std::string& key, std::string& path) {
    if (given.contains(path) || config.arrays.contains(path)) return;
    const std::optional<io::ArrayPath> here = io::locate_array(path);
    const std::optional<io::ArrayPath> there = io::locate_array(config.folder / path);
    if (!here || !there || std::filesystem::equivalent(here->file, there->file)) return;
    throw bad_input(
        "{} = {} may mean the file in {} or the one in the working folder; give its whole path",
        key, path, config.folder.string());
  });
}

}  // namespace warmstart
