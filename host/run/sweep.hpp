// A command at every point of a grid. All points keep the file's seeds, so they share their
// samples.
#pragma once

#include "host/run/command.hpp"
#include "host/run/grid.hpp"
#include "host/runtime/archive.hpp"

namespace warmstart {

/// `run` has a session. A `folder` gets sweep.csv as points finish.
FinishedRun run_sweep(const Command& command, Config config, const std::filesystem::path& folder,
                      const RunOptions& run);

/// Another rank's side. It gets the file with its first point.
class PointServer {
 public:
  explicit PointServer(const Command& command) : command_(command) {}
  Entries answer(const Entries& request, const RunOptions& run);

 private:
  const Command& command_;
  std::optional<Grid> grid_;
};

}  // namespace warmstart
