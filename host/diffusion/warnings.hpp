// What a reader should know before trusting a result.
#pragma once

#include "host/diffusion/analysis.hpp"

namespace warmstart {

/// Appends to `result.warnings`, once the rest of the result is filled.
void add_warnings(const SmallProblem& small, const Moments& moments, const Doubts& doubts,
                  HessianResult& result);

}  // namespace warmstart
