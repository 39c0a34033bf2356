#include "host/cli/commands.hpp"

#include <fmt/format.h>

#include <cstdio>

#include "host/cli/progress.hpp"
#include "host/cli/signals.hpp"
#include "host/cli/summary.hpp"
#include "host/commands/table.hpp"
#include "host/run/examples.hpp"
#include "host/run/job.hpp"
#include "host/runtime/machine.hpp"
#include "host/view/report.hpp"

namespace warmstart::cli {
namespace {

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::runtime_error("cannot write to standard output");
  }
}

using Summary = std::string (*)(const Json&);

FinishedRun run_with_progress(const Flags& flags,
                              const std::function<FinishedRun(const RunOptions&)>& job) {
  ProgressDisplay bar(!flags.quiet);
  return job({backend_choice(flags.backend), threads_within_address_space(flags.threads),
              [&](const std::string& stage, double share) {
                if (interrupted())
                  throw Interrupted(
                      "interrupted; the same command with --resume goes on from what was saved");
                bar.update(stage, share);
              },
              [&](const std::string& reason) {
                if (!flags.quiet) bar.say(fmt::format("Using the CPU: {}.", reason));
              }});
}

int deliver(FinishedRun finished, Summary summary, const Flags& flags) {
  // A failure to print must not lose the files, nor a failure to save the printed result.
  std::exception_ptr unsaved;
  if (!flags.out.empty()) {
    try {
      handle_signals(OnSignal::kIgnore);
      view::save_with_report(flags.out, finished);
    } catch (const std::exception&) {
      unsaved = std::current_exception();
    }
  }
  finished.claim.reset();
  handle_signals(OnSignal::kExit);
  if (flags.json) {
    print(json_text(finished.result, 2) + "\n");
  } else if (!flags.quiet || flags.out.empty() || unsaved) {
    print(summary(finished.result));
  }
  for (const Json& warning : finished.result["warnings"]) {
    note("warning: " + warning.get<std::string>());
  }
  if (unsaved) std::rethrow_exception(unsaved);
  if (!flags.out.empty() && !flags.quiet)
    note(fmt::format("Saved in {}; open its {}", flags.out, render::kPageFile));
  if (!finished.failure.empty()) throw std::runtime_error(finished.failure);
  return 0;
}

}  // namespace

int run_experiment(const std::string& command, const Flags& flags, Team* team) {
  const std::map<std::string, Summary> summaries{{"hessian", hessian_summary},
                                                 {"landscape", landscape_summary},
                                                 {"train", train_summary},
                                                 {"sample", sample_summary},
                                                 {"finetune", finetune_summary}};
  Config config = flags.file.empty() ? parse_config(example_text(command), "the example")
                                     : read_config(flags.file);
  for (const std::string& setting : flags.settings) apply_setting(config, setting);
  if (!flags.out.empty()) handle_signals(OnSignal::kCheckpoint);
  FinishedRun finished = run_with_progress(flags, [&](const RunOptions& run) {
    return run_job(command, std::move(config),
                   {flags.out, flags.resume, flags.force, flags.checkpoint}, run, team);
  });
  if (command == "sample" && flags.out.empty() && !flags.quiet) {
    note("Add --out DIR to keep the samples.");
  }
  if (team != nullptr && !flags.quiet) {
    note(fmt::format("{} ranks exchanged {} bytes.", team->place().size, team->bytes_exchanged()));
  }
  const Summary summary =
      finished.result.contains("points") ? sweep_summary : summaries.at(command);
  return deliver(std::move(finished), summary, flags);
}

int run_claims(const std::string& paper, const Flags& flags) {
  std::optional<FolderClaim> claim;
  if (!flags.out.empty()) claim.emplace(flags.out, flags.force);
  return deliver(
      run_with_progress(flags, [&](const RunOptions& run) { return claims_command(paper, run); }),
      claims_summary, flags);
}

int run_report(const Flags& flags) {
  threads_within_address_space(1);
  render::write_page(flags.out, view::page_of(view::open_run(flags.out)));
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
  const Diagnosis diagnosis = diagnose(threads_within_address_space(flags.threads));
  print(flags.json ? diagnosis.json() : doctor_summary(diagnosis));
  return diagnosis.passed() ? 0 : kFailed;
}

}  // namespace warmstart::cli
