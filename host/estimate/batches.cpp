#include "host/estimate/batches.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace warmstart {

namespace {

/// Bounds what ranks exchange, and so also the number of them that can share one estimate.
constexpr double kMostRounds = 256;

/// Enough to keep every thread busy, within 256 MB of sums.
std::int64_t pieces_at_once(const kernels::Pace& pace, const kernels::Shape& shape, double length) {
  const double wanted =
      pace.threads * std::max(pace.piece_work / kernels::work_per_sample(shape), 8192.0) / length;
  const double room = 0x1p25 / static_cast<double>(kernels::SumLayout(shape).size * pace.ranks);
  return pace.ranks * static_cast<std::int64_t>(
                          std::clamp<double>(std::min(std::ceil(wanted), room), 1, kBatches));
}

/// Sobol points give each mode its share of a batch, rounded at random. If that share is nearly
/// whole, all batches round alike, and their scatter does not show the error. Returns the mask of a
/// shift that then moves each batch's cuts by up to one point, or else 0.
std::uint32_t shift_for_hidden_counts(const kernels::Job& job, std::uint64_t batch) {
  const kernels::Centres& centres = *job.centres;
  const std::size_t modes = centres.values.size() / job.shape.centre_width();
  if (batch == 0 || modes > 64) return 0;  // the errors of many average out
  double cut = 0;
  for (std::size_t k = 0; k + 1 < modes; ++k) {
    cut += centres.weights.empty() ? 1.0 / static_cast<double>(modes) : centres.weights[k];
    double variance = 0;  // a batch is a block of 2^n points for each bit of its size
    for (std::uint64_t block = 1; block <= batch; block *= 2) {
      const double fraction = std::fmod(cut * static_cast<double>(block), 1);
      if ((batch & block) != 0) variance += fraction * (1 - fraction);
    }
    if (variance > 1e-3 && variance < 0.15)
      return static_cast<std::uint32_t>((1ULL << 32) / std::bit_floor(batch) - 1);
  }
  return 0;
}

}  // namespace

void choose_samples(kernels::Job& job, Sampler sampler, std::uint64_t seed) {
  job.seed = seed;
  job.sobol = sampler == Sampler::kSobol ? kernels::sobol_tables(job.shape, seed)
                                         : std::vector<std::uint32_t>();
}

kernels::Range even_share(kernels::Range whole, std::uint64_t parts, std::uint64_t index) {
  const std::uint64_t longer = whole.count % parts;
  return {whole.first + index * (whole.count / parts) + std::min(index, longer),
          whole.count / parts + (index < longer ? 1 : 0)};
}

std::uint64_t Batches::count() const {
  return std::accumulate(counts.begin(), counts.end(), std::uint64_t{0});
}

Vector Batches::mean(int first, int last) const {
  Vector total = Vector::Zero(sums.rows());
  std::uint64_t count = 0;
  for (int b = first; b < last; ++b) {
    total += sums.col(b);
    count += counts[b];
  }
  total /= static_cast<double>(count);
  return total;
}

const Batches& Summation::run(kernels::Backend& backend, const kernels::Job& job,
                              kernels::Range samples, const kernels::Progress& progress,
                              const std::function<bool()>& enough) {
  static_assert(kBatches == kernels::kSobolSequences);
  // Other Sobol samples are other scrambles of the same points.
  if (!job.sobol.empty() && samples.first > 0) {
    kernels::Job other = job;
    choose_samples(other, Sampler::kSobol, job.seed + samples.first * 0x9E3779B97F4A7C15);
    return run(backend, other, {0, samples.count}, progress, enough);
  }
  if (!job.sobol.empty() && job.sobol_shift == 0) {
    kernels::Job other = job;
    other.sobol_shift = shift_for_hidden_counts(job, samples.count / kBatches);
    if (other.sobol_shift != 0) return run(backend, other, samples, progress, enough);
  }
  const kernels::Pace pace = backend.pace();
  const double batch = std::ceil(static_cast<double>(samples.count) / kBatches);
  if (rounds_ == 0) {
    const double shortest =
        std::max(pace.piece_work / kernels::work_per_sample(job.shape), pace.piece_samples);
    rounds_ = static_cast<std::int64_t>(std::clamp(std::ceil(batch / shortest), 1.0, kMostRounds));
    batches_.sums.setZero(kernels::SumLayout(job.shape).size, kBatches);
  }
  const std::int64_t at_once =
      pieces_at_once(pace, job.shape, batch / static_cast<double>(rounds_));
  Matrix sums;
  while (done_ < rounds_ * kBatches) {
    std::vector<kernels::Range> pieces;
    for (std::int64_t i = done_; i < std::min(done_ + at_once, rounds_ * kBatches); ++i) {
      kernels::Range whole = even_share(samples, kBatches, i % kBatches);
      if (!job.sobol.empty()) whole.first = static_cast<std::uint64_t>(i % kBatches) << 32;
      pieces.push_back(even_share(whole, rounds_, i / kBatches));
    }
    sums.setZero(batches_.sums.rows(), std::ssize(pieces));
    const std::uint64_t before = batches_.count();
    backend.add_samples(job, pieces, {sums.data(), static_cast<std::size_t>(sums.size())},
                        [&](std::uint64_t done) {
                          if (progress) progress(std::min(before + done, samples.count));
                        });
    const bool stopping = enough && enough();
    for (Index i = 0; i < sums.cols(); ++i) {
      batches_.sums.col(done_ % kBatches) += sums.col(i);
      batches_.counts[done_ % kBatches] += pieces[i].count;
      if (++done_ % kBatches != 0 || !stopping || i + kBatches < sums.cols()) continue;
      done_ = rounds_ * kBatches;
      break;
    }
  }
  return batches_;
}

void Summation::keep(Archive& archive) {
  archive("rounds", rounds_);
  archive("done", done_);
  archive("sums", batches_.sums);
  for (int b = 0; b < kBatches; ++b) archive("count" + std::to_string(b), batches_.counts[b]);
}

Batches sum_batches(kernels::Backend& backend, const kernels::Job& job, kernels::Range samples,
                    const kernels::Progress& progress) {
  Summation summation;
  summation.run(backend, job, samples, progress);
  return summation.take();
}

Vector standard_errors(const Matrix& batch_means) {
  const auto count = static_cast<double>(batch_means.cols());
  const Matrix deviations = batch_means.colwise() - batch_means.rowwise().mean().eval();
  Vector errors(deviations.rows());
  // At large t the squares of the deviations would underflow.
  for (Index i = 0; i < errors.size(); ++i) errors(i) = deviations.row(i).blueNorm();
  return errors / std::sqrt(count * (count - 1));
}

}  // namespace warmstart
