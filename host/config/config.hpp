// Experiment files: TOML tables whose every key is checked, and which end up holding the defaults
// that were used. Everything here throws std::invalid_argument.
#pragma once

#include <toml++/toml.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "host/config/names.hpp"

namespace warmstart {

/// The matrix last read for a key.
struct Input {
  std::string source;  // the value that named it
  std::shared_ptr<const Matrix> matrix;
  std::vector<std::string> warnings;
  Eigen::Index middle = 0;  // the second axis of a file that has three
};
using InputCache = std::map<std::string, Input>;

class Network;
struct Watcher;

struct Config {
  toml::table root;
  std::filesystem::path folder = {};  // relative paths start here
  std::map<std::string, std::shared_ptr<const Matrix>> inputs =
      {};  // read from files, by dotted key
  /// Matrices that the caller holds in memory, by the made-up paths that stand for them in `root`.
  std::map<std::string, std::shared_ptr<const Matrix>> arrays = {};
  std::shared_ptr<InputCache> cache = {};  // spares a sweep from reading its files at every point
  std::vector<std::string> warnings = {};  // about the files that were read
  Watcher* watcher = nullptr;
  std::shared_ptr<Network> network = {};  // in place of a score model

  /// It resumes a checkpoint of that format, so its keys mean what they did then.
  bool began_in_format_1 = false;
};

Config parse_config(std::string_view text, const std::string& name);
Config read_config(const std::filesystem::path& file);

/// Makes the tables on the way to a dotted key. A number picks one of a list of tables, from 0.
void set_value(toml::table& root, std::string key, const toml::node& value);

/// Applies "table.key=VALUE". A VALUE that is not TOML is taken as a string. A swept key that is
/// set leaves the sweep.
void apply_setting(Config& config, const std::string& setting);

/// "did you mean x?" if one of `known` is close to `word`, else a list of them.
std::string suggestion(std::string_view word, const Names& known);

/// One table of a file.
class Section {
 public:
  /// Refuses keys that are not `known`. `path` is the table's dotted name, empty for the root.
  Section(toml::table& table, std::string path, Keys known);

  /// A missing table is made. Of a key's several forms, it takes the one that has `marker`.
  Section child(std::string_view key, std::string_view marker = "");

  /// The tables of a list, each in the key's first form.
  std::vector<Section> children(std::string_view key);

  /// Whether the key holds a table that has `inner`.
  [[nodiscard]] bool has(std::string_view key, std::string_view inner) const;

  /// Throws std::logic_error if the key is not known, or does not have that property.
  // NOLINTNEXTLINE(modernize-use-nodiscard): the check alone is of use
  const Key& declared(std::string_view key, bool Key::*property = nullptr) const;

  [[nodiscard]] const std::string& name() const { return path_; }
  void erase(std::string_view key) { table_->erase(key); }

  [[nodiscard]] std::string path(std::string_view key) const;
  [[nodiscard]] toml::node* find(std::string_view key) const { return table_->get(key); }
  [[nodiscard]] bool has(std::string_view key) const { return find(key) != nullptr; }

  /// Stores `value` unless the key has one.
  template <class T>
  toml::node& ensure(std::string_view key, T&& value) {
    return table_->insert(key, std::forward<T>(value)).first->second;
  }

  /// These store the default when the key is missing.
  double number(std::string_view key, double otherwise);
  double nonnegative(std::string_view key, double otherwise);
  bool flag(std::string_view key, bool otherwise);
  std::uint64_t whole(std::string_view key, std::uint64_t otherwise);
  bool is_auto(std::string_view key) { return ensure(key, "auto").value<std::string>() == "auto"; }

  template <class Enum>
  Enum choice(std::string_view key, Enum otherwise) {
    ensure(key, name_of(otherwise));
    return static_cast<Enum>(position(key, names_of(otherwise)));
  }

  [[nodiscard]] std::string text(std::string_view key) const;

  /// A size from 1 up, if the key is there.
  std::optional<std::int64_t> size(std::string_view key);
  std::int64_t size(std::string_view key, std::int64_t otherwise);

  /// One value or a list of them. Sizes come back ascending, each once.
  [[nodiscard]] std::vector<double> numbers(std::string_view key) const;
  [[nodiscard]] std::vector<std::int64_t> sizes(std::string_view key, int least = 1) const;

  /// The error for a value that is missing or is not what is `wanted`.
  [[nodiscard]] std::invalid_argument wrong(std::string_view key, std::string_view wanted) const;

 private:
  [[nodiscard]] int position(std::string_view key, const Names& names) const;

  toml::table* table_;
  std::string path_;
  Keys known_;
};

/// An integer or a float, NaN and infinities included.
std::optional<double> as_number(const toml::node& node);

}  // namespace warmstart
