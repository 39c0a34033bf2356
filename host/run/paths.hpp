// The paths of input files in an experiment's tables.
#pragma once

#include <functional>

#include "host/config/config.hpp"

namespace warmstart {

/// Visits each text that names a file, with its dotted key.
void for_each_path(toml::table& root, const Keys& keys,
                   const std::function<void(const std::string& key, std::string& path)>& visit);

/// Makes absolute the path of each file that exists.
void pin_paths(Config& config, const Keys& keys);

/// A path that overrides the experiment file is relative to that file, and people expect the
/// working folder too. Throws std::invalid_argument if the two readings name different files.
void refuse_ambiguous_paths(toml::table before, Config& config, const Keys& keys);

}  // namespace warmstart
