// What a reader should know before trusting a result.
#pragma once

#include "host/diffusion/analysis.hpp"

namespace warmstart {

/// Warns of a score loss whose target is not the data's score.
void add_teacher_warning(const SmallProblem& small, std::vector<std::string>& warnings);

/// Warns if `result.exact` contradicts the estimate.
void add_closed_form_warning(HessianResult& result);

/// Appends to `result.warnings`, once the rest of the result is filled.
void add_warnings(const SmallProblem& small, const Moments& moments, const Doubts& doubts,
                  HessianResult& result);

}  // namespace warmstart
