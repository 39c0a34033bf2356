// The points of a [sweep] table. Keys go in alphabetical order, and the last changes fastest.
#pragma once

#include "host/config/config.hpp"
#include "host/config/json.hpp"

namespace warmstart {

class Grid {
 public:
  /// Takes the table out of its copy of the file. A range over a whole-number key is rounded.
  Grid(Config config, const Keys& keys);

  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] Config config_at(std::int64_t point) const;

  /// The swept keys and their values, or the names of those.
  [[nodiscard]] Json settings_at(std::int64_t point) const;

 private:
  template <class Visit>
  void for_each_setting(std::int64_t point, const Visit& visit) const;

  Config base_;
  std::map<std::string, toml::array> axes_;
  std::int64_t size_ = 1;
};

}  // namespace warmstart
