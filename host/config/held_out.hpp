// Held-out rows, which are of use only on the training rows' scale and about their origin.
#pragma once

#include "host/config/config.hpp"

namespace warmstart {

/// The table's `held_out`. It takes the `divide` and the centre of the table's key `training`,
/// unless it gives its own.
std::shared_ptr<const Matrix> read_held_out_like(Section& table, const char* training,
                                                 Config& config);

}  // namespace warmstart
