// Runs a back end on chosen samples, below the level of hessian().
#pragma once

#include <cmath>

#include "host/models/mixture/assembly.hpp"
#include "tests/support/problems.hpp"

namespace warmstart::test {

/// In one call, with a column for each range.
inline Matrix sum_ranges(kernels::Backend& backend, const SampledProblem& sampled,
                         const std::vector<kernels::Range>& ranges) {
  Matrix sums = Matrix::Zero(kernels::SumLayout(sampled.job.shape).size, std::ssize(ranges));
  backend.add_samples(sampled.job, ranges, {sums.data(), static_cast<std::size_t>(sums.size())},
                      {});
  return sums;
}

inline Vector sum_range(kernels::Backend& backend, const SampledProblem& sampled,
                        kernels::Range range) {
  return sum_ranges(backend, sampled, {range});
}

/// A small job for each way in which a GPU sums, by name.
inline std::vector<std::pair<std::string, SampledProblem>> every_path() {
  std::vector<std::pair<std::string, SampledProblem>> paths;
  const auto add = [&](const char* name, const Problem& problem) -> kernels::Job& {
    return paths.emplace_back(name, SampledProblem(problem, {})).second.job;
  };
  add("fused", mixture(4, 2, 2));
  add("fused gradient", with_free_means(mixture(2, 1, 2))).shape.hessian = false;
  add("staged", mixture(3, 2, 2));
  add("staged gradient", with_free_means(mixture(3, 2, 2))).shape.hessian = false;
  add("free means", with_free_means(mixture(2, 1, 2)));
  add("float64", mixture(2, 1, 2)).double_precision = true;
  return paths;
}

/// The mean moments at the rows of x. With points, row i of x belongs to point i. Each row is taken
/// many times, which lets the rounding for tensor cores average out.
inline Vector moments_at(kernels::Backend& backend, SampledProblem sampled, const Matrix& x) {
  constexpr int kRepeats = 4096;
  kernels::Job& job = sampled.job;
  const double sigma = std::sqrt(-std::expm1(-2 * job.t_low));
  for (Index i = 0; i < x.rows(); ++i) {
    Vector record = Vector::Zero(job.shape.draw_width());
    record.head(2) << 1.0 / static_cast<double>(kRepeats * x.rows()), job.t_low;
    Vector noise = x.row(i);
    if (job.shape.points) {
      record.tail(x.cols()) = unflatten(job.centres->values.data() + i * x.cols(), x.cols(), 1);
      noise -= std::exp(-job.t_low) * record.tail(x.cols());
    }
    record.segment(2 + job.shape.latent, x.cols()) = noise / sigma;
    for (int n = 0; n < kRepeats; ++n)
      job.draws.insert(job.draws.end(), record.begin(), record.end());
  }
  return sum_range(backend, sampled, {0, static_cast<std::uint64_t>(kRepeats * x.rows())});
}

}  // namespace warmstart::test
