#include "host/run/folder_claim.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <cerrno>
#include "host/bad_input.hpp"
#include "host/run/checkpoint.hpp"

namespace warmstart {
namespace {

namespace fs = std::filesystem;

void refuse_earlier_run(const fs::path& folder, const std::vector<std::string>& files) {
  if (fs::exists(folder / kCheckpointFile)) {
    throw bad_input(
        "--out {} holds an unfinished run; add --resume to go on with it, or --force to start "
        "again",
        folder.string());
  }
  for (const std::string& name : files) {
    if (!fs::exists(folder / name)) continue;
    throw bad_input(
        "--out {} already holds {}; choose another folder, or add --force to replace it",
        folder.string(), name);
  }
}

}  // namespace

FolderClaim::FolderClaim(const fs::path& folder, const std::vector<std::string>& files,
                         bool force) {
  std::error_code ignored;
  fs::path existing = fs::absolute(folder, ignored);
  // No folder can be made in place of a broken link, or under a name that cannot be looked up.
  while (existing.has_relative_path() &&
         fs::symlink_status(existing, ignored).type() == fs::file_type::not_found) {
    made_.push_back(existing);
    existing = existing.parent_path();
  }
  fs::create_directories(folder, ignored);
  try {
    lock(folder);
    if (descriptor_ < 0) {
      throw bad_input("--out {}: {} is not a folder that can be written; choose another",
                      folder.string(), existing.string());
    }
    if (!force) refuse_earlier_run(folder, files);
  } catch (...) {
    release();
    throw;
  }
}

/// A file system without locks lets every run through.
void FolderClaim::lock(const fs::path& folder) {
  file_ = fs::absolute(folder) / ".warmstart.lock";
  while ((descriptor_ = open(file_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) >= 0) {
    const bool taken = flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    // A run that ended just now may have removed the file that was opened.
    struct stat status {};
    if (!taken && fstat(descriptor_, &status) == 0 && status.st_nlink > 0) return;
    close(std::exchange(descriptor_, -1));
    if (taken) {
      throw bad_input("--out {} is in use by another run; choose another folder, or wait for it",
                      folder.string());
    }
  }
}

void FolderClaim::release() {
  if (descriptor_ >= 0) {
    unlink(file_.c_str());
    close(descriptor_);
  }
  for (const fs::path& folder : made_) rmdir(folder.c_str());
}

}  // namespace warmstart
