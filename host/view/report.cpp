#include "host/view/report.hpp"

#include <algorithm>
#include <fstream>

#include "host/bad_input.hpp"
#include "host/run/checkpoint.hpp"
#include "host/run/paths.hpp"
#include "host/runtime/machine.hpp"
#include "host/view/sweep_page.hpp"

namespace warmstart::view {
namespace {

/// A report is for sharing, and the folders above a run's input files are no part of its result.
/// This takes off the folders that the absolute paths in a run's settings have in common.
class ShortPaths {
 public:
  /// `settings` is a run's config.toml.
  ShortPaths(const std::string& settings, const Keys& keys) {
    toml::table root;
    try {
      root = parse_config(settings, "the settings").root;
    } catch (const std::invalid_argument&) {
      return;  // edited settings must not spoil the page
    }
    for_each_path(root, keys, [&](const std::string& /*key*/, const std::string& path) {
      const std::size_t top = path.find('/', 1);
      if (!path.starts_with('/') || top == std::string::npos) return;
      const auto found = std::ranges::find_if(folders_, [&](const std::string& folder) {
        return folder.starts_with(path.substr(0, top + 1));
      });
      std::string& folder = found != folders_.end() ? *found : folders_.emplace_back(path);
      folder.erase(std::ranges::mismatch(folder, path).in1, folder.end());
      folder.erase(folder.rfind('/') + 1);
    });
  }

  [[nodiscard]] std::string text(const std::string& whole) const {
    std::string out;
    for (std::size_t at = 0; at < whole.size(); ++at) {
      if (at == 0 || whole[at - 1] == ' ' || whole[at - 1] == '\'' || whole[at - 1] == '"') {
        const auto folder = std::ranges::find_if(folders_, [&](const std::string& each) {
          return whole.compare(at, each.size(), each) == 0;
        });
        if (folder != folders_.end()) at += folder->size();
      }
      out.append(whole, at, 1);
    }
    return out;
  }

  /// Absent if nothing changes, or if two points would get the same settings.
  [[nodiscard]] std::optional<Json> points(const Json& whole) const {
    if (folders_.empty() || whole.empty()) return std::nullopt;
    Json points = whole;
    shorten(points);
    const auto distinct = [](const Json& all) {
      std::set<std::string> settings;
      for (const Json& point : all) settings.insert(json_text(required(point, "settings")));
      return settings.size();
    };
    if (distinct(points) < distinct(whole)) return std::nullopt;
    return std::optional<Json>(std::in_place, std::move(points));
  }

 private:
  void shorten(Json& json) const {
    if (json.is_string()) json = text(json.get_ref<const std::string&>());
    if (!json.is_structured()) return;
    for (Json& inner : json) shorten(inner);
  }

  std::vector<std::string> folders_;  // one for each folder at the root, with a / at each end
};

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
