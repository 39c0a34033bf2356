// A descent's history in checkpoints, and the rate that it shows.
#pragma once

#include "host/runtime/archive.hpp"
#include "warmstart/history.hpp"

namespace warmstart {

void keep_history(Archive& archive, std::vector<HistoryRow>& history);

/// The factor by which the gradient shrank each step, over the later half of the steps on which it
/// stood clear of its sampling error. Needs a few such steps.
std::optional<double> fitted_rate(const std::vector<HistoryRow>& history, bool noisy);

}  // namespace warmstart
