// A job's samples, as batches and ranks see them.
#pragma once

#include "host/estimate/batches.hpp"
#include "host/runtime/backends.hpp"
#include "kernels/mixture.hpp"
#include "warmstart/objective.hpp"

namespace warmstart {

inline constexpr std::uint64_t kMostSobolSamples = std::uint64_t{kBatches} << 32;

/// The sampler that an estimate of so many samples takes; never kAuto.
Sampler sampler_for(Sampler asked, std::uint64_t samples);

/// Sets the job's seed and any Sobol tables.
void choose_samples(kernels::Job& job, Sampler sampler, std::uint64_t seed);

class JobIntegrand final : public Integrand {
 public:
  /// With Sobol tables, the job is scrambled anew to suit the samples that will be summed.
  JobIntegrand(Workers workers, kernels::Job job, kernels::Range samples = {},
               std::int64_t pooled = 0);

  [[nodiscard]] Cost cost() const override;
  void add(std::span<const kernels::Range> ranges, std::span<double> sums,
           const kernels::Progress& progress) override;
  [[nodiscard]] kernels::Range batch(kernels::Range samples, int number) const override;
  [[nodiscard]] Team* team() const override { return workers_.team; }
  void send(int rank, Entries& request) const override;

 private:
  Workers workers_;
  kernels::Job job_;
  std::int64_t pooled_;
};

void keep(Archive& archive, kernels::Importance& importance);
void keep(Archive& archive, kernels::Control& control);

/// Adds the job's own records of draws to the sums, and clears them.
void add_draws(kernels::Backend& backend, kernels::Job& job, Vector& sums);

/// Passes samples done on to the draws' own progress, as a share.
kernels::Progress progress_of(const Draws& draws);

/// The host's memory for summing a job of this shape.
double summing_bytes(const Workers& workers, const kernels::Shape& shape, bool double_precision);

/// Another rank's side. It keeps the centres, which are sent only when they change.
class SumsServer {
 public:
  Entries answer(kernels::Backend& backend, const Entries& request);

 private:
  kernels::Job job_;
};

}  // namespace warmstart
