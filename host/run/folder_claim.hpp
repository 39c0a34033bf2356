// Who may write to the folder that --out names.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace warmstart {

/// The right to write a folder, which one run holds at a time. The system takes it back from a run
/// that dies.
class FolderClaim {
 public:
  /// Throws std::invalid_argument if the folder cannot be written, if another run holds it, or if
  /// it has a checkpoint or one of `files`, and `force` is not set.
  FolderClaim(const std::filesystem::path& folder, const std::vector<std::string>& files,
              bool force);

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
