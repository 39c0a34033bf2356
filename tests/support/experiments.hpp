// Experiment files and golden values, without leaving the process.
#pragma once

#include <fmt/format.h>

#include "host/commands/hessian/command.hpp"
#include "host/commands/table.hpp"
#include "host/config/examples.hpp"
#include "tests/support/scratch.hpp"

namespace warmstart::test {

/// A flat list is a column, and null is empty.
inline Matrix matrix_of(const Json& rows) {
  if (rows.is_null()) return Matrix::Zero(0, 1);
  if (rows.is_number()) return Matrix::Constant(1, 1, rows);
  Matrix m(rows.size(), rows[0].size());
  for (Eigen::Index i = 0; i < m.rows(); ++i) {
    for (Eigen::Index j = 0; j < m.cols(); ++j) m(i, j) = rows[i].is_array() ? rows[i][j] : rows[i];
  }
  return m;
}

/// As TOML, with every digit.
inline std::string list_of(const Matrix& m) {
  Json rows = Json::array();
  for (const auto& row : m.rowwise()) rows.push_back(std::vector<double>(row.begin(), row.end()));
  return rows.dump();
}

inline Config example_config(const std::string& name) {
  for (const Example& example : examples()) {
    if (example.name == name) return parse_config(example.text, name + ".toml");
  }
  throw std::invalid_argument("there is no example " + name);
}

using Settings = std::vector<std::string>;  // as --set takes them

inline Config with_settings(Config config, const Settings& settings) {
  for (const std::string& setting : settings) apply_setting(config, setting);
  return config;
}

/// That of a `hessian` file.
inline Problem example_problem(const std::string& name, const Settings& settings = {}) {
  Config config = with_settings(example_config(name), settings);
  return load_hessian_experiment(config, 2).problem;
}

inline RunOptions on_threads(int threads) {
  RunOptions run;
  run.backend = BackendChoice::kCpu;
  run.threads = threads;
  return run;
}

inline Json example_result(const std::string& command, const std::string& name,
                           const Settings& settings = {}) {
  return command_named(command)
      .run(with_settings(example_config(name), settings), on_threads(2))
      .result;
}

inline Json finetuned(const Settings& settings, const Config& base = {}, int threads = 2) {
  Json result =
      command_named("finetune").run(with_settings(base, settings), on_threads(threads)).result;
  result.erase("seconds");
  return result;
}

}  // namespace warmstart::test
