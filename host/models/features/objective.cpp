#include "host/models/features/objective.hpp"

#include "host/estimate/options.hpp"
#include "host/models/score/data.hpp"
#include "host/models/score/importance.hpp"

namespace warmstart {

FeatureObjective::FeatureObjective(Workers workers, const Problem& problem,
                                   const EstimateOptions& estimate)
    : workers_(std::move(workers)), sampler_(sampler_for(estimate.sampler, estimate.samples)) {
  const Features& features = problem.model.features.value();
  const bool timed = features.embedding.size() > 0;
  job_.shape = {.dim = static_cast<int>(features.projection.cols()),
                .hessian = false,
                .family = kernels::Family::kFeatures,
                .features = {.width = static_cast<int>(features.projection.rows()),
                             .timed = timed,
                             .tanh = features.activation == Activation::kTanh}};
  job_.basis =
      flatten(timed ? beside(features.projection, features.embedding) : features.projection);
  job_.double_precision = estimate.precision != Precision::kMixed;
  const std::optional<Data> restated = restated_for_score(problem.data, problem.loss);
  set_data(job_, restated ? *restated : problem.data, problem.loss, Matrix());
  choose_samples(job_, sampler_, estimate.seed);
  if (!draws_by_importance(estimate)) return;
  // No pilot is needed: a sample's curvature goes as w(t), and its loss as w(t) (1 + c).
  job_.importance.centres = centre_draws(job_);
  if (const Strata strata(job_); strata.can_draw()) {
    const Vector wanted = (strata.shares(0).cwiseAbs2() + strata.shares(1).cwiseAbs2()).cwiseSqrt();
    job_.importance.times = strata.cells(wanted, Vector::Zero(strata.size()));
  }
}

kernels::Job FeatureObjective::job_at(const MatrixView& points, const Draws& draws) const {
  kernels::Job job = job_;
  if (draws.seed != job.seed) choose_samples(job, sampler_, draws.seed);
  job.shape.features.readouts = static_cast<int>(points.cols());
  job.direction.assign(points.data(), points.data() + points.size());
  return job;
}

Batches FeatureObjective::sum(kernels::Job job, const Draws& draws) const {
  JobIntegrand integrand(workers_, std::move(job), {draws.first, draws.count});
  Summation sums;
  sums.run(integrand, {draws.first, draws.count}, progress_of(draws));
  return sums.take();
}

FirstOrder FeatureObjective::first_order(const Batches& batches) const {
  const Vector mean = batches.mean(0, kBatches);
  FirstOrder at{.loss = mean(0), .gradient = 2 * mean.tail(dim() * width())};
  if (batches.count() < kFewestSamples) return at;
  const Vector errors = batches.errors();
  at.loss_error = errors(0);
  at.gradient_error = 2 * errors.tail(at.gradient.size());
  return at;
}

FirstOrder FeatureObjective::evaluate(const Vector& point, const Draws& draws) {
  return first_order(sum(job_at(point, draws), draws));
}

/// Without its target, the loss at v is v'Hv / 2 and the gradient is Hv.
Batches FeatureObjective::multiply(const Vector& v, const Draws& draws) const {
  kernels::Job job = job_at(v, draws);
  job.shape.tangent = true;
  job.shape.teacher_modes = 0;
  return sum(std::move(job), draws);
}

Objective::Products FeatureObjective::products(const Vector& /*point*/, const Draws& draws) {
  return [this, draws](const Vector& v) {
    const Batches batches = multiply(v, draws);
    const auto quotient = [&](Index b) {
      return 2 * batches.sums(0, b) / std::max(static_cast<double>(batches.counts[b]), 1.0);
    };
    return HessianProduct{.mean = 2 * batches.mean(0, kBatches).tail(v.size()),
                          .quotients = Vector::NullaryExpr(kBatches, quotient)};
  };
}

FeatureObjective::Quadratic FeatureObjective::expand(const Vector& point, const Draws& draws,
                                                     Summation& sums,
                                                     const std::function<bool()>& enough) {
  kernels::Job job = job_at(point, draws);
  job.shape.hessian = true;
  const kernels::SumLayout layout(job.shape);
  const kernels::Range range{draws.first, draws.count};
  JobIntegrand integrand(workers_, std::move(job), range, layout.size - layout.pairs);
  const Batches& batches = sums.run(integrand, range, progress_of(draws), enough);

  const Index m = width();
  Quadratic found{first_order(batches), Matrix(m, m), batches.count()};
  for (Index first = 0; first < m; first += kernels::kBand) {
    const Index columns = std::min<Index>(kernels::kBand, m - first);
    found.hessian.block(first, first, m - first, columns) =
        2 / static_cast<double>(found.samples) *
        RowMatrix::Map(&batches.pooled(kernels::band_offset(first, m)), m - first, columns);
  }
  mirror_lower(found.hessian);
  return found;
}

std::vector<Measured> FeatureObjective::losses(const Matrix& points, const Draws& draws) {
  kernels::Job job = job_at(points, draws);
  job.shape.features.gradient = false;
  const Batches batches = sum(std::move(job), draws);
  const Vector means = batches.mean(0, kBatches);
  const Vector errors = batches.errors();
  std::vector<Measured> found;
  for (Index i = 0; i < means.size(); ++i)
    found.push_back({means(i), errors(i), relative_rounding() * means(i)});
  return found;
}

/// Each row of a readout takes one column of U.
std::vector<Matrix> FeatureObjective::projections(const Matrix& u, const Draws& draws) {
  std::vector<Matrix> found(kBatches, Matrix(u.cols(), u.cols()));
  for (Index first = 0; first < u.cols(); first += dim()) {
    const Index count = std::min(dim(), u.cols() - first);
    Vector v = Vector::Zero(dim() * width());
    v.head(count * width()) = u.middleCols(first, count).reshaped();
    const Batches batches = multiply(v, draws);
    for (int b = 0; b < kBatches; ++b) {
      found[b].middleCols(first, count) =
          2 / static_cast<double>(batches.counts[b]) *
          inner(u, Matrix::Map(&batches.sums(1, b), width(), count));
    }
  }
  return found;
}

/// As for ordinary samples of a mixture.
double FeatureObjective::relative_rounding() const {
  return job_.double_precision ? kDoubleRounding : kMixedRounding;
}

Rounding FeatureObjective::rounding(const Vector& point, const FirstOrder& at,
                                    double hessian_norm) {
  const double relative = relative_rounding();
  return {.loss = relative * std::abs(at.loss),
          .gradient = relative * (std::sqrt(2 * hessian_norm * std::abs(at.loss)) +
                                  hessian_norm * point.norm()),
          .hessian = relative * hessian_norm};
}

Precision FeatureObjective::precision() const {
  return job_.double_precision ? Precision::kDouble : Precision::kMixed;
}

}  // namespace warmstart
