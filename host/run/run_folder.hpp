// The folder that --out names: who may write to it, and which of its files belong to a run.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace warmstart {

/// Every file that some command writes.
std::vector<std::string> run_files();

/// The files that the folder's finished run wrote, going by its result and settings. Any other file
/// is the user's, whatever its name. Empty if the folder has no result that can be read.
std::set<std::string> files_of_run(const std::filesystem::path& folder);

/// Renames a user's file that is about to be replaced: means.npy to means.kept.npy, or to
/// means.kept-2.npy if that is taken. Returns a warning that says so.
std::string set_aside(const std::filesystem::path& file);

/// The right to write a folder, which one run holds at a time. The system takes it back from a run
/// that dies.
class FolderClaim {
 public:
  /// Throws std::invalid_argument if the folder cannot be written, if another run holds it, or if
  /// it has an earlier run's files and `force` is not set.
  FolderClaim(const std::filesystem::path& folder, bool force);

  /// Also removes the folders that the claim made, if they are still empty.
  ~FolderClaim() { release(); }
  FolderClaim(const FolderClaim&) = delete;
  FolderClaim& operator=(const FolderClaim&) = delete;

 private:
  void lock(const std::filesystem::path& folder);
  void release();

  std::vector<std::filesystem::path> made_;  // innermost first
  std::filesystem::path file_;
  int descriptor_ = -1;
};

}  // namespace warmstart
