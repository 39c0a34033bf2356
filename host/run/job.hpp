// A command as a user starts it: one point or a sweep, with checkpoints, on one rank or many.
#pragma once

#include "host/run/command.hpp"
#include "host/runtime/session.hpp"

namespace warmstart {

struct OutputOptions {
  std::filesystem::path folder;  // empty: no checkpoints
  bool resume = false;
  bool force = false;
  std::optional<double> seconds;  // between checkpoints
};

/// From "auto", "cpu" or "cuda". Throws std::invalid_argument otherwise.
BackendChoice backend_choice(const std::string& name);

/// An embedded experiment file. Throws std::invalid_argument if there is none of that name.
std::string_view example_text(const std::string& name);

/// If `run.progress` throws, a checkpoint is written first. It must throw Fatal to end a sweep. The
/// caller saves the run.
FinishedRun run_job(const Command& command, Config config, const OutputOptions& output,
                    RunOptions run, Team* team = nullptr);

/// What the ranks above 0 do instead.
void serve_jobs(const Command& command, Team& team, RunOptions run);

}  // namespace warmstart
