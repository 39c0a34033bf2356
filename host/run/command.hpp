// What the program, the Python package and sweeps know of a command.
#pragma once

#include "host/run/finished_run.hpp"

namespace warmstart {

namespace view {
struct View;
}

struct Command {
  std::string name;
  std::string help;
  Keys keys;                       // empty if it takes no file
  std::vector<std::string> files;  // all that it may save, beside the result, settings and report

  /// Checks its keys, shapes and limits before the work, and throws std::invalid_argument for bad
  /// input. A result with a `failure` ended early.
  FinishedRun (*run)(Config config, const RunOptions& options);
  const view::View* view;
  bool resumes = false;  // from a checkpoint; otherwise it starts again

  /// In sweep.csv: the keys that limit a result of the same name, and an object of more columns.
  Names limits = {};
  Json (*more_columns)(const Json& point) = nullptr;

  /// A warning about a sweep's points together, or nothing.
  std::string (*sweep_warning)(std::span<const Json> points) = nullptr;

  /// What the program tells a user who gives no --out, and one who gives --samples.
  std::string note_without_out = {};
  std::string note_on_samples = {};
};

/// One point. `options` has a session.
FinishedRun run_command(const Command& command, Config config, const RunOptions& options);

}  // namespace warmstart
