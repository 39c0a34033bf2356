// What a command produces, and how that becomes a folder.
#pragma once

#include "host/run/folder_claim.hpp"
#include "host/run/run_folder.hpp"

namespace warmstart {

struct FinishedRun {
  Json result;         // has "format", "version" and "warnings"
  Config config = {};  // with its defaults filled in
  std::function<void(RunFolder&, const Json& result)> files = {};  // adds the command's own
  std::string stamp = {};                                          // ends config.toml
  std::vector<std::string> allowed_files = {};
  bool saved = false;  // it was read from its folder

  /// Multiplies a vector by the Hessian, if the run has one.
  std::function<Vector(const Vector&)> product = {};

  std::shared_ptr<FolderClaim> claim = {};  // kept until the run is saved
};

/// Writes every file in full before it replaces any. Lists them in the result, which then also gets
/// the warning of RunFolder::commit().
void save_run(const std::filesystem::path& folder, FinishedRun& finished);

/// What save_run() would write, by name, less the copies of inputs.
std::map<std::string, std::string> files_in_memory(const FinishedRun& finished);

}  // namespace warmstart
