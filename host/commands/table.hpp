// Every command that gives a result.
#pragma once

#include "host/run/command.hpp"

namespace warmstart {

const std::vector<Command>& commands();

/// Throws std::invalid_argument if there is none of that name.
const Command& command_named(const std::string& name);

/// The one that gave a result, which may be a file's. Throws likewise.
const Command& command_behind(const Json& result);

}  // namespace warmstart
