#include "host/view/short_paths.hpp"

#include <algorithm>
#include <set>

#include "host/run/paths.hpp"

namespace warmstart::view {

ShortPaths::ShortPaths(const std::string& settings, const Keys& keys) {
  toml::table root;
  try {
    root = parse_config(settings, "the settings").root;
  } catch (const std::invalid_argument&) {
    return;  // edited settings must not spoil the page
  }
  for_each_path(root, keys, [&](const std::string& /*key*/, const std::string& path) {
    const std::size_t top = path.find('/', 1);
    if (!path.starts_with('/') || top == std::string::npos) return;
    const auto found = std::ranges::find_if(folders_, [&](const std::string& folder) {
      return folder.starts_with(path.substr(0, top + 1));
    });
    std::string& folder = found != folders_.end() ? *found : folders_.emplace_back(path);
    folder.erase(std::ranges::mismatch(folder, path).in1, folder.end());
    folder.erase(folder.rfind('/') + 1);
  });
}

std::string ShortPaths::text(const std::string& whole) const {
  std::string out;
  for (std::size_t at = 0; at < whole.size(); ++at) {
    if (at == 0 || whole[at - 1] == ' ' || whole[at - 1] == '\'' || whole[at - 1] == '"') {
      const auto folder = std::ranges::find_if(folders_, [&](const std::string& each) {
        return whole.compare(at, each.size(), each) == 0;
      });
      if (folder != folders_.end()) at += folder->size();
    }
    out.append(whole, at, 1);
  }
  return out;
}

std::optional<Json> ShortPaths::points(const Json& whole) const {
  if (folders_.empty() || whole.empty()) return std::nullopt;
  Json points = whole;
  shorten(points);
  const auto distinct = [](const Json& all) {
    std::set<std::string> settings;
    for (const Json& point : all) settings.insert(json_text(required(point, "settings")));
    return settings.size();
  };
  if (distinct(points) < distinct(whole)) return std::nullopt;
  return std::optional<Json>(std::in_place, std::move(points));
}

void ShortPaths::shorten(Json& json) const {
  if (json.is_string()) json = text(json.get_ref<const std::string&>());
  if (!json.is_structured()) return;
  for (Json& inner : json) shorten(inner);
}

}  // namespace warmstart::view
