#include "host/run/run_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "host/bad_input.hpp"
#include "host/render/page.hpp"
#include "host/run/checkpoint.hpp"
#include "host/run/finished_run.hpp"
#include "host/runtime/machine.hpp"

namespace warmstart {
namespace {

namespace fs = std::filesystem;

/// What a result's command writes beside the result, the settings and the report.
std::set<std::string> command_files(const Json& result, const toml::table& settings) {
  if (result.contains("points")) return {"sweep.csv"};
  if (result.contains("tables")) return {"pairs.csv"};
  std::set<std::string> names;
  const auto has = [&](const char* name) { return result.contains(Json::json_pointer(name)); };
  const auto add_if = [&](bool written, std::initializer_list<const char*> files) {
    if (written) names.insert(files.begin(), files.end());
  };
  if (has("/eigenvalues")) {
    const bool whole = !has("/lanczos") && result.at("parameters") <= kMostSavedParameters;
    add_if(true, {"gradient.npy"});
    add_if(!result.at("gradient").at("stderr").is_null(), {"gradient_stderr.npy"});
    add_if(has("/lanczos"), {"density.csv"});
    add_if(whole, {"hessian.npy"});
    add_if(whole && has("/squared"), {"squared.npy", "cross.npy"});
  }
  add_if(has("/radius"), {"directions.npy"});
  add_if(has("/radius/worst"), {"worst_direction.npy"});
  add_if(has("/scan"), {"landscape.csv"});
  add_if(has("/network"), {"history.csv"});
  add_if(has("/curve"), {"curve.csv"});
  add_if(has("/kernel"), {"outputs.npy", "weights.npy", "signs.npy", "ntk.npy", "ntk_final.npy"});
  if (has("/network")) return names;

  add_if(has("/pretrain") || has("/fewshot"), {"basis.npy", "means.npy", "history.csv"});
  add_if(has("/pretrain") && has("/fewshot"), {"pretrained_basis.npy", "pretrained_means.npy"});
  const bool samples =
      has("/mean_square") || has("/pretrain/generated") || has("/fewshot/generated");
  add_if(samples, {"samples.npy"});
  add_if(samples && settings["sample"]["image"], {"samples.png"});
  return names;
}

void refuse_earlier_run(const fs::path& folder) {
  if (fs::exists(folder / kCheckpointFile)) {
    throw bad_input(
        "--out {} holds an unfinished run; add --resume to go on with it, or --force to start "
        "again",
        folder.string());
  }
  const std::vector<std::string> names = run_files();
  const auto held = std::find_if(names.rbegin(), names.rend(), [&](const std::string& name) {
    return fs::exists(folder / name);
  });
  if (held == names.rend()) return;
  throw bad_input("--out {} already holds {}; choose another folder, or add --force to replace it",
                  folder.string(), *held);
}

}  // namespace

std::vector<std::string> run_files() {
  std::vector<std::string> names{"input.radius.directions.npy", "input.scan.x.direction.npy",
                                 "input.scan.y.direction.npy"};
  for (const char* table : {"data", "source", "target", "model"}) {
    for (const char* key : {"basis", "means", "weights", "points", "held_out"}) {
      names.push_back(fmt::format("input.{}.{}.npy", table, key));
    }
  }
  for (const char* key : {"task.inputs", "task.inputs.spectrum", "task.inputs.covariance",
                          "task.source", "task.target", "task.labels", "task.covariance",
                          "task.held_out", "network.weights", "network.signs", "pretrain.inputs"}) {
    names.push_back(fmt::format("input.{}.npy", key));
  }
  names.insert(names.end(), {"outputs.npy",
                             "weights.npy",
                             "signs.npy",
                             "ntk.npy",
                             "ntk_final.npy",
                             "curve.csv",
                             "pairs.csv",
                             "gradient.npy",
                             "gradient_stderr.npy",
                             "hessian.npy",
                             "squared.npy",
                             "cross.npy",
                             "basis.npy",
                             "means.npy",
                             "pretrained_basis.npy",
                             "pretrained_means.npy",
                             "history.csv",
                             "samples.npy",
                             "samples.png",
                             "directions.npy",
                             "worst_direction.npy",
                             "landscape.csv",
                             "density.csv",
                             "sweep.csv",
                             render::kPageFile,
                             kConfigFile,
                             kResultFile});
  return names;
}

std::set<std::string> files_of_run(const fs::path& folder) {
  if (!fs::exists(folder / kResultFile)) return {};
  std::string text;
  toml::table settings;
  try {
    text = io::read_file(folder / kConfigFile, available_memory());
    settings = parse_config(text, kConfigFile).root;
  } catch (const std::invalid_argument&) {
    // The run then counts as having no inputs and no picture.
  }
  std::set<std::string> names;
  try {
    const Json result = read_result(folder);
    names = command_files(result, settings);
    if (!result.contains("claims")) names.insert(kConfigFile);
  } catch (const std::invalid_argument&) {
    return {};
  } catch (const Json::exception&) {
    return {};
  }
  names.insert({kResultFile, render::kPageFile});
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    const std::string name = file.path().filename();
    if (name.starts_with("input.") && text.find("'" + name + "'") != std::string::npos)
      names.insert(name);
  }
  return names;
}

std::string set_aside(const fs::path& file) {
  for (int n = 1;; ++n) {
    fs::path kept = file;
    kept.replace_extension(
        fmt::format("kept{}{}", n == 1 ? "" : fmt::format("-{}", n), file.extension().string()));
    if (fs::exists(fs::symlink_status(kept))) continue;
    fs::rename(file, kept);
    return fmt::format("no earlier run wrote {}, so it was kept as {}", file.string(),
                       kept.filename().string());
  }
}

FolderClaim::FolderClaim(const fs::path& folder, bool force) {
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
    if (!force) refuse_earlier_run(folder);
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
