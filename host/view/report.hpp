// From a run's result and files to its report.
#pragma once

#include "host/view/view.hpp"

namespace warmstart::view {

/// Throws std::invalid_argument if the folder holds no result.
SavedRun open_run(const std::filesystem::path& folder);

/// Throws std::invalid_argument if the run is damaged.
render::Page page_of(const Command& command, const SavedRun& run);

/// Saves the run, and then its report.
void save_with_report(const Command& command, const std::filesystem::path& folder,
                      FinishedRun& finished);

}  // namespace warmstart::view
