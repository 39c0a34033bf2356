#include "host/models/mixture/reduction.hpp"

#include <algorithm>

#include "host/estimate/batches.hpp"
#include "host/models/mixture/size.hpp"
#include "host/models/score/data.hpp"
#include "host/models/score/importance.hpp"
#include "host/runtime/parallel.hpp"

namespace warmstart {
namespace {

/// A direction that the columns leave by less than this changes no result beyond rounding.
constexpr double kRankTolerance = 1e-13;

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

Matrix with_both_signs(const Matrix& means, bool symmetric) {
  if (!symmetric) return means;
  Matrix both(2, means.cols());
  both << means, -means;
  return both;
}

SampledProblem::SampledProblem(const Problem& problem, const Matrix& span)
    : symmetric(problem.model.symmetric),
      free_basis(problem.model.free.basis),
      orthonormal(free_basis && problem.model.constraint == Constraint::kOrthonormal),
      outside(free_basis ? span.rows() - span.cols() : 0),
      parts(parts_of(problem.model)),
      data_parts(parts_of(problem.data)) {
  model = problem.model;
  if (span.size() > 0) model.basis = inner(span, model.basis);
  const FreeBlocks free = model.free;
  mode_parameters = parameter_count(model) - (free.basis ? model.basis.size() : 0);
  if (is_general(problem)) job.shape.family = kernels::Family::kUnion;
  move_to(model);

  kernels::Shape& shape = job.shape;
  shape.dim = static_cast<int>(basis.rows());
  shape.latent = static_cast<int>(basis.cols());
  shape.modes = static_cast<int>(means.rows());
  shape.free_means = free.means;
  if (general()) {
    Index rank = 0;
    for (const Frame& frame : frames)
      rank = std::max(rank, std::min(frame.part.width, frame.factor.cols()));
    shape.parts = {.width = widest(frames),
                   .rank = static_cast<int>(rank),
                   .free_basis = free.basis,
                   .free_factors = free.factors,
                   .free_weights = free.weights};
  }
  const std::optional<Data> restated = restated_for_score(problem.data, problem.loss);
  const Data& data = restated ? *restated : problem.data;
  given_basis = data_basis = set_data(job, data, problem.loss, span);
  if (restated)
    given_basis = span.size() > 0 ? inner(span, problem.data.basis) : problem.data.basis;
  truth = {.basis = data_basis,
           .means = data.means,
           .weights = data.weights,
           .subspaces = data.subspaces,
           .factors = data.factors};
  if (general() && !shape.points) data_frames = frames_of(data);
}

void SampledProblem::move_to(Model point) {
  model = std::move(point);
  means = with_both_signs(model.means, symmetric);
  if (general()) frames = frames_of(model);
  job.model = general() ? packed(frames, model.weights) : packed(means, model.weights);
  basis = model.basis;
  job.basis = flatten(basis);
}

Index SampledProblem::free_rows() const {
  if (!job.shape.free_means) return 0;
  return symmetric ? 1 : means.rows();
}

SampledProblem with_spare_row(SampledProblem sampled) {
  const auto padded = [](Matrix m) {
    m.conservativeResizeLike(Matrix::Zero(m.rows() + 1, m.cols()));
    return m;
  };
  kernels::Job& job = sampled.job;
  if (job.shape.points) {
    const Matrix points = padded(centres_of(job));
    job.centres =
        std::make_shared<kernels::Centres>(kernels::Centres{flatten(points.transpose()), {}});
  } else {
    sampled.truth.basis = sampled.data_basis = padded(sampled.data_basis);
    sampled.given_basis = padded(sampled.given_basis);
    job.data_basis = flatten(sampled.data_basis);
  }
  sampled.model.basis = padded(sampled.basis);
  sampled.move_to(sampled.model);
  ++job.shape.dim;
  if (!job.sobol.empty()) job.sobol = kernels::sobol_tables(job.shape, job.seed);
  sampled.control_mean.reset();
  return sampled;
}

Matrix centres_in(const SampledProblem& sampled, const Matrix& basis) {
  return inner(sampled.job.shape.points ? basis : inner(sampled.data_basis, basis),
               centres_of(sampled.job));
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

Matrix HessianResult::dense(const Curvature& curvature) const {
  if (matrix_free)
    throw std::invalid_argument(
        "a matrix-free result holds no Hessian; use another estimate.method");
  const Index latent = curvature.spare.rows();
  if (curvature.core.size() == 0) {
    Matrix repeated = Matrix::Zero(parameters, parameters);
    for (Index i = 0; i < parameters; i += latent)
      repeated.block(i, i, latent, latent) = curvature.spare;
    return repeated;
  }
  if (span.size() == 0) return curvature.core;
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

Vector reduced_product(const Matrix& span, const Curvature& curvature, const Vector& v) {
  const Index latent = curvature.spare.rows();
  if (span.size() == 0) return curvature.core * v;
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

}  // namespace warmstart
