#include "host/run/job.hpp"

#include "host/bad_input.hpp"
#include "host/config/examples.hpp"
#include "host/models/score/integrand.hpp"
#include "host/render/page.hpp"
#include "host/run/checkpoint.hpp"
#include "host/run/older_runs.hpp"
#include "host/run/sweep.hpp"
#include "host/runtime/backends.hpp"
#include "host/runtime/machine.hpp"

namespace warmstart {
namespace {

namespace fs = std::filesystem;

constexpr double kCheckpointSeconds = 30;

/// Writes a checkpoint when the run reports progress and one is due, or when that report throws.
class CheckpointWriter {
 public:
  CheckpointWriter(const OutputOptions& output, Entries settings)
      : output_(output),
        file_(output.folder / kCheckpointFile),
        settings_(std::move(settings)),
        interval_(output.seconds.value_or(kCheckpointSeconds)) {
    if (!output.resume || !fs::exists(file_)) return;
    Checkpoint saved = read_checkpoint(file_, settings_);
    format = saved.format;
    checkpoints.restore(std::move(saved.state));
  }

  void report(const decltype(RunOptions::progress)& shown, const std::string& stage, double share) {
    try {
      if (shown) shown(stage, share);
    } catch (...) {
      save();
      throw;
    }
    if (since_.seconds() >= interval_) save();
  }

  void save() {
    const Stopwatch saving;
    write_checkpoint(file_, settings_, checkpoints.snapshot(), format);
    // Saving takes at most a fiftieth of the run.
    if (!output_.seconds) interval_ = std::max(kCheckpointSeconds, 50 * saving.seconds());
    since_ = {};
  }

  Checkpoints checkpoints;
  int format = kCheckpointFormat;  // a run keeps the one that it began with

 private:
  const OutputOptions& output_;
  fs::path file_;
  Entries settings_;
  double interval_;
  Stopwatch since_;
};

/// The stamp of the settings in the folder: its checkpoint's, or else the last line of config.toml.
std::string saved_stamp(const fs::path& folder) {
  if (fs::exists(folder / kCheckpointFile))
    return stamp_of(checkpoint_settings(folder / kCheckpointFile));
  if (!fs::exists(folder / kConfigFile)) return "";
  const std::string settings = io::read_file(folder / kConfigFile, available_memory());
  return settings.substr(settings.rfind('\n', settings.size() - 2) + 1);
}

/// The fingerprint to compare with the folder's. Earlier releases put a file's checksum in place of
/// any text that names a file, even a keyword, and their runs must still match.
Entries settings_to_match(const Command& command, const Config& config,
                          const OutputOptions& output) {
  Entries settings = fingerprint(command.name, config, &command.keys);
  if (!output.resume) return settings;
  Entries older = fingerprint(command.name, config, nullptr);
  return older != settings && saved_stamp(output.folder) == stamp_of(older) ? older : settings;
}

/// A job that is queued again after its end must neither repeat the work nor replace another run.
std::optional<FinishedRun> finished_run(const fs::path& folder, const std::string& stamp,
                                        const char* what) {
  if (fs::exists(folder / kCheckpointFile) || !fs::exists(folder / kResultFile))
    return std::nullopt;
  if (saved_stamp(folder) != stamp) {
    throw bad_input(
        "{} holds a finished run whose {} differ, as its {} shows; choose another folder, or "
        "replace it with --force",
        folder.string(), what, kConfigFile);
  }
  return FinishedRun{.result = read_result(folder), .saved = true};
}

}  // namespace

BackendChoice backend_choice(const std::string& name) {
  if (name == "cpu") return BackendChoice::kCpu;
  if (name == "cuda") return BackendChoice::kCuda;
  if (name == "auto") return BackendChoice::kAuto;
  throw bad_input("there is no backend {}; give auto, cpu or cuda", name);
}

std::string_view example_text(const std::string& name) {
  Names known;
  for (const Example& example : examples()) {
    if (example.name == name || name == std::string(example.name) + ".toml") return example.text;
    known.push_back(example.name);
  }
  throw bad_input("there is no example {}; {}", name, suggestion(name, known));
}

FinishedRun run_command(const Command& command, Config config, const RunOptions& options) {
  Session session = *options.session;
  if (!command.resumes) session.checkpoints = nullptr;
  RunOptions own = options;
  own.session = &session;
  FinishedRun finished = command.run(std::move(config), own);
  options.session->backend = session.backend;
  for (const std::string& warning : finished.config.warnings)
    finished.result["warnings"].push_back(warning);
  return finished;
}

FinishedRun run_job(const Command& command, Config config, const OutputOptions& output,
                    RunOptions run, Team* team) {
  Session session{.backend = nullptr, .team = team};
  run.session = &session;
  const bool sweep = config.root.contains("sweep");
  std::vector<std::string> files{kResultFile, kConfigFile, render::kPageFile, kSweepFile};
  files.insert(files.end(), command.files.begin(), command.files.end());
  std::shared_ptr<FolderClaim> claim;
  std::string stamp;
  std::optional<CheckpointWriter> writer;
  if (!output.folder.empty())
    claim = std::make_shared<FolderClaim>(output.folder, files, output.force || output.resume);
  if (claim && !command.keys.empty()) {
    Entries settings = settings_to_match(command, config, output);
    stamp = stamp_of(settings);
    const char* what = config.network ? "weights, loss, data or settings" : "settings";
    if (std::optional<FinishedRun> earlier =
            output.resume ? finished_run(output.folder, stamp, what) : std::nullopt) {
      earlier->claim = claim;
      return std::move(*earlier);
    }
    session.checkpoints = &writer.emplace(output, std::move(settings)).checkpoints;
    if (writer->format == 1) pin_estimator_of_format_1(command, config);
    run.progress = [&kept = *writer, shown = run.progress](const std::string& stage, double share) {
      kept.report(shown, stage, share);
    };
  }
  const auto save_if_frozen = [&] {
    if (writer && writer->checkpoints.frozen()) writer->save();
  };
  FinishedRun finished = [&] {
    try {
      return sweep ? run_sweep(command, std::move(config), output.folder, run)
                   : run_command(command, std::move(config), run);
    } catch (...) {
      save_if_frozen();
      throw;
    }
  }();
  save_if_frozen();
  finished.result["command"] = command.name;
  finished.result["files"] = Json::array();
  finished.stamp = stamp;
  finished.allowed_files = files;
  finished.claim = claim;
  return finished;
}

void serve_jobs(const Command& command, Team& team, RunOptions run) {
  Session session;
  run.session = &session;
  SumsServer sums;
  std::optional<Grid> grid;
  team.serve([&](const Entries& request) {
    // Another kind of device than rank 0's would give other bits.
    run.backend = backend_choice(request.at("backend"));
    const auto backend = backend_for(run);
    if (!request.contains("point")) return sums.answer(*backend, request);
    share_memory_among(team.place().local_size);
    return answer_point(command, grid, request, run);
  });
}

}  // namespace warmstart
