#include "host/models/mixture/sums.hpp"

#include "host/models/mixture/control/control.hpp"

namespace warmstart {

Batches restored(const SampledProblem& sampled, Batches sums) {
  if (!sampled.control_mean) return sums;
  const Vector mean = sampled.control_mean->of(sampled.job);
  if (sums.sums.rows() > mean.size()) sums.sums = with_gaps_folded(sampled.job.shape, sums.sums);
  for (int b = 0; b < kBatches; ++b) sums.sums.col(b) += static_cast<double>(sums.counts[b]) * mean;
  return sums;
}

Batches sum_batches(const Workers& workers, const SampledProblem& sampled, kernels::Range samples,
                    const kernels::Progress& progress) {
  JobIntegrand integrand(workers, sampled.job, samples);
  Summation summation;
  summation.run(integrand, samples, progress);
  return restored(sampled, summation.take());
}

}  // namespace warmstart
