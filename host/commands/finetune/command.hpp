// `finetune`: linear, deep linear or ReLU fine-tuning beside its theory.
#pragma once

#include "host/view/view.hpp"

namespace warmstart {

Command finetune_command();

/// A `finetune` file with [pairs].
Keys pairs_keys();
FinishedRun run_pairs(Config config, const RunOptions& run);

namespace view {

const View& finetune_view();
std::string finetune_summary(const Json& result);

}  // namespace view
}  // namespace warmstart
