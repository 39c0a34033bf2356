#include "host/estimate/batches.hpp"

#include <cmath>

namespace warmstart {

std::vector<kernels::Range> split_into_batches(std::uint64_t samples) {
  std::vector<kernels::Range> ranges;
  std::uint64_t first = 0;
  for (std::uint64_t b = 0; b < kBatches; ++b) {
    ranges.push_back({first, samples / kBatches + (b < samples % kBatches ? 1 : 0)});
    first += ranges.back().count;
  }
  return ranges;
}

Vector Batches::mean(int first, int last) const {
  Vector total = Vector::Zero(sums.rows());
  std::uint64_t count = 0;
  for (int b = first; b < last; ++b) {
    total += sums.col(b);
    count += ranges[b].count;
  }
  total /= static_cast<double>(count);
  return total;
}

Batches sum_batches(kernels::Backend& backend, const kernels::Job& job, kernels::Range samples,
                    const kernels::Progress& progress) {
  Batches batches{split_into_batches(samples.count),
                  Matrix::Zero(kernels::SumLayout(job.shape).size, kBatches)};
  for (kernels::Range& range : batches.ranges) range.first += samples.first;
  backend.add_samples(job, batches.ranges,
                      {batches.sums.data(), static_cast<std::size_t>(batches.sums.size())},
                      progress);
  return batches;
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
