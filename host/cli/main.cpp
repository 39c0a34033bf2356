// The command line: flags, help, what each command prints, and the exit status.
#include <fcntl.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <new>

#include "host/cli/progress.hpp"
#include "host/cli/signals.hpp"
#include "host/commands/doctor/doctor.hpp"
#include "host/commands/table.hpp"
#include "host/config/examples.hpp"
#include "host/run/job.hpp"
#include "host/run/paths.hpp"
#include "host/runtime/machine.hpp"
#include "host/runtime/team.hpp"
#include "host/view/report.hpp"
#include "host/view/terminal.hpp"
#include "warmstart/version.hpp"

namespace warmstart::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kBadInput = 2;

constexpr const char* kExamples = R"(Examples:
  warmstart hessian                          run the embedded example
  warmstart example hessian > my.toml        start a file of your own
  warmstart hessian my.toml --out runs/a     save the result and arrays, and write a report
  warmstart hessian my.toml --set loss.t=0.1 --samples 1e8 --json
  warmstart train --out runs/b               pretrain, fine-tune, and save the model and history
  warmstart finetune                         does a source task beat starting from scratch?
  warmstart claims diffusion                 check a paper's statements
  warmstart doctor                           check this build on this machine

Exit status: 0 done, 1 failed while running, 2 bad input, 130 interrupted.)";

struct Flags {
  std::string file;
  std::vector<std::string> settings;  // table.key=VALUE
  std::string backend = "auto";
  int threads = 0;
  std::string out;
  bool force = false;
  bool resume = false;
  std::optional<double> checkpoint;
  bool json = false;
  bool quiet = false;
};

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

/// `command` is one that takes a FILE. Its embedded example has the same name.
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

/// A closed stream's number would go to the next file that is opened, and messages into that file.
/// Writing to these stand-ins still fails.
void occupy_standard_streams() {
  for (int stream = 0; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

/// Ranks that share cores divide them.
int threads_of_rank(const Team& team) {
  const int usable = resolve_threads(0);
  if (std::getenv("OMP_NUM_THREADS") != nullptr) return usable;
  return std::max(1, usable / team.place().sharing);
}

/// Joins `team` if the command has work for several ranks. MPI can wait for ever for ranks that
/// were never started, as in a shell under srun, so nothing else starts it.
int run(int argc, char** argv, std::unique_ptr<Team>& team) {
  CLI::App app(
      "Monte Carlo Hessians, training and fine-tuning beside their theory, with honest intervals.",
      "warmstart");
  app.set_version_flag("--version", std::string("warmstart ") + version());
  app.footer(kExamples);
  app.option_defaults()->take_last();
  app.require_subcommand(0, 1);

  Flags flags;
  const auto add_common = [&](CLI::App& command) {
    command.add_option("--threads", flags.threads, "CPU threads (default: all)")->type_name("N");
    command.add_flag("--json", flags.json, "Print the result as JSON, and nothing else");
  };

  const auto add_output = [&](CLI::App& command) {
    command.add_option("--out", flags.out, "Save the run in this folder")->type_name("DIR");
    command.add_flag("--force", flags.force, "Replace an earlier run in DIR");
    command.add_flag("--quiet", flags.quiet, "No progress or notes; with --out, no summary either");
    add_common(command);
  };
  const auto add_experiment = [&](const std::string& name, const std::string& job) {
    CLI::App& command = *app.add_subcommand(name, job);
    command.add_option("FILE", flags.file, "A TOML experiment (default: the embedded example)")
        ->type_name("");
    command.add_option("--set", flags.settings, "Override a key of the file; repeatable")
        ->type_name("TABLE.KEY=VALUE")
        ->allow_extra_args(false)
        ->take_all();
    command.add_option("--samples", "Sets estimate.samples, such as 1e8")->type_name("N");
    command.add_option("--seed", "Sets estimate.seed")->type_name("N");
    command.add_option("--backend", flags.backend, "auto takes a GPU if there is one")
        ->check(CLI::IsMember({"auto", "cpu", "cuda"}))
        ->type_name("");
    add_output(command);
    command
        .add_flag("--resume", flags.resume, "Go on from DIR's checkpoint, or start if it has none")
        ->needs("--out")
        ->excludes("--force");
    command
        .add_option("--checkpoint", flags.checkpoint,
                    "Seconds between checkpoints in DIR (default: 30)")
        ->type_name("SECONDS")
        ->check(CLI::NonNegativeNumber)
        ->needs("--out");
  };
  for (const Command& command : commands()) {
    if (!command.keys.empty()) add_experiment(command.name, command.help);
  }

  std::string name;
  CLI::App& claims = *app.add_subcommand("claims", command_named("claims").help);
  claims.add_option("PAPER", name, "Default: both")
      ->check(CLI::IsMember({"diffusion", "finetuning"}))
      ->type_name("");
  claims.add_option("--backend", "Accepted for scripts; the checks run on the CPU")
      ->check(CLI::IsMember({"auto", "cpu", "cuda"}))
      ->type_name("");
  add_output(claims);

  CLI::App& report = *app.add_subcommand("report", "Write DIR/report.html, its figures and tables");
  report.add_option("DIR", flags.out, "A folder that --out wrote")->required()->type_name("");
  report.add_flag("--quiet", flags.quiet, "Print nothing");

  CLI::App& example = *app.add_subcommand("example", "List the embedded experiments, or print one");
  example.add_option("NAME", name, "The one to print")->type_name("");

  CLI::App& doctor = *app.add_subcommand(
      "doctor", "Show the build and devices, and check each back end against closed forms");
  add_common(doctor);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (launched_rank() > 0) return 0;
    return app.exit(error) == 0 ? 0 : kBadInput;
  }
  if (!app.get_subcommands().empty() && !example && !report && !doctor && !claims) {
    team = Team::join();
    if (launched_without_mpi()) {
      note(
          "warning: srun started several tasks without MPI, so each does the whole job; add "
          "--mpi=pmix to srun, or set WARMSTART_MPI=0 if that is meant");
    }
  } else if (launched_rank() > 0) {
    return 0;
  }
  if (team && flags.threads == 0) flags.threads = threads_of_rank(*team);
  if (team && team->place().rank > 0) {
    handle_signals(OnSignal::kLinger);
    serve_jobs(command_named(app.get_subcommands().front()->get_name()), *team,
               {.threads = flags.threads});
    return 0;
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return kBadInput;
  }
  if (example) return run_example(name);
  if (report) return run_report(flags);
  if (doctor) return run_doctor(flags);
  if (claims) return run_claims(name, flags);

  const CLI::App& command = *app.get_subcommands().front();
  for (const std::string key : {"samples", "seed"}) {
    const CLI::Option& option = *command.get_option("--" + key);
    if (option) flags.settings.push_back("estimate." + key + "=" + option.as<std::string>());
  }
  const Command& chosen = command_named(command.get_name());
  if (!chosen.note_on_samples.empty() && command.count("--samples") > 0)
    note(chosen.note_on_samples);
  return run_experiment(chosen, flags, team.get());
}

}  // namespace
}  // namespace warmstart::cli

int main(int argc, char** argv) {
  using namespace warmstart::cli;
  occupy_standard_streams();
  handle_signals(OnSignal::kExit);
  std::unique_ptr<warmstart::Team> team;
  int status = kFailed;
  try {
    status = run(argc, argv, team);
  } catch (const Interrupted& error) {
    std::cerr << error.what() << '\n';
    status = kInterrupted;
  } catch (const std::invalid_argument& error) {
    std::cerr << "error: " << error.what() << '\n';
    status = kBadInput;
  } catch (const std::bad_alloc& error) {
    std::cerr << "error: out of memory (" << error.what() << ")\n";
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
  }
  if (team && team->place().rank == 0) team->dismiss(status);
  if (status == 0) return 0;
  // An ordinary exit would wait for an abandoned eigenproblem, or for a thread of BLAS that cannot
  // get its memory.
  team.reset();
  std::cout.flush();
  _exit(status);
}
