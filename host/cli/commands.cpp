#include "host/cli/commands.hpp"

#include <fmt/format.h>

#include <cstdio>

#include "host/cli/progress.hpp"
#include "host/cli/signals.hpp"
#include "host/commands/doctor/doctor.hpp"
#include "host/commands/table.hpp"
#include "host/config/examples.hpp"
#include "host/run/job.hpp"
#include "host/run/paths.hpp"
#include "host/runtime/machine.hpp"
#include "host/view/report.hpp"
#include "host/view/terminal.hpp"

namespace warmstart::cli {
namespace {

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::runtime_error("cannot write to standard output");
  }
}

FinishedRun run_with_progress(const Command& command, Config config, const Flags& flags,
                              Team* team) {
  ProgressDisplay bar(!flags.quiet);
  const RunOptions run{
      .backend = backend_choice(flags.backend),
      .threads = threads_within_address_space(flags.threads),
      .progress =
          [&](const std::string& stage, double share) {
            if (interrupted())
              throw Interrupted(
                  "interrupted; the same command with --resume goes on from what was saved");
            bar.update(stage, share);
          },
      .on_fallback =
          [&](const std::string& reason) {
            if (!flags.quiet) bar.say(fmt::format("Using the CPU: {}.", reason));
          }};
  return run_job(command, std::move(config),
                 {.folder = flags.out,
                  .resume = flags.resume,
                  .force = flags.force,
                  .seconds = flags.checkpoint},
                 run, team);
}

int deliver(const Command& command, FinishedRun finished, const Flags& flags) {
  // A failure to print must not lose the files, nor a failure to save the printed result.
  std::exception_ptr unsaved;
  if (!flags.out.empty()) {
    try {
      handle_signals(OnSignal::kIgnore);
      view::save_with_report(command, flags.out, finished);
    } catch (const std::exception&) {
      unsaved = std::current_exception();
    }
  }
  finished.claim.reset();
  handle_signals(OnSignal::kExit);
  if (flags.json) {
    print(json_text(finished.result, 2) + "\n");
  } else if (!flags.quiet || flags.out.empty() || unsaved) {
    print(view::summary_of(command, finished.result));
  }
  for (const Json& warning : required(finished.result, "warnings"))
    note("warning: " + text(warning));
  if (unsaved) std::rethrow_exception(unsaved);
  if (!flags.out.empty() && !flags.quiet)
    note(fmt::format("Saved in {}; open its {}", flags.out, render::kPageFile));
  if (has_value(finished.result, "failure"))
    throw std::runtime_error(text(finished.result, "failure"));
  return 0;
}

}  // namespace

int run_experiment(const Command& command, const Flags& flags, Team* team) {
  Config config = flags.file.empty() ? parse_config(example_text(command.name), "the example")
                                     : read_config(flags.file);
  toml::table before = config.root;
  for (const std::string& setting : flags.settings) apply_setting(config, setting);
  refuse_ambiguous_paths(std::move(before), config, command.keys);
  if (!flags.out.empty()) handle_signals(OnSignal::kCheckpoint);
  FinishedRun finished = run_with_progress(command, std::move(config), flags, team);
  if (!command.note_without_out.empty() && flags.out.empty() && !flags.quiet)
    note(command.note_without_out);
  if (team != nullptr && !flags.quiet) {
    note(fmt::format("{} ranks exchanged {} bytes.", team->place().size, team->bytes_exchanged()));
  }
  return deliver(command, std::move(finished), flags);
}

int run_claims(const std::string& paper, const Flags& flags) {
  const Command& command = command_named("claims");
  return deliver(
      command, run_with_progress(command, {.root = toml::table{{"paper", paper}}}, flags, nullptr),
      flags);
}

int run_report(const Flags& flags) {
  threads_within_address_space(1);
  const view::SavedRun run = view::open_run(flags.out);
  const render::Page page = view::page_of(command_behind(run.result), run);
  if (const auto kept = replace_report(flags.out, page.files())) note("warning: " + *kept);
  if (!flags.quiet) print((std::filesystem::path(flags.out) / render::kPageFile).string() + "\n");
  return 0;
}

int run_example(const std::string& name) {
  if (!name.empty()) {
    print(example_text(name));
    return 0;
  }
  for (const Example& example : examples()) {
    print(fmt::format("{:<24}{}\n", example.name,
                      example.text.substr(2, example.text.find('\n') - 2)));
  }
  return 0;
}

int run_doctor(const Flags& flags) {
  const Json diagnosis = diagnose(threads_within_address_space(flags.threads));
  print(flags.json ? json_text(diagnosis, 2) + "\n" : diagnosis_summary(diagnosis));
  return required(diagnosis, "passed") ? 0 : kFailed;
}

}  // namespace warmstart::cli
