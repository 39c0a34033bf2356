// The files of a `train` run.
#pragma once

#include "host/commands/train/phases.hpp"

namespace warmstart {

/// All that there can be.
std::vector<std::string> train_file_names();

void add_train_files(RunFolder& folder, const Runs& runs, const TrainExperiment& experiment);

}  // namespace warmstart
