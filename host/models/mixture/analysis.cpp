#include "host/models/mixture/analysis.hpp"

#include <algorithm>

#include "host/models/mixture/assembly.hpp"
#include "host/models/mixture/directions.hpp"
#include "host/models/mixture/rounding.hpp"
#include "host/numerics/random.hpp"

namespace warmstart {
namespace {

/// Of the eigenvalues at one end, so many may have changed places for want of a rare sample.
constexpr Index kMostNeighbours = 8;

/// Keeps `count` eigenpairs at each end, with intervals that allow for what was missed along them
/// and along their neighbours: the next one, and any others that are close.
void allow_for_unseen(const Unseen& unseen, Term term, double t_quantile, Index count,
                      Spectrum& spectrum) {
  constexpr double kClose = 0.05;
  MissedCurvature missed(t_quantile);
  for (std::vector<EndPair>* end : {&spectrum.lowest, &spectrum.highest}) {
    const Index kept = std::min(count, std::ssize(*end));
    const double last = (*end)[kept - 1].value.value;
    for (Index i = 0; const EndPair& pair : *end) {
      if (i++ > kept && std::abs(pair.value.value - last) > kClose * std::abs(last)) break;
      if (pair.copy == 0)
        missed.add(pair.value.value, unseen.curvature(pair.vector, pair.block == 1, term));
    }
    end->resize(kept);
  }
  for (std::vector<EndPair>* end : {&spectrum.lowest, &spectrum.highest}) {
    for (EndPair& pair : *end) pair.value = missed.widened(pair.value);
  }
}

std::optional<Unseen> unseen_by(const SampledProblem& sampled, const Moments& moments) {
  if (!moments.batches) return std::nullopt;
  return Unseen(sampled, moments.batches->count());
}

/// The spectrum without the orthonormal `excluded` directions, and with `listed` eigenpairs at each
/// end. Its brackets have no rounding floor.
Spectrum spectrum_without(const Matrix& excluded, const SampledProblem& sampled,
                          const Moments& moments, const Blocks& mean,
                          const std::optional<Unseen>& unseen, Term term, int threads,
                          Index listed = 0) {
  BatchMean batch_mean;
  if (moments.batches) {
    batch_mean = [&](int first, int last) {
      return assemble_hessian(sampled, moments.batches->mean(first, last));
    };
  }
  SpectrumRequest request{.copies = sampled.outside,
                          .count = std::max<Index>(listed, unseen ? kMostNeighbours : 1),
                          .vectors = listed > 0,
                          .t_quantile = moments.t_quantile,
                          .threads = threads};
  if (excluded.cols() > 0) request.subspace = complement(excluded);
  Spectrum spectrum = analyze_spectrum(mean, batch_mean, request);

  if (unseen)
    allow_for_unseen(*unseen, term, moments.t_quantile, std::max<Index>(listed, 1), spectrum);
  if (moments.coarse.size() > 0) {  // no eigenvalue moves by more than the change's norm
    const Blocks change = assemble_hessian(sampled, moments.mean - moments.coarse);
    const double margin = std::max(change[0].norm(), change[1].norm());
    for (std::vector<EndPair>* end : {&spectrum.lowest, &spectrum.highest}) {
      for (EndPair& pair : *end)
        pair.value = widen({pair.value.value, pair.value.value, pair.value.value}, margin);
    }
  }
  return spectrum;
}

/// In full coordinates. An eigenvector u of the spare block stands for q u', for every q at right
/// angles to the span.
SpectrumEnd lifted_end(const std::vector<EndPair>& pairs, Index latent,
                       const HessianResult& result) {
  const Matrix& span = result.span;
  const Matrix outside =
      span.size() > 0 ? random_beside(span, std::ranges::max(pairs, {}, &EndPair::copy).copy + 1)
                      : span;
  SpectrumEnd end{{}, Matrix::Zero(std::ssize(pairs), result.gradient.size())};
  for (Index j = 0; const EndPair& pair : pairs) {
    end.values.push_back(widen(pair.value, result.rounding_floor));
    const Vector vector = pair.block == 0
                              ? lift(span, latent, pair.vector)
                              : Vector(outer(pair.vector, outside.col(pair.copy)).reshaped());
    end.vectors.row(j++).head(vector.size()) = vector;
  }
  return end;
}

/// P m P, where P projects the orthonormal `excluded` directions away.
Matrix project(Matrix m, const Matrix& excluded) {
  if (excluded.cols() == 0) return m;
  m -= outer(times(m, excluded), excluded);
  m -= times(excluded, inner(excluded, m));
  mirror_lower(m);
  return m;
}

Curvature to_curvature(Blocks mean, const Spectrum& spectrum, const Matrix& normals, Index outside,
                       double floor) {
  Curvature curvature{project(std::move(mean[0]), normals),
                      std::move(mean[1]),
                      {},
                      widen(spectrum.smallest(), floor),
                      {}};
  for (const double value : spectrum.values[0]) curvature.eigenvalues.push_back({value, 1});
  for (const double value : spectrum.values[1]) curvature.eigenvalues.push_back({value, outside});
  std::stable_sort(curvature.eigenvalues.begin(), curvature.eigenvalues.end(),
                   [](const Eigenvalue& a, const Eigenvalue& b) { return a.value < b.value; });
  curvature.verdict = verdict_of(curvature.smallest);
  return curvature;
}

/// Fills the result's loss and gradient, but for their rounding.
void analyze_first_order(const SampledProblem& sampled, const Moments& moments, int threads,
                         HessianResult& result) {
  const Index d = sampled.basis.cols();
  const Vector gradient = assemble_gradient(sampled, moments.mean);
  result.loss = {moments.mean(kernels::SumLayout::loss), {}, 0};
  result.gradient_norm = {gradient.blueNorm(), {}, 0};
  result.gradient = lift(result.span, d, gradient);
  result.gradient_error = Vector();

  if (moments.batches) {
    const auto [losses, gradients] = first_order_by_batch(sampled, *moments.batches);
    result.loss.standard_error = standard_errors(losses)(0);
    result.gradient_norm.standard_error = standard_errors(gradients).blueNorm();
    result.gradient_error = lifted_standard_errors(result.span, d, gradients, threads);
  } else if (moments.coarse.size() > 0) {
    const Vector change = moments.mean - moments.coarse;
    result.loss.standard_error = std::abs(change(kernels::SumLayout::loss));
    result.gradient_error = lift(result.span, d, assemble_gradient(sampled, change)).cwiseAbs();
    result.gradient_norm.standard_error = result.gradient_error.blueNorm();
  }
}

}  // namespace

Moments moments_of(Batches batches) {
  Moments moments{batches.mean(0, kBatches), {}, {}};
  if (batches.count() >= kFewestSamples) moments.batches = std::move(batches);
  return moments;
}

Moments& Moments::operator-=(const Moments& other) {
  mean -= other.mean;
  coarse -= other.coarse;
  if (batches && other.batches) batches->sums -= other.batches->sums;
  return *this;
}

Moments& Moments::operator*=(double factor) {
  mean *= factor;
  coarse *= factor;
  if (batches) batches->sums *= factor;
  return *this;
}

std::pair<Matrix, Matrix> first_order_by_batch(const SampledProblem& sampled,
                                               const Batches& batches) {
  Matrix losses(1, kBatches);
  Matrix gradients(sampled.core_size(), kBatches);
  for (int b = 0; b < kBatches; ++b) {
    const Vector batch = batches.mean(b, b + 1);
    losses(0, b) = batch(kernels::SumLayout::loss);
    gradients.col(b) = assemble_gradient(sampled, batch);
  }
  return {std::move(losses), std::move(gradients)};
}

void widen_first_order(const Unseen& unseen, const Vector& gradient, HessianResult& result) {
  result.loss = with_missed(result.loss, unseen.loss());
  const Missed missed = unseen.slope(gradient);
  result.gradient_norm = with_missed(result.gradient_norm, missed);
  if (!result.gradient_norm.standard_error) return;
  const Vector along = std::max(missed.below, missed.above) * result.gradient.stableNormalized();
  result.gradient_error =
      result.gradient_error.binaryExpr(along, [](double a, double b) { return std::hypot(a, b); });
}

RoundingDoubts analyze(const SampledProblem& sampled, const Moments& moments, Index listed,
                       int threads, HessianResult& result) {
  analyze_first_order(sampled, moments, threads, result);
  const std::optional<Unseen> unseen = unseen_by(sampled, moments);
  if (unseen) widen_first_order(*unseen, assemble_gradient(sampled, moments.mean), result);

  Blocks mean = assemble_hessian(sampled, moments.mean);
  const Matrix normals = normal_directions(sampled);
  const Spectrum spectrum =
      spectrum_without(normals, sampled, moments, mean, unseen, Term::kWhole, threads, listed);
  // Projection can shrink the norm, but not the rounding that is already in the entries.
  const Rounding rounding =
      rounding_errors(sampled, moments.mean,
                      std::max(spectrum.norm, mean[0].lpNorm<Eigen::Infinity>()), /*dense=*/true);
  result.parameters = sampled.core_size() - normals.cols() + sampled.outside * sampled.basis.cols();
  RoundingDoubts doubts = apply_rounding(rounding, spectrum.smallest(), result);
  result.largest = widen(spectrum.largest(), rounding.hessian);
  if (listed > 0) {
    result.lowest = lifted_end(spectrum.lowest, sampled.basis.cols(), result);
    result.highest = lifted_end(spectrum.highest, sampled.basis.cols(), result);
  }
  add_modulo_symmetry(
      normals, symmetry_directions(sampled), doubts, result, [&](const Matrix& excluded) {
        return spectrum_without(excluded, sampled, moments, mean, unseen, Term::kWhole, threads)
            .smallest();
      });
  result.hessian =
      to_curvature(std::move(mean), spectrum, normals, sampled.outside, rounding.hessian);
  return doubts;
}

Curvature analyze_term(const SampledProblem& sampled, const Moments& moments, Term term,
                       double least_floor, int threads) {
  Blocks mean = assemble_hessian(sampled, moments.mean);
  const Matrix normals = normal_directions(sampled);
  const Spectrum spectrum =
      spectrum_without(normals, sampled, moments, mean, unseen_by(sampled, moments), term, threads);
  const double floor = rounding_errors(sampled, moments.mean, spectrum.norm).hessian;
  return to_curvature(std::move(mean), spectrum, normals, sampled.outside,
                      std::max(floor, least_floor));
}

}  // namespace warmstart
