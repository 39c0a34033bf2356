#include "host/models/mixture/objective.hpp"

#include "host/estimate/options.hpp"
#include "host/models/mixture/assembly.hpp"
#include "host/models/mixture/control/control.hpp"
#include "host/models/mixture/directions.hpp"
#include "host/models/mixture/exact/quadrature.hpp"
#include "host/models/mixture/operator.hpp"
#include "host/runtime/machine.hpp"

namespace warmstart {

MixtureObjective::MixtureObjective(Workers workers, const Problem& problem, Matrix span,
                                   const EstimateOptions& estimate, double means_rate, int threads)
    : workers_(std::move(workers)),
      estimate_(estimate),
      exact_(estimate.method == Method::kExact),
      threads_(threads),
      start_(problem.model),
      span_(std::move(span)),
      sampled_(problem, span_),
      scales_(Vector::Ones(sampled_.core_size())) {
  if (!sampled_.free_basis) frozen_basis_ = start_.basis;
  start_.basis = sampled_.basis;
  for (const Block& block : blocks_of(start_)) {
    if (block.name == "means")
      scales_.segment(sampled_.basis_parameters(), block.size).setConstant(std::sqrt(means_rate));
  }
  estimate_.importance = draws_by_importance(estimate);
  estimate_.sampler = exact_ ? Sampler::kPhilox : sampler_for(estimate.sampler, estimate.samples);
  choose_samples(sampled_.job, estimate_.sampler, estimate.seed);
  sampled_.job.double_precision = exact_ || estimate.precision == Precision::kDouble;
  sampled_.job.shape.hessian = false;
}

MixtureObjective objective_within(const Matrix& reach, const Workers& workers,
                                  const Problem& problem, const EstimateOptions& estimate,
                                  double means_rate, int threads) {
  // So many points nearly always fill the space, and finding that out is slow.
  const bool full = estimate.method == Method::kAuto && problem.data.points.rows() >= reach.rows();
  const bool direct = estimate.method == Method::kDirect || reach.size() == 0 || full;
  MixtureObjective objective(workers, problem,
                             direct ? Matrix() : relevant_span(reach, problem.data), estimate,
                             means_rate, threads);
  const SampledProblem& sampled = objective.sampled();
  require_memory(summing_bytes(workers, sampled.job.shape, true) +
                     8.0 * 4 * kBatches * static_cast<double>(sampled.core_size()),
                 "use estimate.method = \"reduced\", or lower data.dim");
  return objective;
}

std::vector<Block> MixtureObjective::blocks() const { return blocks_of(start_); }

Matrix MixtureObjective::basis_at(const Vector& point) const {
  if (!sampled_.free_basis) return sampled_.basis;
  return unflatten(point.data(), sampled_.job.shape.dim, sampled_.job.shape.latent);
}

Model MixtureObjective::small_model_at(const Vector& point) const {
  return with_parameters(start_, point.cwiseProduct(scales_));
}

Vector MixtureObjective::point_of(Model model) const {
  if (span_.size() > 0) model.basis = inner(span_, model.basis);
  return parameters_of(model).cwiseQuotient(scales_);
}

Model MixtureObjective::model_at(const Vector& point) const {
  Model model = small_model_at(point);
  if (!sampled_.free_basis) {
    model.basis = frozen_basis_;
  } else if (span_.size() > 0) {
    model.basis = times(span_, model.basis);
  }
  return model;
}

Vector MixtureObjective::moved(const Vector& point, const Vector& move) const {
  Vector next = point + move;
  if (sampled_.orthonormal && next.allFinite()) {
    next.head(sampled_.basis.size()) =
        orthonormal_parts(basis_at(next), sampled_.parts).transpose().reshaped();
  }
  return next;
}

SampledProblem& MixtureObjective::sampled_at(const Vector& point) {
  sampled_.move_to(small_model_at(point));
  sampled_.job.shape.hessian = false;
  return sampled_;
}

SampledProblem& MixtureObjective::sampled_at(const Vector& point, const Draws& draws,
                                             bool hessian) {
  if (draws.seed != sampled_.job.seed) choose_samples(sampled_.job, estimate_.sampler, draws.seed);
  sampled_at(point).job.shape.hessian = hessian;
  return sampled_;
}

Moments MixtureObjective::moments_at(const Vector& point, const Draws& draws, bool hessian) {
  const SampledProblem& sampled = sampled_at(point, draws, hessian);
  if (!exact_)
    return moments_of(
        sum_batches(workers_, sampled, {draws.first, draws.count}, progress_of(draws)));
  Quadrature rules = integrate_or_refuse(sampled, threads_, draws.progress);
  return {.mean = std::move(rules.fine), .batches = {}, .coarse = std::move(rules.coarse)};
}

FirstOrder MixtureObjective::evaluate(const Vector& point, const Draws& draws) {
  Matrix by_batch;
  return evaluate(point, draws, by_batch);
}

FirstOrder MixtureObjective::evaluate(const Vector& point, const Draws& draws, Matrix& by_batch) {
  Moments moments = moments_at(point, draws, false);
  FirstOrder at;
  at.loss = moments.mean(kernels::SumLayout::loss);
  at.gradient = assemble_gradient(sampled_, moments.mean).cwiseProduct(scales_);
  if (moments.batches) {
    auto [losses, gradients] = first_order_by_batch(sampled_, *moments.batches);
    at.loss_error = standard_errors(losses)(0);
    by_batch = std::move(gradients);
    by_batch.array().colwise() *= scales_.array();
    at.gradient_error = standard_errors(by_batch);
  } else if (moments.coarse.size() > 0) {
    const Vector change = moments.mean - moments.coarse;
    at.loss_error = std::abs(change(kernels::SumLayout::loss));
    at.gradient_error = assemble_gradient(sampled_, change).cwiseProduct(scales_).cwiseAbs();
  }
  at.moments = std::move(moments.mean);
  return at;
}

Objective::Products MixtureObjective::products(const Vector& point, const Draws& draws) {
  const kernels::Progress progress = progress_of(draws);
  HessianOperator hessian(workers_, sampled_at(point, draws, false), {draws.first, draws.count},
                          progress);
  return [hessian = std::move(hessian), scales = scales_, progress](const Vector& v) mutable {
    const Vector scaled = v.cwiseProduct(scales);
    const Matrix columns = hessian.apply(scaled, progress);
    return HessianProduct{.mean = columns.col(kBatches).cwiseProduct(scales),
                          .quotients = columns.leftCols(kBatches).transpose() * scaled};
  };
}

std::optional<Estimator> MixtureObjective::choose_estimator(const Vector& point, Use use) {
  if (exact_ || (estimate_.control == false && estimate_.importance == false)) return std::nullopt;
  const Estimator chosen = warmstart::choose_estimator(
      *workers_.backend, sampled_at(point, {.seed = estimate_.seed}, false), estimate_, use);
  set_estimator(sampled_, chosen.control, chosen.importance);
  return chosen;
}

Blocks MixtureObjective::hessian_blocks(const Vector& point, const Draws& draws) {
  const Vector moments = moments_at(point, draws, true).mean;
  return assemble_hessian(sampled_, moments);
}

std::optional<Matrix> MixtureObjective::whole_hessian(const Vector& point, const Draws& draws) try {
  return scales_.asDiagonal() * hessian_blocks(point, draws)[0] * scales_.asDiagonal();
} catch (const std::invalid_argument&) {
  return std::nullopt;  // quadrature may afford every gradient and not the Hessian
}

std::optional<std::pair<double, double>> MixtureObjective::extremes(const Vector& point,
                                                                    const Draws& draws) {
  const Vector moments = moments_at(point, draws, true).mean;
  if (!moments.allFinite()) return std::nullopt;
  const Blocks blocks = assemble_hessian(sampled_, moments);
  const auto beside_all = [&](const Matrix& excluded) {
    return analyze_spectrum(blocks, {}, {.subspace = complement(excluded)});
  };
  const Matrix normals = normal_directions(sampled_);
  const Matrix fixed = fixed_directions(sampled_);
  const Spectrum whole = beside_all(normals);
  const bool rotations = fixed.cols() > normals.cols() && fixed.cols() < fixed.rows();
  return std::pair((rotations ? beside_all(fixed) : whole).smallest().value, whole.largest().value);
}

Matrix MixtureObjective::normals(const Vector& point) {
  return normal_directions(sampled_at(point));
}

Matrix MixtureObjective::symmetries(const Vector& point) {
  Matrix rotations = symmetry_directions(sampled_at(point));
  if (scales_.isOnes(0)) return rotations;
  constexpr double kDependent = 1e-10;
  return column_space(scales_.cwiseInverse().asDiagonal() * rotations, kDependent);
}

Rounding MixtureObjective::rounding(const Vector& point, const FirstOrder& at,
                                    double hessian_norm) {
  return rounding_errors(sampled_at(point), at.moments, hessian_norm);
}

Precision MixtureObjective::precision() const {
  return sampled_.job.double_precision ? Precision::kDouble : Precision::kMixed;
}

void MixtureObjective::set_precision(Precision precision) {
  sampled_.job.double_precision = precision == Precision::kDouble;
}

}  // namespace warmstart
