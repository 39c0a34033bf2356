// Whole jobs, as tests of sweeps, checkpoints and ranks compare them.
#pragma once

#include <gtest/gtest.h>

#include "host/run/checkpoint.hpp"
#include "tests/support/experiments.hpp"

namespace warmstart::test {

inline Json untimed(Json json) {
  if (json.is_object()) {
    for (const char* key : {"seconds", "seconds_needed"}) json.erase(key);
  }
  if (json.is_structured()) {
    for (Json& inner : json) inner = untimed(std::move(inner));
  }
  return json;
}

inline Json saved_result(const std::filesystem::path& folder) {
  return untimed(read_result(folder));
}

/// What a run of an earlier release leaves if it is stopped before any work.
inline void begin_in_format_1(const std::string& command, const std::filesystem::path& file,
                              const std::filesystem::path& folder) {
  write_checkpoint(folder / kCheckpointFile,
                   fingerprint(command, read_config(file), &command_named(command).keys), {}, 1);
}

/// The same files with the same bytes, but for the times that they record.
inline void expect_same_run(const std::filesystem::path& found,
                            const std::filesystem::path& wanted) {
  using Listing = std::filesystem::directory_iterator;
  EXPECT_EQ(saved_result(found), saved_result(wanted));
  EXPECT_EQ(std::distance(Listing(found), {}), std::distance(Listing(wanted), {}));
  for (const auto& file : Listing(wanted)) {
    const std::string name = file.path().filename();
    if (name == "result.json" || name == "sweep.csv" || name.starts_with("report") ||
        name == ".warmstart.sums")
      continue;
    EXPECT_TRUE(contents(found / name) == contents(file)) << name;
  }
}

}  // namespace warmstart::test
