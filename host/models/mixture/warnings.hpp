// What a reader should know before trusting a result.
#pragma once

#include "host/models/mixture/analysis.hpp"

namespace warmstart {

inline constexpr const char* kTeacherWarning =
    "the columns of the data's basis are not orthonormal, so the score loss's target is a "
    "teacher model and not the data's true score";

/// For fewer than kFewestSamples.
std::string few_samples_warning(std::uint64_t samples);

/// Warns of a score loss whose target is not the data's score.
void add_teacher_warning(const SampledProblem& sampled, std::vector<std::string>& warnings);

/// Appends to `result.warnings`, once the rest of the result is filled.
void add_warnings(const SampledProblem& sampled, const RoundingDoubts& doubts,
                  HessianResult& result);

}  // namespace warmstart
