// A result as JSON, and a run as a folder of files.
#pragma once

#include <filesystem>
#include <string>

#include "host/experiment/hessian_config.hpp"

namespace warmstart {

inline constexpr int kResultFormat = 1;

/// The most parameters for which the whole Hessian is saved.
inline constexpr std::int64_t kMostSavedParameters = 4096;

std::string result_json(const HessianResult& result);

/// Throws std::invalid_argument if `folder` cannot be written, or holds an earlier run and `force`
/// is not set. Changes nothing, so it can run before the work.
void check_output_folder(const std::filesystem::path& folder, bool force);

/// Writes every file in full before it replaces any, and removes those of an earlier run that this
/// one lacks. Other files stay.
void save_run(const std::filesystem::path& folder, const HessianExperiment& experiment,
              const HessianResult& result);

}  // namespace warmstart
