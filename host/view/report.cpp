#include "host/view/report.hpp"

#include <fmt/ranges.h>

#include <fstream>

#include "host/bad_input.hpp"
#include "host/run/checkpoint.hpp"
#include "host/runtime/machine.hpp"
#include "host/view/parts.hpp"
#include "host/view/short_paths.hpp"
#include "host/view/sweep_page.hpp"
#include "host/warn.hpp"

namespace warmstart::view {
namespace {

/// `first` is the result itself, or a sweep's first point that gave one.
std::string method_text(const View& view, const Json& result, const Json& first) {
  std::vector<std::string> parts{"warmstart " + text(result, "version")};
  const auto add = [&](const char* before, const Json& value, const std::string& after) {
    if (!value.is_null()) parts.push_back(before + text(value) + after);
  };
  add("", optional(result, "method"), " method");
  if (number(optional(result, "samples")) > 0)
    parts.push_back(shown(result, "samples") + " " +
                    (is_of_network(result) ? "batches" : view.samples_are));
  add("", optional(result, "precision"), " precision");
  add("", optional(result, "sampler"), " sampler");
  add("seed ", optional(result, "seed"), "");
  if (has_value(result, "seconds"))
    parts.push_back(Cell::number(number(result, "seconds"), 3).plain() + " s");
  add("", optional(first, "device"), "");
  return fmt::format("{}.", fmt::join(parts, ", "));
}

Page make_page(const Command& command, const SavedRun& run) {
  const std::string settings = run.file(kConfigFile).value_or("");
  const ShortPaths paths(settings, command.keys);
  const std::optional<Json> shortened = paths.points(optional(run.result, "points"));
  const Json& points = shortened ? *shortened : optional(run.result, "points");
  const auto sound = std::find_if(points.begin(), points.end(), gave_result);
  const Json& first = sound == points.end() ? run.result : *sound;
  const View& view = *command.view;
  Page page;
  page.title = view.title + (points.empty() ? "" : " sweep");
  page.method = method_text(view, run.result, first);
  page.command = fmt::format("warmstart {} {}", command.name, kConfigFile);
  // A settings file that an editor has saved in another encoding must not spoil the page.
  page.settings = Json::parse(json_text(paths.text(settings)));
  if (has_value(run.result, "failure")) warn(page.warnings, "{}", text(run.result, "failure"));
  for (const Json& warning : required(run.result, "warnings"))
    warn(page.warnings, "{}", paths.text(text(warning)));
  if (points.empty()) {
    view.page(run, page);
  } else if (view.sweep_page != nullptr) {
    view.sweep_page(points, command.keys, page);
  } else {
    SweepPage sweep(points, command.keys, view.fields, page);
    sweep.fill_ranked();
  }
  return page;
}

}  // namespace

SavedRun open_run(const std::filesystem::path& folder) {
  if (!std::filesystem::exists(folder / kResultFile)) {
    throw bad_input("{} holds {}", folder.string(),
                    std::filesystem::exists(folder / kCheckpointFile)
                        ? "an unfinished run; finish it with --resume"
                        : "no result.json; give a folder that --out wrote");
  }
  const auto mark = [file = folder / kResultFile] {
    return std::filesystem::exists(file)
               ? std::hash<std::string>()(io::read_file(file, available_memory() / 10))
               : 0;
  };
  // A new run removes the result before it replaces any other file.
  const std::size_t opened = mark();
  const auto check = [=] {
    if (mark() == opened) return;
    throw bad_input("the run in {} was replaced or removed after it was loaded; load it again",
                    folder.string());
  };
  const auto file = [=](const std::string& name) {
    std::optional<std::string> bytes;
    if (std::filesystem::exists(folder / name))
      bytes = io::read_file(folder / name, available_memory() / 1.5);
    check();
    return bytes;
  };
  const auto stream = [=](const std::string& name) {
    std::unique_ptr<std::istream> in;
    if (std::filesystem::exists(folder / name))
      in = std::make_unique<std::ifstream>(folder / name, std::ios::binary);
    check();
    if (in && !*in)
      throw bad_input("cannot open {}; check its permissions", (folder / name).string());
    return in;
  };
  return {read_result(folder), file, stream};
}

Page page_of(const Command& command, const SavedRun& run) try {
  const kernels::SerialBlas serial;
  return make_page(command, run);
} catch (const Json::exception& error) {
  throw bad_input("{} is damaged ({}); run it again with --force", kResultFile, error.what());
}

void save_with_report(const Command& command, const std::filesystem::path& folder,
                      FinishedRun& finished) {
  if (finished.saved && std::filesystem::exists(folder / render::kPageFile)) return;
  save_run(folder, finished);
  try {
    if (const auto kept = replace_report(folder, page_of(command, open_run(folder)).files()))
      finished.result["warnings"].push_back(*kept);
  } catch (const std::exception& error) {
    throw std::runtime_error(
        fmt::format("the run is saved, but its report is not: {}; try warmstart report {}",
                    error.what(), folder.string()));
  }
}

}  // namespace warmstart::view
