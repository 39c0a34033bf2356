// Results that were saved without `command` and `files`. Both are told from the names that such a
// result has. New commands and files never belong here.
#pragma once

#include <set>
#include "host/run/json.hpp"

namespace warmstart {

/// For any result. Empty if it is that of no command.
std::string command_of(const Json& result);

std::set<std::string> files_of_older_run(const std::filesystem::path& folder, const Json& result);

}  // namespace warmstart
