// A mixture's moments in each batch.
#pragma once

#include "host/models/mixture/reduction.hpp"
#include "host/models/score/integrand.hpp"

namespace warmstart {

/// An integrand's sums, with the mean of any control added back.
Batches restored(const SampledProblem& sampled, Batches sums);

Batches sum_batches(const Workers& workers, const SampledProblem& sampled, kernels::Range samples,
                    const kernels::Progress& progress = {});

}  // namespace warmstart
