// A mixture's loss as a function of all its free parameters, wherever the basis goes.
//
// That costs only d dimensions more than a descent's reduction. Write V = Q C + E, where Q spans
// the first basis and the data and E is at right angles to Q. The expected loss sees E only through
// E'E, so the samples are drawn for the small basis (C; S), where S is the symmetric root of E'E.
#pragma once

#include "host/models/score/open_loss.hpp"
#include "host/runtime/backends.hpp"

namespace warmstart {

std::unique_ptr<OpenLoss> open_mixture(const Workers& workers, const Problem& problem,
                                       const EstimateOptions& estimate, int threads);

}  // namespace warmstart
