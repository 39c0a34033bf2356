#include "host/config/config.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "host/bad_input.hpp"
#include "host/config/examples.hpp"
#include "host/io/files.hpp"

namespace warmstart {
namespace {

constexpr double kMostFileBytes = 256e6;

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const std::size_t replaced =
          diagonal + (std::tolower(static_cast<unsigned char>(letter)) == b[j] ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({replaced, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

/// toml++ walks nested tables by recursion, which a very long dotted key would overflow.
void require_short_keys(std::string_view text, const std::string& name) {
  constexpr int kMostParts = 64;
  int parts = 1;
  char until = 0;  // the end of the string or comment that is being passed over
  for (const char letter : text) {
    if (until != 0 && letter != '\n') {
      if (letter == until) until = 0;
    } else if (letter == '"' || letter == '\'' || letter == '#') {
      until = letter == '#' ? '\n' : letter;
    } else if (letter == '\n' || letter == ',' || letter == '=') {
      until = 0;
      parts = 1;
    } else if (letter == '.' && ++parts > kMostParts) {
      throw bad_input("{} has a dotted key of more than {} parts; shorten it", name, kMostParts);
    }
  }
}

/// People write .5, and TOML wants 0.5.
std::string with_leading_zeros(const std::string& text) {
  std::string mended;
  char quote = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (quote == 0 && (text[i] == '"' || text[i] == '\'')) {
      quote = text[i];
    } else if (text[i] == quote && text[i - 1] != '\\') {
      quote = 0;
    }
    const bool starts = i == 0 || std::string_view("[,= +-").find(text[i - 1]) != std::string::npos;
    if (text[i] == '.' && starts && quote == 0) mended += '0';
    mended += text[i];
  }
  return mended;
}

/// Makes loss.t = [...] the same as "loss.t" = [...].
void flatten_sweep(const toml::table& table, const std::string& prefix, toml::table& flat) {
  for (const auto& entry : table) {
    const std::string key = prefix + std::string(entry.first.str());
    const toml::table* inner = entry.second.as_table();
    if (inner != nullptr && !inner->empty() &&
        std::ranges::all_of(*inner, [](const auto& item) { return !item.second.is_value(); })) {
      flatten_sweep(*inner, key + ".", flat);
    } else {
      flat.insert_or_assign(key, entry.second);
    }
  }
}

void set_swept(toml::table& root, const std::string& key, const toml::node& value) {
  toml::table* sweep = root.insert("sweep", toml::table{}).first->second.as_table();
  if (sweep == nullptr) throw bad_input("sweep is not a table; write it as [sweep]");
  const std::size_t dot = key.rfind('.');
  toml::table* range = (*sweep)[key.substr(0, dot)].as_table();
  (range != nullptr ? range : sweep)
      ->insert_or_assign(range != nullptr ? key.substr(dot + 1) : key, value);
}

}  // namespace

Config parse_config(std::string_view text, const std::string& name) {
  require_short_keys(text, name);
  try {
    Config config{.root = toml::parse(text)};
    if (toml::table* sweep = config.root["sweep"].as_table()) {
      toml::table flat;
      flatten_sweep(*sweep, "", flat);
      *sweep = std::move(flat);
    }
    return config;
  } catch (const toml::parse_error& error) {
    throw bad_input("{}, line {}, column {}: {}; `warmstart example hessian` shows a valid file",
                    name, error.source().begin.line, error.source().begin.column,
                    error.description());
  }
}

Config read_config(const std::filesystem::path& file) {
  std::error_code ignored;
  for (const Example& example : examples()) {
    if (example.name != file.stem().string() || std::filesystem::exists(file, ignored)) continue;
    throw bad_input(
        "cannot open {}; check the path, or write that example to a file with "
        "`warmstart example {} > my.toml`",
        file.string(), example.name);
  }
  Config config = parse_config(io::read_file(file, kMostFileBytes), file.string());
  config.folder = file.parent_path();
  return config;
}

void set_value(toml::table& root, std::string key, const toml::node& value) {
  require_short_keys(key, "a setting");
  const std::string whole = key;
  toml::table* table = &root;
  for (std::size_t dot = 0; (dot = key.find('.')) != std::string::npos; key.erase(0, dot + 1)) {
    const std::string name = key.substr(0, dot);
    toml::node& node = table->insert(name, toml::table{}).first->second;
    table = node.as_table();
    const std::size_t end = key.find('.', dot + 1);
    const std::optional<std::size_t> place = whole_number(key.substr(dot + 1, end - dot - 1));
    if (toml::array* list = node.as_array();
        place && list != nullptr && list->is_array_of_tables()) {
      if (*place >= list->size())
        throw bad_input("cannot set {}: {} has {} tables, numbered from 0", whole, name,
                        list->size());
      if (end == std::string::npos) {
        list->replace(list->begin() + static_cast<std::ptrdiff_t>(*place), value);
        return;
      }
      table = (*list)[*place].as_table();
      dot = end;
    } else if (place && table != nullptr) {
      throw bad_input("cannot set {}: {} is not a list of tables; give the whole list first", whole,
                      name);
    }
    if (table == nullptr)
      throw bad_input("cannot set {}: {} is not a table; set the whole of it", whole, name);
  }
  table->insert_or_assign(key, value);
}

void apply_setting(Config& config, const std::string& setting) {
  const std::size_t equals = setting.find('=');
  std::string key = setting.substr(0, equals);
  std::erase_if(key, [](char letter) { return letter == ' ' || letter == '"'; });
  if (equals == std::string::npos || key.find('.') == std::string::npos) {
    throw bad_input("--set {} is not table.key=VALUE; write it like --set loss.t=0.1", setting);
  }
  const std::string text = setting.substr(equals + 1);
  toml::table parsed{{"value", text}};
  try {
    if (text.starts_with('[') || text.starts_with('{')) require_short_keys(text, "--set");
    parsed = toml::parse("value = " + with_leading_zeros(text));
  } catch (const toml::parse_error& error) {
    if (text.starts_with('[') || text.starts_with('{')) {
      throw bad_input("--set {}: {}; write the value as TOML", setting, error.description());
    }
  }
  if (key.starts_with("sweep.")) return set_swept(config.root, key.substr(6), parsed.at("value"));
  set_value(config.root, key, parsed.at("value"));
  if (toml::table* sweep = config.root["sweep"].as_table();
      sweep != nullptr && sweep->erase(key) > 0 && sweep->empty())
    config.root.erase("sweep");
}

std::string suggestion(std::string_view word, const Names& known) {
  const auto nearest = std::min_element(known.begin(), known.end(), [&](auto a, auto b) {
    return edit_distance(word, a) < edit_distance(word, b);
  });
  if (edit_distance(word, *nearest) <= std::max<std::size_t>(2, word.size() / 3) ||
      (word.size() > 2 && nearest->starts_with(word))) {
    return fmt::format("did you mean {}?", *nearest);
  }
  return fmt::format("use one of {}", fmt::join(known, ", "));
}

std::optional<double> as_number(const toml::node& node) {
  if (const auto* integer = node.as_integer()) return static_cast<double>(integer->get());
  if (const auto* real = node.as_floating_point()) return real->get();
  return std::nullopt;
}

Section::Section(toml::table& table, std::string path, Keys known)
    : table_(&table), path_(std::move(path)), known_(std::move(known)) {
  Names names;
  for (const Key& key : known_) names.push_back(key.name);
  for (const auto& entry : table) {
    const std::string_view key = entry.first.str();
    if (std::ranges::count(names, key) > 0) continue;
    throw bad_input("unknown {} {}; {}", path_.empty() ? "table" : "key", this->path(key),
                    suggestion(key, names));
  }
}

Section Section::child(std::string_view key, std::string_view marker) {
  toml::table* table = ensure(key, toml::table{}).as_table();
  if (table == nullptr) throw wrong(key, "a table");
  for (const Keys& form : declared(key).forms) {
    if (marker.empty() || find_key(form, marker) != nullptr) return {*table, path(key), form};
  }
  throw std::logic_error(path(key) + " is not declared as such a table");
}

std::vector<Section> Section::children(std::string_view key) {
  toml::array* list = has(key) ? find(key)->as_array() : nullptr;
  if (list == nullptr || !list->is_array_of_tables())
    throw wrong(key, "a list of one or more tables");
  std::vector<Section> tables;
  for (toml::node& entry : *list)
    tables.emplace_back(*entry.as_table(), fmt::format("{}.{}", path(key), tables.size()),
                        declared(key).forms.at(0));
  return tables;
}

bool Section::has(std::string_view key, std::string_view inner) const {
  return static_cast<bool>((*table_)[key][inner]);
}

const Key& Section::declared(std::string_view key, bool Key::*property) const {
  const auto found = std::ranges::find(known_, key, &Key::name);
  if (found != known_.end() && (property == nullptr || (*found).*property)) return *found;
  throw std::logic_error(path(key) + " is not declared as it is read");
}

std::string Section::path(std::string_view key) const {
  return path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key);
}

std::invalid_argument Section::wrong(std::string_view key, std::string_view wanted) const {
  if (!has(key)) return bad_input("{} is missing; give {}", path(key), wanted);
  std::ostringstream value;
  value << toml::node_view<toml::node>(find(key));
  std::string shown = value.str();
  if (shown.size() > 60 || shown.find('\n') != std::string::npos) {
    shown = shown.substr(0, std::min<std::size_t>(60, shown.find('\n'))) + "...";
  }
  return bad_input("{} = {} cannot be used; give {}", path(key), shown, wanted);
}

double Section::number(std::string_view key, double otherwise) {
  const std::optional<double> value = as_number(ensure(key, otherwise));
  if (!value || !std::isfinite(*value)) throw wrong(key, "a finite number");
  return *value;
}

double Section::nonnegative(std::string_view key, double otherwise) {
  const double value = number(key, otherwise);
  if (value < 0) throw wrong(key, "a number of 0 or more");
  return value;
}

std::vector<double> Section::numbers(std::string_view key) const {
  std::vector<double> values;
  if (const toml::node* node = find(key); node != nullptr && node->is_array()) {
    for (const toml::node& entry : *node->as_array())
      values.push_back(as_number(entry).value_or(NAN));
  } else if (node != nullptr) {
    values.push_back(as_number(*node).value_or(NAN));
  }
  if (values.empty() ||
      !std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) {
    throw wrong(key, "a number or a list of numbers");
  }
  return values;
}

std::vector<std::int64_t> Section::sizes(std::string_view key, int least) const {
  declared(key, &Key::whole);
  std::set<std::int64_t> values;
  for (const double value : numbers(key)) {
    if (value < least || value > 1e15 || value != std::floor(value))
      throw wrong(key, fmt::format("whole numbers from {} to 1e15", least));
    values.insert(static_cast<std::int64_t>(value));
  }
  return {values.begin(), values.end()};
}

bool Section::flag(std::string_view key, bool otherwise) {
  const auto* value = ensure(key, otherwise).as_boolean();
  if (value == nullptr) throw wrong(key, "true or false");
  return value->get();
}

std::uint64_t Section::whole(std::string_view key, std::uint64_t otherwise) {
  declared(key, &Key::whole);
  const toml::node& node = ensure(key, static_cast<std::int64_t>(otherwise));
  if (const auto* integer = node.as_integer(); integer != nullptr && integer->get() >= 0) {
    return integer->get();
  }
  if (const auto* real = node.as_floating_point()) {
    const double value = real->get();
    if (value >= 0 && value < 0x1p64 && value == std::floor(value)) {
      return static_cast<std::uint64_t>(value);
    }
  }
  // TOML's integers end at 2^63 - 1, so larger ones come as strings.
  if (const auto value = whole_number(node.value_or(std::string_view()))) return *value;
  throw wrong(key, "a whole number from 0 to 2^64 - 1, such as 10 or 1e7");
}

std::optional<std::int64_t> Section::size(std::string_view key) {
  declared(key, &Key::whole);
  if (!has(key)) return std::nullopt;
  const double value = as_number(*find(key)).value_or(0);
  if (!(value >= 1 && value <= 1e15) || value != std::floor(value)) {
    if (find(key)->is_array()) throw wrong(key, "one whole number, or put the list in [sweep]");
    throw wrong(key, value > 1e15 ? "a smaller number" : "a whole number of 1 or more");
  }
  return static_cast<std::int64_t>(value);
}

std::int64_t Section::size(std::string_view key, std::int64_t otherwise) {
  ensure(key, otherwise);
  return size(key).value_or(otherwise);
}

std::string Section::text(std::string_view key) const {
  if (!has(key) || !find(key)->is_string()) throw wrong(key, "a string in quotes");
  return find(key)->as_string()->get();
}

int Section::position(std::string_view key, const Names& names) const {
  const std::string value = find(key)->value_or(std::string());
  const auto found = std::find(names.begin(), names.end(), value);
  if (found == names.end()) throw wrong(key, fmt::format("\"{}\"", fmt::join(names, "\" or \"")));
  return static_cast<int>(found - names.begin());
}

}  // namespace warmstart
