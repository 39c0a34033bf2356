#include "host/run/finished_run.hpp"

#include <fmt/format.h>

#include <charconv>
#include <sstream>

#include "host/render/page.hpp"
#include "kernels/blas.hpp"

namespace warmstart {
namespace {

namespace fs = std::filesystem;

/// Copies each matrix that came from a file into the run, which then repeats wherever it is moved.
toml::table with_own_inputs(const Config& config, RunFolder& folder) {
  toml::table root = config.root;
  for (const auto& input : config.inputs) {
    const std::string name = fmt::format("input.{}.npy", input.first);
    folder.add_matrix(name, *input.second);
    set_value(root, input.first, toml::value(name));
  }
  return root;
}

/// toml++ prints 0.3 as 0.29999999999999999. The shortest digits give the same number.
std::string settings_text(const toml::table& root) {
  const std::string text = (std::ostringstream() << root).str();
  std::string out;
  for (std::size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find_first_of(" ,\n'\"", start), text.size());
    if (text[end] == '\'' || text[end] == '"') end = std::min(text.find('\n', end), text.size());
    double value = 0;
    const bool real = end - start > 16 && text.find('.', start) < end &&
                      std::from_chars(&text[start], &text[end], value).ptr == &text[end] &&
                      value != std::round(value);
    out +=
        real ? fmt::format("{}", value) + text.substr(end, 1) : text.substr(start, end + 1 - start);
  }
  return out;
}

/// All but the result. Returns the settings as they are saved.
toml::table add_all_files(const FinishedRun& finished, RunFolder& run) {
  const kernels::SerialBlas serial;
  toml::table settings = with_own_inputs(finished.config, run);
  if (!finished.config.root.empty()) {
    const std::string config = settings_text(settings);
    // A sweep has no inputs of its own, and names the arrays that it was given.
    for (const auto& array : finished.config.arrays) {
      if (config.find(array.first) != std::string::npos) run.add_matrix(array.first, *array.second);
    }
    run.add_text(kConfigFile, config + "\n\n" + finished.stamp);
  }
  if (finished.files) finished.files(run, finished.result);
  return settings;
}

}  // namespace

void save_run(const fs::path& folder, FinishedRun& finished) {
  if (finished.saved) return;
  fs::create_directories(folder);
  RunFolder run(folder, finished.allowed_files);
  const toml::table settings = add_all_files(finished, run);
  std::set<std::string> names = run.names();
  names.insert({kResultFile, render::kPageFile});
  finished.result["files"] = names;
  run.add_text(kResultFile, json_text(finished.result, 2) + "\n");
  // Some runs have no copies of their input files, which may be the earlier run's.
  if (const std::optional<std::string> warning = run.commit(settings))
    finished.result["warnings"].push_back(*warning);
}

std::map<std::string, std::string> files_in_memory(const FinishedRun& finished) {
  RunFolder run("", finished.allowed_files);
  add_all_files(finished, run);
  run.add_text(kResultFile, json_text(finished.result, 2) + "\n");
  return std::move(run.held);
}

}  // namespace warmstart
