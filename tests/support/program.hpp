// A fixture that runs the program in a folder of its own.
#pragma once

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "tests/support/scratch.hpp"

namespace warmstart::test {

struct Outcome {
  int status;
  std::string out;
  std::string err;
};

class Program : public Scratch {
 protected:
  /// `before` stands in front of the program on a shell's command line.
  Outcome run(const std::string& arguments, const std::string& before = "") {
    const std::string command = "cd '" + path("").string() + "' && set -f && " + before + " '" +
                                built_file("warmstart").string() + "' " + arguments +
                                " >.out 2>.err";
    const int status = std::system(command.c_str());
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, contents(path(".out")),
            contents(path(".err"))};
  }

  /// The result of a run on the CPU, without its time.
  nlohmann::json json_of(const std::string& arguments) {
    const Outcome outcome = run(arguments + " --json --backend cpu");
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    nlohmann::json parsed = nlohmann::json::parse(outcome.out);
    EXPECT_GT(parsed.at("seconds"), 0);
    parsed.erase("seconds");
    return parsed;
  }

  /// Each case is the arguments, and two pieces of the message: what is wrong, and the remedy.
  void expect_refusals(const std::string& command,
                       const std::vector<std::array<const char*, 3>>& cases) {
    for (const auto& bad : cases) {
      const Outcome outcome = run(command + " " + bad[0] + " --json");
      EXPECT_EQ(outcome.status, 2) << bad[0];
      EXPECT_EQ(outcome.out, "") << bad[0];
      EXPECT_THAT(outcome.err,
                  testing::AllOf(testing::HasSubstr(bad[1]), testing::HasSubstr(bad[2])));
    }
  }

  Matrix saved(const std::string& name) { return read_saved(path(name)); }
};

}  // namespace warmstart::test
