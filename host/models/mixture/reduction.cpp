#include "host/models/mixture/reduction.hpp"

#include <algorithm>

#include "host/estimate/batches.hpp"
#include "host/models/mixture/times.hpp"
#include "host/runtime/parallel.hpp"

namespace warmstart {
namespace {

/// A direction that the columns leave by less than this changes no result beyond rounding.
constexpr double kRankTolerance = 1e-13;

kernels::Mixture to_mixture(const Matrix& means, const Vector& weights) {
  return {flatten(means), flatten(normalized_weights(weights, means.rows()))};
}

/// Applies some rows of Q to the basis part of each column of `small`.
Matrix lift_rows(const MatrixView& span_rows, Index latent, const MatrixView& sampled) {
  const Index rank = span_rows.cols();
  Matrix result(span_rows.rows() * latent, sampled.cols());
  for (Index j = 0; j < sampled.cols(); ++j) {
    // A matrix stored row by row is its transpose stored column by column.
    const Eigen::Map<const Matrix> transposed(sampled.col(j).data(), latent, rank);
    result.col(j) = outer(transposed, span_rows).reshaped();
  }
  return result;
}

Matrix lift_columns(const Matrix& span, Index latent, const Matrix& sampled) {
  const Index means = sampled.rows() - span.cols() * latent;
  Matrix result = lift_rows(span, latent, sampled);
  result.conservativeResize(result.rows() + means, Eigen::NoChange);
  result.bottomRows(means) = sampled.bottomRows(means);
  return result;
}

}  // namespace

Matrix relevant_span(const Matrix& basis, const Data& data) {
  Matrix columns(basis.rows(), basis.cols() + data.basis.cols() + data.points.rows());
  if (data.points.size() > 0) {
    columns << basis, data.points.transpose();
  } else {
    columns << basis, data.basis;
  }
  Matrix span = column_space(std::move(columns), kRankTolerance);
  if (span.cols() == 0) span = Matrix::Identity(basis.rows(), 1);
  if (span.cols() == span.rows()) return {};
  return span;
}

Vector normalized_weights(const Vector& weights, Index modes) {
  const Vector scaled = weights.size() > 0 ? Vector(weights / weights.maxCoeff())  // no overflow
                                           : Vector::Ones(modes);
  return scaled / scaled.sum();
}

double subspace_error(const Matrix& basis, const Matrix& data_basis) {
  // Gram matrices of the columns would be cheaper, and would cancel near the minimum.
  if (basis.rows() <= 2 * basis.cols())
    return (outer(basis, basis) - outer(data_basis, data_basis)).norm();
  Data data;
  data.basis = data_basis;
  const Matrix span = relevant_span(basis, data);
  return subspace_error(inner(span, basis), inner(span, data_basis));
}

Matrix with_both_signs(const Matrix& means, bool symmetric) {
  if (!symmetric) return means;
  Matrix both(2, means.cols());
  both << means, -means;
  return both;
}

Vector parameters_of(const Model& model) {
  const Index basis = model.free == Free::kMeans ? 0 : model.basis.size();
  const Index means = model.free == Free::kBasis ? 0 : model.means.size();
  Vector parameters(basis + means);
  if (basis > 0) parameters.head(basis) = model.basis.transpose().reshaped();
  if (means > 0) parameters.tail(means) = model.means.transpose().reshaped();
  return parameters;
}

SampledProblem::SampledProblem(const Problem& problem, const Matrix& span)
    : symmetric(problem.model.symmetric),
      free_basis(problem.model.free != Free::kMeans),
      orthonormal(free_basis && problem.model.constraint == Constraint::kOrthonormal),
      outside(free_basis ? span.rows() - span.cols() : 0) {
  const Data& data = problem.data;
  const Model& model = problem.model;
  const bool reduced = span.size() > 0;
  const bool points = data.points.size() > 0;
  move_to(reduced ? inner(span, model.basis) : model.basis, model.means);
  if (!points) data_basis = reduced ? inner(span, data.basis) : data.basis;

  job.data_basis = flatten(data_basis);
  job.model.weights = flatten(normalized_weights(model.weights, means.rows()));
  if (problem.loss.kind == LossKind::kScore) job.teacher = to_mixture(data.means, data.weights);
  job.finite = points || data.latents.size() > 0;
  kernels::Centres centres;
  if (points) {
    centres.values = reduced ? flatten(times(data.points, span)) : flatten(data.points);
  } else if (job.finite) {
    centres.values = flatten(data.latents);
  } else {
    centres = {flatten(data.means), flatten(normalized_weights(data.weights, data.means.rows()))};
  }
  job.centres = std::make_shared<kernels::Centres>(std::move(centres));
  job.shape = {.dim = static_cast<int>(basis.rows()),
               .latent = static_cast<int>(basis.cols()),
               .modes = static_cast<int>(means.rows()),
               .teacher_modes = static_cast<int>(job.teacher.weights.size()),
               .points = points,
               .free_means = problem.model.free != Free::kBasis};
  job.subspace_law = data.law == Law::kSubspace;
  set_times(job, problem.loss);
}

void SampledProblem::move_to(Matrix sampled_basis, const Matrix& model_means) {
  basis = std::move(sampled_basis);
  means = with_both_signs(model_means, symmetric);
  job.basis = flatten(basis);
  job.model.means = flatten(means);
}

Index SampledProblem::free_rows() const {
  if (!job.shape.free_means) return 0;
  return symmetric ? 1 : means.rows();
}

Vector lift(const Matrix& span, Index latent, const Vector& sampled) {
  return span.size() == 0 ? sampled : Vector(lift_columns(span, latent, sampled));
}

Vector lifted_standard_errors(const Matrix& span, Index latent, const Matrix& sampled,
                              int threads) {
  if (span.size() == 0) return standard_errors(sampled);
  // In strips, because all the lifted columns together would take 16 times the gradient's memory.
  constexpr Index kStrip = 256;
  const Index means = sampled.rows() - span.cols() * latent;
  Vector errors(span.rows() * latent + means);
  parallel_for(static_cast<int>((span.rows() + kStrip - 1) / kStrip), threads, [&](Index strip) {
    const Index rows = std::min(kStrip, span.rows() - strip * kStrip);
    errors.segment(strip * kStrip * latent, rows * latent) =
        standard_errors(lift_rows(span.middleRows(strip * kStrip, rows), latent, sampled));
  });
  errors.tail(means) = standard_errors(sampled.bottomRows(means));
  return errors;
}

Vector reduced_product(const Matrix& span, const Curvature& curvature, const Vector& v) {
  if (span.size() == 0) return curvature.core * v;
  const Index latent = curvature.spare.rows();
  const Index means = v.size() - span.rows() * latent;
  const Eigen::Map<const Matrix> transposed(v.data(), latent, span.rows());
  const Matrix inside = times(transposed, span);
  Vector sampled(inside.size() + means);
  sampled << inside.reshaped(), v.tail(means);
  Vector product = lift(span, latent, curvature.core * sampled);
  product.head(transposed.size()) +=
      times(curvature.spare, transposed - outer(inside, span)).reshaped();
  return product;
}

Matrix HessianResult::dense(const Curvature& curvature) const {
  if (matrix_free)
    throw std::invalid_argument(
        "a matrix-free result holds no Hessian; use another estimate.method");
  if (span.size() == 0) return curvature.core;
  const Index latent = curvature.spare.rows();
  Matrix whole = lift_columns(span, latent, lift_columns(span, latent, curvature.core).transpose());
  const Matrix projector = Matrix::Identity(span.rows(), span.rows()) - outer(span, span);
  for (Index j = 0; j < span.rows(); ++j) {
    for (Index i = 0; i < span.rows(); ++i) {
      whole.block(i * latent, j * latent, latent, latent) += projector(i, j) * curvature.spare;
    }
  }
  mirror_lower(whole);
  return whole;
}

}  // namespace warmstart
