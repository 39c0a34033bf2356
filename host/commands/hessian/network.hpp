// `hessian` for a user's network, which the Python package puts into the settings.
#pragma once

#include "host/models/network/network.hpp"
#include "host/run/finished_run.hpp"

namespace warmstart {

/// Adds the network, and a table that tells it from any other when a run resumes. If the run in the
/// folder `resumed` differs from it only by rounding, the table is that run's.
void attach_network(Config& config, std::shared_ptr<Network> network,
                    const std::filesystem::path& resumed = {});

FinishedRun run_network(Config config, const RunOptions& run);

}  // namespace warmstart
