// `finetune`: linear, deep linear or ReLU fine-tuning beside its theory.
#pragma once

#include "host/run/command.hpp"

namespace warmstart {

Command finetune_command();

/// A `finetune` file with [pairs].
Keys pairs_keys();
FinishedRun run_pairs(Config config, const RunOptions& run);

}  // namespace warmstart
