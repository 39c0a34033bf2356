// Results that were saved without `command` and `files`. Both are told from the names that such a
// result has. New commands and files never belong here.
#pragma once

#include <set>
#include "host/config/json.hpp"
#include "host/run/command.hpp"

namespace warmstart {

/// For any result. Empty if it is that of no command.
std::string command_of(const Json& result);

std::set<std::string> files_of_older_run(const std::filesystem::path& folder, const Json& result);

/// Gives the keys that a run left open the defaults that they had under checkpoint format 1, so
/// that it goes on with the estimator that it began with.
void pin_estimator_of_format_1(const Command& command, Config& config);

}  // namespace warmstart
