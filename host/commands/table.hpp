// Each command, from its file to its report. All check their keys, shapes and limits before the
// work, and throw std::invalid_argument for bad input.
#pragma once

#include "host/run/finished_run.hpp"

namespace warmstart {

/// [data], [model], [loss] and [estimate]: a point and how to measure there.
struct PointExperiment {
  Problem problem;
  EstimateOptions estimate;
  std::vector<std::string> warnings;  // about what the file asked for
};

/// `root` has let through only the tables that its command knows.
PointExperiment read_point(Section& root, Config& config, std::uint64_t samples,
                           const Names& more_estimate_keys, int threads, const Stopping& stop = {});

PointExperiment load_hessian_experiment(Config& config, int threads);

FinishedRun hessian_command(Config config, const RunOptions& run);
FinishedRun landscape_command(Config config, const RunOptions& run);
FinishedRun train_command(Config config, const RunOptions& run);
FinishedRun sample_command(Config config, const RunOptions& run);
FinishedRun finetune_command(Config config, const RunOptions& run);
FinishedRun pairs_command(Config config, const RunOptions& run);  // a `finetune` file with [pairs]

/// One of the commands that take a FILE, by name. `run` has a session.
FinishedRun run_command(const std::string& command, Config config, const RunOptions& run);

/// An empty `paper` stands for both.
FinishedRun claims_command(const std::string& paper, const RunOptions& run);

/// What a paper's claims are checked on.
std::string claims_setting(const std::string& paper);

}  // namespace warmstart
