#include "host/cli/commands.hpp"

#include <fmt/core.h>

#include <csignal>
#include <cstdio>

#include "host/bad_input.hpp"
#include "host/cli/progress.hpp"
#include "host/cli/summary.hpp"
#include "host/estimate/machine.hpp"
#include "host/experiment/examples.hpp"
#include "host/experiment/results.hpp"

namespace warmstart::cli {
namespace {

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::runtime_error("cannot write to standard output");
  }
}

std::string_view example_text(const std::string& name) {
  Names known;
  for (const Example& example : examples()) {
    if (example.name == name || name == std::string(example.name) + ".toml") return example.text;
    known.push_back(example.name);
  }
  throw bad_input("there is no example {}; {}", name, suggestion(name, known));
}

BackendChoice backend_choice(const std::string& name) {
  if (name == "cpu") return BackendChoice::kCpu;
  return name == "cuda" ? BackendChoice::kCuda : BackendChoice::kAuto;
}

/// Ignores Ctrl-C while it lives, so that a finished run is saved whole.
class Uninterrupted {
 public:
  Uninterrupted() : previous_(std::signal(SIGINT, SIG_IGN)) {}
  ~Uninterrupted() { std::signal(SIGINT, previous_); }
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;

 private:
  void (*previous_)(int);
};

HessianResult estimate_with_progress(const HessianExperiment& experiment, const Flags& flags) {
  ProgressBar bar(!flags.quiet);
  RunOptions run{backend_choice(flags.backend), flags.threads,
                 [&](const std::string& stage, double share) { bar.update(stage, share); },
                 [&](const std::string& reason) {
                   if (!flags.quiet) fmt::print(stderr, "Using the CPU: {}.\n", reason);
                 }};
  HessianResult result = hessian(experiment.problem, experiment.estimate, run);
  result.warnings.insert(result.warnings.begin(), experiment.warnings.begin(),
                         experiment.warnings.end());
  return result;
}

}  // namespace

int run_hessian(const Flags& flags) {
  Config config = flags.file.empty() ? parse_config(example_text("hessian"), "the example")
                                     : read_config(flags.file);
  for (const std::string& setting : flags.settings) apply_setting(config, setting);
  if (!flags.out.empty()) check_output_folder(flags.out, flags.force);
  const HessianExperiment experiment =
      load_hessian_experiment(std::move(config), resolve_threads(flags.threads));
  const HessianResult result = estimate_with_progress(experiment, flags);

  // A failure to print must not lose the files, nor a failure to save the printed result.
  std::exception_ptr unsaved;
  if (!flags.out.empty()) {
    try {
      const Uninterrupted guard;
      save_run(flags.out, experiment, result);
    } catch (const std::exception&) {
      unsaved = std::current_exception();
    }
  }
  if (flags.json) {
    print(result_json(result));
  } else if (!flags.quiet || flags.out.empty() || unsaved) {
    print(summary(experiment.problem, result));
  }
  for (const std::string& warning : result.warnings) fmt::print(stderr, "warning: {}\n", warning);
  if (unsaved) std::rethrow_exception(unsaved);
  if (!flags.out.empty() && !flags.quiet) fmt::print(stderr, "Saved in {}\n", flags.out);
  return 0;
}

int run_example(const std::string& name) {
  if (!name.empty()) {
    print(example_text(name));
    return 0;
  }
  for (const Example& example : examples()) {
    print(fmt::format("{:<20}{}\n", example.name,
                      example.text.substr(2, example.text.find('\n') - 2)));
  }
  return 0;
}

int run_doctor(const Flags& flags) {
  const Diagnosis diagnosis = diagnose(resolve_threads(flags.threads));
  print(flags.json ? diagnosis.json() : summary(diagnosis));
  return diagnosis.passed() ? 0 : kFailed;
}

}  // namespace warmstart::cli
