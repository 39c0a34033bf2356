// A Hessian's trace and spectral density, from its products with random vectors.
#pragma once

#include "host/estimate/lanczos.hpp"
#include "warmstart/objective.hpp"

namespace warmstart {

struct DensityTask {
  Operator product;
  Objective::Products by_batch;
  std::function<Vector(Index)> start;  // random unit vectors, by number
  Index dimension = 0;
  Index trace_probes = 0;  // the first `options.probes` of them also give the density
};

void add_trace_and_density(const DensityTask& task, const SpectrumOptions& options,
                           MatrixFree& extra);

}  // namespace warmstart
