// `train`: pretraining, then few-shot training.
#pragma once

#include "host/view/view.hpp"

namespace warmstart {

Command train_command();

namespace view {

const View& train_view();

/// The loss, the gradient and the errors by step, from history.csv.
void add_curves(const SavedRun& run, const std::string& phase, Page& page);
std::string phase_title(const std::string& phase);

}  // namespace view
}  // namespace warmstart
