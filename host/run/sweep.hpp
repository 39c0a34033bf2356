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

/// Another rank's side. The file comes with its first point, and `grid` keeps it.
Entries answer_point(const Command& command, std::optional<Grid>& grid, const Entries& request,
                     const RunOptions& run);

}  // namespace warmstart
