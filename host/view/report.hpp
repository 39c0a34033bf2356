// From a run's result and files to its report.
#pragma once

#include "host/render/page.hpp"
#include "host/run/finished_run.hpp"

namespace warmstart::view {

struct SavedRun {
  Json result;
  std::function<std::optional<std::string>(const std::string&)> file;  // by name, if the run has it
};

/// Throws std::invalid_argument if the folder holds no result.
SavedRun open_run(const std::filesystem::path& folder);

/// Throws std::invalid_argument if the run is damaged.
render::Page page_of(const SavedRun& run);

/// Saves the run, and then its report.
void save_with_report(const std::filesystem::path& folder, FinishedRun& finished);

}  // namespace warmstart::view
