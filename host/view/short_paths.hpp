// A report is for sharing, and the folders above a run's input files are no part of its result.
#pragma once

#include "host/config/json.hpp"
#include "host/config/keys.hpp"

namespace warmstart::view {

/// Takes off the folders that the absolute paths in `settings` have in common.
class ShortPaths {
 public:
  /// `settings` is a run's config.toml.
  ShortPaths(const std::string& settings, const Keys& keys);

  [[nodiscard]] std::string text(const std::string& whole) const;

  /// Absent if nothing changes, or if two points would get the same settings.
  [[nodiscard]] std::optional<Json> points(const Json& whole) const;

 private:
  void shorten(Json& json) const;

  std::vector<std::string> folders_;  // one for each folder at the root, with a / at each end
};

}  // namespace warmstart::view
