// What a reader should know before trusting a result.
#pragma once

#include "host/models/mixture/analysis.hpp"

namespace warmstart {

/// Appends to `result.warnings`, once the rest of the result is filled.
void add_warnings(const SampledProblem& sampled, const RoundingDoubts& doubts,
                  HessianResult& result);

}  // namespace warmstart
