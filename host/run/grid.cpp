#include "host/run/grid.hpp"

#include <cmath>
#include <set>

#include "host/bad_input.hpp"

namespace warmstart {
namespace {

constexpr std::int64_t kMostSweepPoints = 1'000'000;
constexpr double kRoundsToZero = 1e-14;  // as a share of the range

enum class Scale { kLinear, kLog };
Names names_of(Scale /*tag*/) { return {"linear", "log"}; }

toml::array range_values(Section range, bool whole_numbers) {
  for (const char* needed : {"from", "to", "count"}) {
    if (!range.has(needed)) throw range.wrong(needed, "from, to and count");
  }
  const double from = range.number("from", 0);
  const double to = range.number("to", 0);
  const std::int64_t count = range.size("count", 1);
  if (count > kMostSweepPoints) throw range.wrong("count", "at most 1e6");
  const bool log = range.choice("scale", Scale::kLinear) == Scale::kLog;
  if (log && !(from / to > 0 && std::isfinite(from / to))) {
    throw bad_input("{} runs from {} to {} on a log scale; give ends of one sign, and not 0",
                    range.name(), from, to);
  }
  toml::array values;
  for (std::int64_t i = 0; i < count; ++i) {
    const double share =
        static_cast<double>(i) / static_cast<double>(std::max<std::int64_t>(count - 1, 1));
    double value = log ? from * std::pow(to / from, share) : from * (1 - share) + to * share;
    if (!log && std::abs(value) < kRoundsToZero * std::abs(to - from)) value = 0;
    // So that the step after 0.2 is 0.3, which a user can type to repeat the point.
    if (i > 0 && i + 1 < count) value = std::strtod(fmt::format("{:.13g}", value).c_str(), nullptr);
    if (i > 0 && i + 1 == count) value = to;
    if (!whole_numbers || std::abs(value) > 9e18) {
      values.push_back(value);
    } else if (const std::int64_t whole = std::llround(value);
               values.empty() || values.back().value_or(whole) != whole) {
      values.push_back(whole);
    }
  }
  return values;
}

Json node_json(const toml::node& node) {
  if (const auto* integer = node.as_integer()) return integer->get();
  if (const auto* real = node.as_floating_point()) {
    return std::isfinite(real->get()) ? Json(real->get()) : Json(fmt::format("{}", real->get()));
  }
  if (const auto* flag = node.as_boolean()) return flag->get();
  Json json = node.is_array() ? Json::array() : Json::object();
  if (const auto* list = node.as_array()) {
    for (const toml::node& entry : *list) json.push_back(node_json(entry));
  } else if (const auto* table = node.as_table()) {
    for (const auto& entry : *table) json[std::string(entry.first.str())] = node_json(entry.second);
  } else {
    json = node.value_or(std::string());
  }
  return json;
}

/// Null unless the value is a table with a name.
const toml::node* name_in(const toml::node& value) {
  return value.is_table() ? value.as_table()->get("name") : nullptr;
}

/// What a swept value sets: a named table's `value`, or else its other keys.
toml::table without_name(const toml::node& value) {
  toml::table holder{{"value", value}};
  if (name_in(value) == nullptr) return holder;
  toml::table rest = *value.as_table();
  rest.erase("name");
  return rest.contains("value") ? rest : toml::table{{"value", rest}};
}

std::invalid_argument no_key(const std::string& key) {
  return bad_input(
      R"(sweep.{} names no key of a table; write it like "loss.t" = [0.1, 0.5], or give a list of tables)",
      key);
}

void check_values(const std::string& key, const toml::array& values) {
  std::set<std::string> names;
  for (const toml::node& value : values) {
    const toml::table holder = without_name(value);
    if (key.find('.') == std::string::npos && !holder.at("value").is_table()) throw no_key(key);
    const toml::node* name = name_in(value);
    if (name == nullptr) continue;
    if (name->value_or(std::string()).empty() || !names.insert(name->value_or("")).second)
      throw bad_input("the names in sweep.{} cannot be used; give each value its own, in quotes",
                      key);
    if (holder.size() > 1)
      throw bad_input("{} in sweep.{} has a value and other keys; give one or the other",
                      name->value_or(""), key);
  }
}

}  // namespace

Grid::Grid(Config config, const Keys& keys) : base_(std::move(config)) {
  toml::table* table = base_.root["sweep"].as_table();
  if (table == nullptr) throw bad_input("sweep is not a table; write it as [sweep]");
  Keys swept;
  for (const auto& entry : *table)
    swept.push_back(key::table(entry.first.data(), {"from", "to", key::whole("count"), "scale"}));
  Section sweep(*table, "sweep", swept);
  for (const auto& entry : *table) {
    const std::string key(entry.first.str());
    if (key.find('.') == std::string::npos && !toml::node_view(entry.second).is_array_of_tables())
      throw no_key(key);
    if (entry.second.is_table()) {
      const Key* known = find_key(keys, key);
      axes_[key] = range_values(sweep.child(key), known != nullptr && known->whole);
    } else if (entry.second.is_array() && !entry.second.as_array()->empty()) {
      axes_[key] = *entry.second.as_array();
    } else {
      throw sweep.wrong(
          key, "a list of values, or { from = 0.01, to = 5, count = 30, scale = \"log\" }");
    }
    check_values(key, axes_[key]);
    size_ *= std::ssize(axes_[key]);
    if (size_ > kMostSweepPoints)
      throw bad_input("the sweep has more than 1e6 points; shorten {}", sweep.path(key));
  }
  if (axes_.empty())
    throw bad_input(R"([sweep] is empty; remove it, or add a line like "loss.t" = [0.1, 0.5])");
  base_.root.erase("sweep");
}

template <class Visit>
void Grid::for_each_setting(std::int64_t point, const Visit& visit) const {
  std::int64_t stride = size_;
  for (const auto& [key, values] : axes_) {
    stride /= std::ssize(values);
    visit(key, values[point / stride % values.size()]);
  }
}

Config Grid::config_at(std::int64_t point) const {
  Config config = base_;
  for_each_setting(point, [&](const std::string& key, const toml::node& value) {
    const toml::table holder = without_name(value);
    if (key.find('.') != std::string::npos) return set_value(config.root, key, holder.at("value"));
    for (const auto& entry : *holder["value"].as_table())
      set_value(config.root, key + "." + std::string(entry.first.str()), entry.second);
  });
  return config;
}

Json Grid::settings_at(std::int64_t point) const {
  Json settings;
  for_each_setting(point, [&](const std::string& key, const toml::node& value) {
    settings[key] = node_json(name_in(value) != nullptr ? *name_in(value) : value);
  });
  return settings;
}

}  // namespace warmstart
