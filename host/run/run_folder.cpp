#include "host/run/run_folder.hpp"

#include <algorithm>

#include <sstream>
#include "host/bad_input.hpp"
#include "host/io/array.hpp"
#include "host/render/page.hpp"
#include "host/run/checkpoint.hpp"
#include "host/run/ledger.hpp"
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

/// The page, and the files that it or the ledger lists. Neither may lead out of the folder.
std::set<std::string> files_of_report(const fs::path& folder, const Ledger& ledger) {
  std::set<std::string> names = ledger.names();
  for (const std::string& name : render::listed_files(folder)) names.insert(name);
  std::erase_if(names, [&](const std::string& name) {
    return name != render::kPageFolder + fs::path(name).filename().string() ||
           fs::is_directory(folder / name);
  });
  names.insert(render::kPageFile);
  return names;
}

/// These may be removed, so an edited list must not lead out of its folder.
void keep_plain_names(std::set<std::string>& names, const fs::path& folder) {
  std::erase_if(names, [&](const std::string& name) {
    return name.find('/') != std::string::npos || fs::is_directory(folder / name);
  });
}

}  // namespace

Json read_result(const fs::path& folder) {
  const std::string name = (folder / kResultFile).string();
  Json result = Json::parse(io::read_file(name, available_memory() / 10), nullptr, false);
  if (!optional(result, "format").is_number_integer()) {
    throw bad_input("{} is damaged, or is not a result of warmstart; run it again with --force",
                    name);
  }
  if (const Json& format = required(result, "format"); format > kResultFormat)
    throw bad_input("{} has format {}, from a later release; use that one", name, text(format));
  return result;
}

std::set<std::string> files_of_run(const fs::path& folder) try {
  const Json result = read_result(folder);
  if (!has_value(result, "files")) return files_of_older_run(folder, result);
  auto names = required(result, "files").get<std::set<std::string>>();
  keep_plain_names(names, folder);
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

std::optional<std::string> RunFolder::commit(const toml::table& needed) {
  for (const auto& file : files_) {
    if (fs::is_directory(folder_ / file.first))
      throw std::runtime_error(
          fmt::format("cannot write {}, which is a folder", (folder_ / file.first).string()));
  }
  Ledger ledger(folder_);
  std::set<std::string> earlier = ledger.names();
  earlier.merge(files_of_run(folder_));
  keep_plain_names(earlier, folder_);
  earlier.merge(files_of_report(folder_, ledger));

  // The result goes first and comes last, so a folder that has one is never a mix of two runs.
  ledger.remove(kResultFile);
  for (const std::string& name : earlier) {
    if (!files_.contains(name) && !names_file(needed, folder_ / name)) ledger.remove(name);
  }
  std::error_code ignored;
  fs::remove(folder_ / render::kPageFolder, ignored);  // if that has left it empty
  for (auto& file : files_) {
    if (file.first != kResultFile) ledger.replace(file.first, file.second);
  }
  ledger.replace(kResultFile, files_.at(kResultFile));
  ledger.compact();
  fs::remove(folder_ / kCheckpointFile);
  // A killed run can leave a NAME.PID.part behind.
  std::vector<std::string> ours = allowed_;
  for (const auto& file : files_) ours.push_back(file.first);
  ours.insert(ours.end(), {kCheckpointFile, kUnfinishedSweepFile, kLedgerFile});
  for (const fs::path& file : std::vector<fs::path>(fs::directory_iterator(folder_), {})) {
    if (file.extension() == ".part" && std::ranges::count(ours, file.stem().stem().string()) > 0)
      fs::remove(file);
  }
  return ledger.warning();
}

std::optional<std::string> replace_report(const fs::path& folder,
                                          const std::map<std::string, std::string>& files) {
  std::map<std::string, io::PendingFile> pending;
  for (const auto& file : files) {
    fs::create_directories((folder / file.first).parent_path());
    pending.try_emplace(file.first, folder / file.first,
                        [&](std::ostream& out) { out << file.second; });
  }
  Ledger ledger(folder);
  for (const std::string& name : files_of_report(folder, ledger)) {
    if (!pending.contains(name)) ledger.remove(name);
  }
  // A folder that has the page has its figures too.
  for (auto& file : pending) {
    if (file.first != render::kPageFile) ledger.replace(file.first, file.second);
  }
  ledger.replace(render::kPageFile, pending.at(render::kPageFile));
  ledger.compact();
  return ledger.warning();
}

}  // namespace warmstart
