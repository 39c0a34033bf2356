// A key whose value is a matrix: a list of rows, a path, or a table that picks rows of a file.
#pragma once

#include "host/estimate/linalg.hpp"
#include "host/experiment/config.hpp"

namespace warmstart {

/// Whether the key holds one of those forms. A string among `words` is not a path.
bool holds_matrix(const Section& section, std::string_view key, const Names& words = {});

/// A flat list or a one-dimensional array becomes a column. Every entry is finite. A matrix
/// from a file also joins `config.inputs`.
std::shared_ptr<const Matrix> read_matrix(Section& section, std::string_view key, Config& config);

}  // namespace warmstart
