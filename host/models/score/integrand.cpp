#include "host/models/score/integrand.hpp"

#include <bit>
#include <cmath>

namespace warmstart {
namespace {

static_assert(kBatches == kernels::kSobolSequences);

/// Sobol points give each mode its share of a batch, rounded at random. If that share is nearly
/// whole, all batches round alike, and their scatter does not show the error. Returns the mask of a
/// shift that then moves each batch's cuts by up to one point, or else 0.
std::uint32_t shift_for_hidden_counts(const kernels::Job& job, std::uint64_t batch) {
  const std::vector<double>& weights =
      job.importance.centres.empty() ? job.centres->weights : job.importance.centres;
  const std::size_t modes = job.centres->values.size() / job.shape.centre_width();
  if (batch == 0 || modes > 64) return 0;  // the errors of many average out
  double cut = 0;
  for (std::size_t k = 0; k + 1 < modes; ++k) {
    cut += weights.empty() ? 1.0 / static_cast<double>(modes) : weights[k];
    double variance = 0;  // a batch is a block of 2^n points for each bit of its size
    for (std::uint64_t block = 1; block <= batch; block *= 2) {
      const double fraction = std::fmod(cut * static_cast<double>(block), 1);
      if ((batch & block) != 0) variance += fraction * (1 - fraction);
    }
    constexpr double kHarmless = 1e-3;  // a variance of the count
    constexpr double kShownByScatter = 0.15;
    if (variance > kHarmless && variance < kShownByScatter)
      return static_cast<std::uint32_t>((1ULL << 32) / std::bit_floor(batch) - 1);
  }
  return 0;
}

}  // namespace

// A new member of these structs stops the build here, until it is sent too.

void keep(Archive& archive, kernels::Mixture& mixture) {
  auto& [means, weights, windows, frames, variances] = mixture;
  archive.in_order(means, weights, windows, frames, variances);
}

void keep(Archive& archive, kernels::Centres& centres) {
  auto& [values, weights] = centres;
  archive.in_order(values, weights);
}

void keep(Archive& archive, kernels::TimeLaw& law) {
  auto& [kind, log_mean, log_deviation, listed] = law;
  archive.in_order(kind, log_mean, log_deviation, listed);
}

/// Checkpoints hold the next two as well.
void keep(Archive& archive, kernels::Importance& importance) {
  constexpr std::size_t kCellValues = 6;
  auto& [times, centres] = importance;
  std::vector<double> values;
  for (const auto& [t_low, t_high, first, mass, ratio, control] : times)
    values.insert(values.end(), {t_low, t_high, first, mass, ratio, control});
  archive("times", values);
  archive("centres", centres);
  times.clear();
  for (std::size_t i = 0; i + kCellValues <= values.size(); i += kCellValues) {
    const double* cell = &values[i];
    times.push_back({cell[0], cell[1], cell[2], cell[3], cell[4], cell[5]});
  }
}

void keep(Archive& archive, kernels::Control& control) {
  auto& [loss, gradient, curvature, modes] = control;
  archive("loss", loss);
  archive("gradient", gradient);
  archive("curvature", curvature);
  archive("modes", modes);
}

/// The centres travel apart, and the Sobol tables follow from the seed.
void keep(Archive& archive, kernels::Job& job) {
  auto& [shape, double_precision, basis, data_basis, model, teacher, direction, centres, finite,
         subspace_law, drop_residual, t_low, t_high, times, weight, importance, control, seed,
         draws, sobol, sobol_shift] = job;
  Sampler sampler = sobol.empty() ? Sampler::kPhilox : Sampler::kSobol;
  archive.in_order(shape, double_precision, basis, data_basis, model, teacher, direction, finite,
                   subspace_law, drop_residual, t_low, t_high, times, weight, importance, control,
                   seed, draws, sampler, sobol_shift);
  if (archive.reading()) choose_samples(job, sampler, seed);
}

Sampler sampler_for(Sampler asked, std::uint64_t samples) {
  if (asked != Sampler::kAuto) return asked;
  return samples <= kMostSobolSamples ? Sampler::kSobol : Sampler::kPhilox;
}

void choose_samples(kernels::Job& job, Sampler sampler, std::uint64_t seed) {
  job.seed = seed;
  job.sobol = sampler == Sampler::kSobol ? kernels::sobol_tables(job.shape, seed)
                                         : std::vector<std::uint32_t>();
}

JobIntegrand::JobIntegrand(Workers workers, kernels::Job job, kernels::Range samples,
                           std::int64_t pooled)
    : workers_(std::move(workers)), job_(std::move(job)), pooled_(pooled) {
  job_.shape.control = job_.control.any();
  if (job_.sobol.empty()) return;
  // Other Sobol samples are other scrambles of the same points.
  if (samples.first > 0)
    choose_samples(job_, Sampler::kSobol, job_.seed + samples.first * 0x9E3779B97F4A7C15);
  if (job_.sobol_shift == 0)
    job_.sobol_shift = shift_for_hidden_counts(job_, samples.count / kBatches);
}

Integrand::Cost JobIntegrand::cost() const {
  return {.sums = kernels::SumLayout(job_.shape).size,
          .work = kernels::work_per_sample(job_.shape),
          .pace = workers_.backend->pace(),
          .pooled = pooled_};
}

void JobIntegrand::add(std::span<const kernels::Range> ranges, std::span<double> sums,
                       const kernels::Progress& progress) {
  workers_.backend->add_samples(job_, ranges, sums, progress);
}

kernels::Range JobIntegrand::batch(kernels::Range samples, int number) const {
  kernels::Range range = Integrand::batch(samples, number);
  if (!job_.sobol.empty()) range.first = static_cast<std::uint64_t>(number) << 32;
  return range;
}

void JobIntegrand::send(int rank, Entries& request) const {
  request["backend"] = workers_.backend->name();
  kernels::Job job = job_;
  std::optional<kernels::Centres> centres;
  if (workers_.team->must_send(rank, job.centres)) centres = *job.centres;
  Archive::into(request).in_order(job, centres);
}

void add_draws(kernels::Backend& backend, kernels::Job& job, Vector& sums) {
  const kernels::Range range{0, job.draws.size() / job.shape.draw_width()};
  if (range.count > 0)
    backend.add_samples(job, {&range, 1}, {sums.data(), static_cast<std::size_t>(sums.size())}, {});
  job.draws.clear();
}

kernels::Progress progress_of(const Draws& draws) {
  return [draws](std::uint64_t done) {
    if (draws.progress)
      draws.progress(static_cast<double>(done) / static_cast<double>(draws.count));
  };
}

double summing_bytes(const Workers& workers, const kernels::Shape& shape, bool double_precision) {
  const int answers = workers.team != nullptr ? workers.team->place().size : 0;
  return workers.backend->host_bytes(shape, double_precision) +
         8.0 * answers * static_cast<double>(kernels::SumLayout(shape).size);
}

Entries SumsServer::answer(kernels::Backend& backend, const Entries& request) {
  std::optional<kernels::Centres> centres;
  Archive::from(request).in_order(job_, centres);
  if (centres) job_.centres = std::make_shared<kernels::Centres>(std::move(*centres));
  JobIntegrand integrand(backend, job_);
  return answer_sums(integrand, request);
}

}  // namespace warmstart
