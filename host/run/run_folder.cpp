#include "host/run/run_folder.hpp"

#include <algorithm>

#include <sstream>
#include "host/bad_input.hpp"
#include "host/io/array.hpp"
#include "host/render/page.hpp"
#include "host/run/checkpoint.hpp"
#include "host/run/older_runs.hpp"
#include "host/runtime/machine.hpp"

namespace warmstart {
namespace {

namespace fs = std::filesystem;

/// Whether any string in `node` is a path of `file`.
bool names_file(const toml::node& node, const fs::path& file) {
  if (const toml::table* table = node.as_table()) {
    return std::ranges::any_of(*table,
                               [&](const auto& entry) { return names_file(entry.second, file); });
  }
  if (const toml::array* list = node.as_array()) {
    return std::ranges::any_of(*list,
                               [&](const toml::node& entry) { return names_file(entry, file); });
  }
  std::error_code ignored;
  return node.is_string() && fs::equivalent(node.as_string()->get(), file, ignored);
}

}  // namespace

Json read_result(const fs::path& folder) {
  const std::string name = (folder / kResultFile).string();
  Json result = Json::parse(io::read_file(name, available_memory() / 10), nullptr, false);
  if (!result.is_object() || !result.value("format", Json()).is_number_integer()) {
    throw bad_input("{} is damaged, or is not a result of warmstart; run it again with --force",
                    name);
  }
  if (result["format"] > kResultFormat)
    throw bad_input("{} has format {}, from a later release; use that one", name,
                    result["format"].dump());
  return result;
}

std::set<std::string> files_of_run(const fs::path& folder) try {
  const Json result = read_result(folder);
  if (!result.contains("files")) return files_of_older_run(folder, result);
  auto names = result["files"].get<std::set<std::string>>();
  // These may be removed, so an edited result must not lead out of its folder.
  std::erase_if(names, [&](const std::string& name) {
    return name.find('/') != std::string::npos || fs::is_directory(folder / name);
  });
  return names;
} catch (const std::invalid_argument&) {
  return {};
} catch (const Json::exception&) {
  return {};
}

void RunFolder::add(const std::string& name, const std::function<void(std::ostream&)>& write) {
  if (!name.starts_with("input.") && std::ranges::count(allowed_, name) == 0)
    throw std::logic_error("unlisted file " + name);
  if (folder_.empty()) {
    if (name.starts_with("input.")) return;  // the caller has those
    std::ostringstream bytes;
    write(bytes);
    held[name] = std::move(bytes).str();
    return;
  }
  files_.try_emplace(name, folder_ / name, write);
}

void RunFolder::add_text(const std::string& name, const std::string& text) {
  add(name, [&](std::ostream& out) { out << text; });
}

void RunFolder::add_matrix(const std::string& name, const Matrix& values) {
  add(name, [&](std::ostream& out) {
    io::write_npy(out, {values.data(), values.data() + values.size()},
                  {values.rows(), values.cols()});
  });
}

void RunFolder::add_vector(const std::string& name, const Vector& values) {
  add(name, [&](std::ostream& out) {
    io::write_npy(out, {values.data(), values.data() + values.size()}, {values.size()});
  });
}

std::set<std::string> RunFolder::names() const {
  std::set<std::string> names;
  for (const auto& file : files_) names.insert(file.first);
  return names;
}

std::vector<std::string> RunFolder::commit(const toml::table& needed) {
  std::set<std::string> earlier = files_of_run(folder_);
  // A sweep writes its table as it goes, so this one or an unfinished one may have left it.
  if (fs::exists(folder_ / kSweepFile) &&
      (files_.contains(kSweepFile) || checkpoint_is_of_sweep(folder_ / kCheckpointFile)))
    earlier.insert(kSweepFile);
  for (const auto& file : files_) {
    if (fs::is_directory(folder_ / file.first))
      throw std::runtime_error(
          fmt::format("cannot write {}, which is a folder", (folder_ / file.first).string()));
  }
  render::remove_page(folder_);
  std::vector<std::string> warnings;
  const auto spare = [&](const std::string& name) {
    if (!earlier.contains(name) && fs::exists(fs::symlink_status(folder_ / name)))
      warnings.push_back(set_aside(folder_ / name));
  };
  spare(render::kPageFile);
  for (const auto& file : files_) spare(file.first);

  // The result goes first and comes last, so a folder that has one is never a mix of two runs.
  fs::remove(folder_ / kResultFile);
  for (const std::string& name : earlier) {
    if (!files_.contains(name) && !names_file(needed, folder_ / name)) fs::remove(folder_ / name);
  }
  for (auto& file : files_) {
    if (file.first != kResultFile) file.second.commit();
  }
  files_.at(kResultFile).commit();
  fs::remove(folder_ / kCheckpointFile);
  // A killed run can leave a NAME.PID.part behind.
  std::vector<std::string> ours = allowed_;
  for (const auto& file : files_) ours.push_back(file.first);
  ours.emplace_back(kCheckpointFile);
  for (const fs::path& file : std::vector<fs::path>(fs::directory_iterator(folder_), {})) {
    if (file.extension() == ".part" && std::ranges::count(ours, file.stem().stem().string()) > 0)
      fs::remove(file);
  }
  return warnings;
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

}  // namespace warmstart
