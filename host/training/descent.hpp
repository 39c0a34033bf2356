// descend() for models of ours, which bring a guide and check their own input.
#pragma once

#include "host/runtime/session.hpp"
#include "host/training/context.hpp"

namespace warmstart {

/// Throws std::invalid_argument. `table` names the options in messages.
void check_descent(const DescentOptions& descent, const EstimateOptions& estimate,
                   const std::string& table);

/// `clock` has the time that was spent in setting up.
DescentResult descend_with(DescentGuide& guide, Objective& objective, const Vector& start,
                           const DescentOptions& options, const EstimateOptions& estimate,
                           const RunOptions& run, Stopwatch clock = {});

}  // namespace warmstart
