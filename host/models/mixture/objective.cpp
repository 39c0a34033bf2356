#include "host/models/mixture/objective.hpp"

#include "host/estimate/lanczos.hpp"
#include "host/models/mixture/assembly.hpp"
#include "host/models/mixture/directions.hpp"
#include "host/models/mixture/operator.hpp"
#include "host/models/mixture/quadrature.hpp"
#include "host/models/mixture/validate.hpp"
#include "host/numerics/random.hpp"

namespace warmstart {
namespace {

Matrix training_span(const Matrix& reach, const Data& data, Method method) {
  // So many points nearly always fill the space, and finding that out is slow.
  const bool full = method == Method::kAuto && data.points.rows() >= reach.rows();
  return method == Method::kDirect || reach.size() == 0 || full ? Matrix()
                                                                : relevant_span(reach, data);
}

}  // namespace

Objective::Objective(const Workers& workers, const Problem& problem, const Matrix& reach,
                     const EstimateOptions& estimate, double means_rate, int threads)
    : workers_(workers),
      estimate_(estimate),
      threads_(threads),
      start_(problem.model),
      span_(training_span(reach, problem.data, estimate.method)),
      small_(problem, span_),
      scales_(Vector::Constant(small_.core_size(), std::sqrt(means_rate))) {
  scales_.head(small_.basis.size()).setOnes();
  choose_samples(small_.job, estimate.sampler, estimate.seed);
  small_.job.double_precision = exact() || estimate.precision == Precision::kDouble;
  small_.job.shape.hessian = false;
  require_memory(summing_bytes(workers, small_.job.shape, true) +
                     8.0 * 4 * kBatches * static_cast<double>(small_.core_size()),
                 "use estimate.method = \"reduced\", or lower data.dim");
}

Matrix Objective::basis_at(const Vector& point) const {
  return unflatten(point.data(), small_.job.shape.dim, small_.job.shape.latent);
}

Matrix Objective::means_at(const Vector& point) const {
  if (small_.free_rows() == 0) return start_.means;
  return scales_(scales_.size() - 1) * unflatten(point.data() + point.size() - start_.means.size(),
                                                 start_.means.rows(), start_.means.cols());
}

Vector Objective::point_of(const Model& model) const {
  const Matrix basis = span_.size() > 0 ? inner(span_, model.basis) : model.basis;
  Vector point(scales_.size());
  point << basis.transpose().reshaped(),
      model.means.topRows(small_.free_rows()).transpose().reshaped();
  return point.cwiseQuotient(scales_);
}

Model Objective::model_at(const Vector& point) const {
  return {span_.size() > 0 ? times(span_, basis_at(point)) : basis_at(point),
          means_at(point),
          start_.weights,
          start_.symmetric,
          start_.free,
          start_.constraint};
}

Vector Objective::moved(const Vector& point, const Vector& move) const {
  Vector next = point + move;
  if (small_.orthonormal && next.allFinite()) {
    next.head(small_.basis.size()) = polar_factor(basis_at(next)).transpose().reshaped();
  }
  return next;
}

Moments Objective::moments_at(const Vector& point, std::uint64_t first, bool hessian) {
  small_.move_to(basis_at(point), means_at(point));
  small_.job.shape.hessian = hessian;
  if (exact()) {
    Quadrature rules = integrate_or_refuse(small_, threads_, on_progress);
    return {std::move(rules.fine), {}, std::move(rules.coarse)};
  }
  return moments_of(sum_batches(workers_, small_.job, {first, estimate_.samples}, reporter()));
}

kernels::Progress Objective::reporter() const {
  return [this](std::uint64_t done) {
    if (on_progress)
      on_progress(static_cast<double>(done) / static_cast<double>(estimate_.samples));
  };
}

Matrix Objective::moving_directions() const {
  return complement(
      column_space(scales_.cwiseInverse().asDiagonal() * fixed_directions(small_), 1e-10));
}

Evaluation Objective::evaluate(const Vector& point, std::uint64_t first) {
  Evaluation at;
  if (!point.allFinite()) {
    at.loss = std::nan("");
    at.moments = at.gradient = point;
    return at;
  }
  Moments moments = moments_at(point, first, false);
  at.loss = moments.mean(kernels::SumLayout::loss);
  at.gradient = assemble_gradient(small_, moments.mean).cwiseProduct(scales_);
  if (moments.batches) {
    const auto [losses, gradients] = first_order_by_batch(small_, *moments.batches);
    at.loss_error = standard_errors(losses)(0);
    const Vector errors = standard_errors(gradients).cwiseProduct(scales_);
    at.gradient_error = errors.norm();
    at.means_gradient_error = errors.tail(errors.size() - small_.basis.size()).norm();
  } else if (moments.coarse.size() > 0) {
    const Vector change = moments.mean - moments.coarse;
    at.loss_error = std::abs(change(kernels::SumLayout::loss));
    at.gradient_error = assemble_gradient(small_, change).cwiseProduct(scales_).norm();
  }
  at.moments = std::move(moments.mean);
  return at;
}

Rounding Objective::rounding(const Vector& point, const Evaluation& at, double curvature) {
  small_.move_to(basis_at(point), means_at(point));
  small_.job.shape.hessian = false;
  return rounding_errors(small_, at.moments, curvature);
}

std::optional<Extremes> Objective::extremes(const Vector& point, std::uint64_t first) {
  const Moments moments = moments_at(point, first, true);
  if (!moments.mean.allFinite()) return std::nullopt;
  const Blocks hessian = assemble_hessian(small_, moments.mean);
  const Matrix normals = normal_directions(small_);
  const Spectrum whole = analyze_spectrum(hessian, {}, complement(normals), threads_);
  Extremes extremes{whole.smallest.value, whole.smallest.value, 0, 0};
  for (const Vector& values : whole.values) {
    if (values.size() > 0) extremes.largest = std::max(extremes.largest, values.maxCoeff());
  }

  const Matrix moving = scales_.asDiagonal() * moving_directions();
  if (moving.cols() > 0) {
    const Vector values = eigenvalues(inner(moving, times(hessian[0], moving)));
    extremes.slowest = values.minCoeff();
    extremes.fastest = values.maxCoeff();
  }
  return extremes;
}

std::optional<Eigenpairs> Objective::descent_modes(const Vector& point, std::uint64_t first) try {
  if (point.size() > kCheapHessian) return std::nullopt;
  const Moments moments = moments_at(point, first, true);
  if (!moments.mean.allFinite()) return std::nullopt;
  const Matrix moving = moving_directions();
  const Matrix scaled = scales_.asDiagonal() * moving;
  Eigenpairs modes =
      eigenpairs(inner(scaled, times(assemble_hessian(small_, moments.mean)[0], scaled)));
  modes.vectors = times(moving, modes.vectors);
  return modes;
} catch (const std::invalid_argument&) {
  return std::nullopt;  // quadrature may afford every gradient and not the Hessian
}

bool Objective::has_negative_curvature(const Vector& point) {
  constexpr double kResolution = 1e-6;  // of the largest curvature
  const std::optional<Eigenpairs> modes = descent_modes(point, kUnseen);
  Vector direction;
  double norm = 0;
  if (modes) {
    if (modes->values.size() == 0) return false;
    norm = modes->values.cwiseAbs().maxCoeff();
    if (modes->values(0) >= -kResolution * norm) return false;
    direction = modes->vectors.col(0).cwiseProduct(scales_).normalized();
  } else {
    small_.move_to(basis_at(point), means_at(point));
    HessianOperator hessian(workers_, small_, {kUnseen, estimate_.samples}, reporter());
    const Matrix fixed = fixed_directions(small_);
    const auto without = [&](const Vector& v) -> Vector {
      return v - fixed * (fixed.transpose() * v);
    };
    const Operator product = [&](const Vector& v) {
      return without(hessian.apply(without(v), reporter()).col(kBatches));
    };
    const Vector start =
        without(random_normal(point.size(), 1, 0, kernels::Purpose::kDirections)).normalized();
    norm = lanczos_quadrature(product, start, 6).nodes.cwiseAbs().maxCoeff();
    if (!(norm > 0 && std::isfinite(norm))) return false;
    const Operator shifted = [&](const Vector& v) -> Vector {
      return product(v) / norm - 2 * without(v);
    };
    direction = without(lowest_ritz_vectors(shifted, start, 1, 1e-3, 24).col(0)).normalized();
  }
  if (modes && exact()) return true;

  SampledProblem wide = small_;
  wide.job.double_precision = true;
  HessianOperator other(workers_, std::move(wide), {kUnseen + estimate_.samples, estimate_.samples},
                        reporter());
  const Matrix along =
      direction.transpose() * other.apply(direction, reporter()).leftCols(kBatches);
  return along.mean() + 4 * standard_errors(along)(0) < -kResolution * norm;
}

}  // namespace warmstart
