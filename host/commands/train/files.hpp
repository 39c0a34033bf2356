// The files that `train` saves.
#pragma once

#include "host/commands/train/phases.hpp"

namespace warmstart {

/// All that there can be.
std::vector<std::string> train_file_names();

/// `offset` is the mean that centred the points, if any did.
void add_train_files(RunFolder& folder, const std::vector<TrainRun>& runs,
                     const std::optional<SampleOptions>& sample, const Vector& offset);

}  // namespace warmstart
