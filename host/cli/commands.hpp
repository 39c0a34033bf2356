// What each command does once its flags are parsed. Each returns the exit status.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "host/run/command.hpp"
#include "host/runtime/team.hpp"

namespace warmstart::cli {

inline constexpr int kFailed = 1;
inline constexpr int kBadInput = 2;
inline constexpr int kInterrupted = 130;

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

/// `command` is one that takes a FILE. Its embedded example has the same name.
int run_experiment(const Command& command, const Flags& flags, Team* team);
int run_claims(const std::string& paper, const Flags& flags);
int run_report(const Flags& flags);
int run_example(const std::string& name);
int run_doctor(const Flags& flags);

}  // namespace warmstart::cli
