#include "host/models/mixture/operator.hpp"

#include "host/models/mixture/assembly.hpp"
#include "host/models/mixture/union/assembly.hpp"

namespace warmstart {
namespace {

/// An empty batch has no mean, and counts as zero.
Vector column_mean(const Batches& batches, int column) {
  if (column == kBatches) return batches.mean(0, kBatches);
  return batches.counts[column] > 0 ? batches.mean(column, column + 1)
                                    : Vector(batches.sums.col(column));
}

}  // namespace

HessianOperator::HessianOperator(const Workers& workers, SampledProblem sampled,
                                 kernels::Range samples, const kernels::Progress& progress)
    : workers_(workers), sampled_(std::move(sampled)), samples_(samples) {
  sampled_.job.shape.hessian = false;
  if (!sampled_.orthonormal && !sampled_.job.shape.parts.free_factors) return;
  const Batches batches = sum_batches(workers, sampled_, samples, progress);
  for (int b = 0; b <= kBatches; ++b) first_order_.push_back(column_mean(batches, b));
}

Matrix HessianOperator::apply(const Vector& v, const kernels::Progress& progress) {
  const Index d = sampled_.basis.cols();
  // A direction of unit length keeps float32 in range.
  const double length = v.blueNorm();
  if (length == 0) return Matrix::Zero(v.size(), kBatches + 1);
  const Vector unit = v / length;
  kernels::Job& job = sampled_.job;
  job.shape.tangent = true;
  job.direction.assign(sampled_.basis.size() - sampled_.basis_parameters(), 0);
  const Index others = sampled_.mode_parameters;
  job.direction.insert(job.direction.end(), unit.begin(), unit.end() - others);
  std::vector<double> by_modes = flatten(unit.tail(others));
  if (sampled_.general()) {
    by_modes = natural_direction(sampled_, unit.tail(others));
  } else if (others == 0) {
    by_modes.resize(sampled_.means.size());
  } else if (sampled_.symmetric) {
    for (const double value : unit.tail(d)) by_modes.push_back(-value);
  }
  job.direction.insert(job.direction.end(), by_modes.begin(), by_modes.end());
  const Batches batches = sum_batches(workers_, sampled_, samples_, progress);

  const Matrix by_basis = unflatten(job.direction.data(), sampled_.basis.rows(), d);
  Matrix products(v.size(), kBatches + 1);
  for (int b = 0; b <= kBatches; ++b) {
    Vector moments = column_mean(batches, b);
    if (sampled_.orthonormal) {
      moments.segment(kernels::SumLayout(job.shape).gradient, by_basis.size()) -=
          outer(constraint_multiplier(sampled_, first_order_[b]), by_basis).reshaped() / 2;
    }
    products.col(b) = length * assemble_gradient(sampled_, moments);
    if (job.shape.parts.free_factors)
      products.col(b).tail(others) +=
          2 * factor_curvature(sampled_, first_order_[b], v.tail(others));
  }
  return products;
}

}  // namespace warmstart
