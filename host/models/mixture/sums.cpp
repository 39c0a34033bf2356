#include "host/models/mixture/sums.hpp"

#include "host/models/mixture/control/control.hpp"

namespace warmstart {

Batches restored(const SampledProblem& sampled, Batches sums) {
  if (!sampled.control_mean) return sums;
  return sampled.control_mean->restore(sampled.job, std::move(sums));
}

Batches sum_batches(const Workers& workers, const SampledProblem& sampled, kernels::Range samples,
                    const kernels::Progress& progress) {
  JobIntegrand integrand(workers, sampled.job, samples);
  Summation summation;
  summation.run(integrand, samples, progress);
  return restored(sampled, summation.take());
}

}  // namespace warmstart
