#include "host/run/job.hpp"

#include "host/bad_input.hpp"
#include "host/commands/table.hpp"
#include "host/models/mixture/integrand.hpp"
#include "host/run/checkpoint.hpp"
#include "host/run/examples.hpp"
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
    if (output.resume && fs::exists(file_)) checkpoints.restore(read_checkpoint(file_, settings_));
  }

  void report(const std::function<void()>& progress) {
    try {
      progress();
    } catch (...) {
      save();
      throw;
    }
    if (since_.seconds() >= interval_) save();
  }

  Checkpoints checkpoints;

 private:
  void save() {
    const Stopwatch saving;
    write_checkpoint(file_, settings_, checkpoints.snapshot());
    if (!output_.seconds) interval_ = std::max(kCheckpointSeconds, 50 * saving.seconds());
    since_ = {};
  }

  const OutputOptions& output_;
  fs::path file_;
  Entries settings_;
  double interval_;
  Stopwatch since_;
};

/// A job that is queued again after its end must neither repeat the work nor replace another run.
std::optional<FinishedRun> finished_run(const fs::path& folder, const std::string& stamp) {
  if (fs::exists(folder / kCheckpointFile) || !fs::exists(folder / kResultFile))
    return std::nullopt;
  if (!fs::exists(folder / kConfigFile) ||
      !io::read_file(folder / kConfigFile, available_memory()).ends_with(stamp)) {
    throw bad_input(
        "{} holds a finished run whose settings differ, as its {} shows; choose another folder, or "
        "replace it with --force",
        folder.string(), kConfigFile);
  }
  FinishedRun finished{read_result(folder), {}, {}, ""};
  finished.failure = finished.result.value("failure", "");
  finished.saved = true;
  return finished;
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

namespace {

FinishedRun dispatch(const std::string& command, Config config, const RunOptions& run) {
  if (command == "hessian") return hessian_command(std::move(config), run);
  if (command == "train") return train_command(std::move(config), run);
  if (command == "finetune") return finetune_command(std::move(config), run);
  // The others start again when they are resumed.
  Session session = *run.session;
  session.checkpoints = nullptr;
  RunOptions plain = run;
  plain.session = &session;
  FinishedRun finished =
      (command == "sample" ? sample_command : landscape_command)(std::move(config), plain);
  run.session->backend = session.backend;
  return finished;
}

}  // namespace

FinishedRun run_command(const std::string& command, Config config, const RunOptions& run) {
  FinishedRun finished = dispatch(command, std::move(config), run);
  for (const std::string& warning : finished.config.warnings)
    finished.result["warnings"].push_back(warning);
  return finished;
}

FinishedRun run_job(const std::string& command, Config config, const OutputOptions& output,
                    RunOptions run, Team* team) {
  Session session{nullptr, team, nullptr};
  run.session = &session;
  std::string stamp;
  std::shared_ptr<FolderClaim> claim;
  std::optional<CheckpointWriter> writer;
  if (!output.folder.empty()) {
    claim = std::make_shared<FolderClaim>(output.folder, output.force || output.resume);
    Entries settings = fingerprint(command, config);
    stamp = stamp_of(settings);
    if (output.resume) {
      if (std::optional<FinishedRun> finished = finished_run(output.folder, stamp)) {
        finished->claim = claim;
        return std::move(*finished);
      }
    }
    session.checkpoints = &writer.emplace(output, std::move(settings)).checkpoints;
    run.progress = [&kept = *writer, shown = run.progress](const std::string& stage, double share) {
      kept.report([&] {
        if (shown) shown(stage, share);
      });
    };
  }
  FinishedRun finished = config.root.contains("sweep")
                             ? run_sweep(command, std::move(config), output.folder, run)
                             : run_command(command, std::move(config), run);
  finished.stamp = stamp;
  finished.claim = claim;
  return finished;
}

void serve_jobs(Team& team, RunOptions run) {
  Session session;
  run.session = &session;
  SumsServer sums;
  PointServer points;
  team.serve([&](const Entries& request) {
    // Another kind of device than rank 0's would give other bits.
    run.backend = backend_choice(request.at("backend"));
    const auto backend = backend_for(run);
    if (request.contains("point")) share_memory_among(team.place().local_size);
    return request.contains("point") ? points.answer(request, run) : sums.answer(*backend, request);
  });
}

}  // namespace warmstart
