// What a reader should know before trusting a result.
#pragma once

#include "host/models/mixture/analysis.hpp"

namespace warmstart {

/// For fewer than kFewestSamples.
std::string few_samples_warning(std::uint64_t samples);

/// Appends to `result.warnings`, once the rest of the result is filled.
void add_warnings(const SampledProblem& sampled, const RoundingDoubts& doubts,
                  HessianResult& result);

}  // namespace warmstart
