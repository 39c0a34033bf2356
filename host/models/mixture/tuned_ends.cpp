// The spectrum of a tuned problem. The dimensions that the reduction leaves out are all alike, so a
// few of them stand for all.
#include "host/estimate/matrix_free.hpp"
#include "host/estimate/radius.hpp"
#include "host/models/mixture/estimator/unseen.hpp"
#include "host/models/mixture/tuning.hpp"
#include "host/numerics/random.hpp"
#include "host/training/ending.hpp"

namespace warmstart {
namespace {

Matrix reach_with_spares(const Matrix& bases, const Data& data, Index count) {
  Matrix span = relevant_span(bases, data);
  if (span.size() == 0) return span;
  return beside(span, random_beside(span, std::min(count, span.rows() - span.cols())));
}

/// Without intervals. Returns false if the whole Hessian is out of reach.
bool measure_whole(TunedObjective& tuned, const Vector& point, const SpectrumOptions& spectrum,
                   const Draws& draws, HistoryRow& row) {
  if (point.size() > kCheapHessian) return false;
  const std::optional<Matrix> whole = tuned.whole_hessian(point, draws);
  if (!whole || !whole->allFinite()) return false;
  const auto modes_beside = [&](const Matrix& excluded) {
    const Matrix moving = complement(excluded);
    return MovingHessian{moving, inner(moving, times(*whole, moving))}.modes();
  };
  const Matrix normals = tuned.normals(point);
  const Matrix fixed = beside(normals, tuned.symmetries(point));
  const Eigenpairs all = modes_beside(normals);
  const Index size = all.values.size();
  if (size == 0) return true;
  const bool symmetric = fixed.cols() > normals.cols() && fixed.cols() < fixed.rows();
  row.smallest = (symmetric ? modes_beside(fixed) : all).values(0);
  row.largest = all.values(size - 1);
  if (!spectrum.list_ends) return true;
  row.smallest_interval = {*row.smallest, {}, {}};
  const Index count = std::min<Index>(spectrum.count, size);
  row.lowest.vectors = all.vectors.leftCols(count).transpose();
  row.highest.vectors = all.vectors.rightCols(count).rowwise().reverse().transpose();
  for (Index i = 0; i < count; ++i) {
    row.lowest.values.push_back({all.values(i), {}, {}});
    row.highest.values.push_back({all.values(size - 1 - i), {}, {}});
  }
  return true;
}

void measure_by_products(TunedObjective& tuned, const SampledProblem& sampled, const Vector& point,
                         EstimateOptions estimate, const RunOptions& run, HistoryRow& row) {
  estimate.spectrum.probes = 1;
  estimate.spectrum.steps = kStepsForNorm;
  Unseen unseen(sampled, kFewestSamples);
  const auto missed = [&](const Vector& v, std::uint64_t samples) -> Missed {
    const Vector move = tuned.pushed(point, v);
    const double square = move.squaredNorm();
    if (square == 0) return {};
    unseen.set_samples(samples);
    const Missed along = unseen.curvature(move.normalized());
    return {square * along.below, square * along.above};
  };
  HessianResult result;
  if (!analyze_matrix_free(tuned, point, estimate, run, result, {.missed = missed})) return;
  row.smallest = smallest_without_symmetry(result).value;
  row.largest = result.largest.value;
  if (!estimate.spectrum.list_ends) return;
  row.smallest_interval = smallest_without_symmetry(result);
  row.lowest = std::move(result.lowest);
  row.highest = std::move(result.highest);
}

}  // namespace

void measure_tuned_ends(const Workers& workers, const Problem& problem, const Descent& descent,
                        EstimateOptions estimate, int threads, const Model& now,
                        const LowRank& update, const Draws& unseen, HistoryRow& row) {
  const bool exact = estimate.method == Method::kExact;
  const bool listed = estimate.spectrum.list_ends;
  if (!listed) estimate.spectrum.count = 1;
  Matrix bases = beside(problem.model.basis, now.basis);
  if (descent.rank > 0) bases = beside(bases, update.b);
  const Matrix reach = reach_with_spares(bases, problem.data, estimate.spectrum.count);
  MixtureObjective plain = objective_within(reach, workers, problem, estimate, 1, threads);
  TunedObjective tuned(plain, problem.model, descent, 0);
  const Vector point = tuned.point_of(now, update);
  plain.choose_estimator(tuned.plain_point(point), Use::kHessian);
  const Draws draws{.seed = estimate.seed, .count = unseen.count, .progress = unseen.progress};
  if ((listed && !exact) || !measure_whole(tuned, point, estimate.spectrum, draws, row)) {
    if (exact) return;
    RunOptions run{.threads = threads};
    if (unseen.progress)
      run.progress = [&](const std::string& /*stage*/, double /*share*/) { unseen.progress(0); };
    measure_by_products(tuned, plain.sampled(), point, estimate, run, row);
  }
  for (Matrix* vectors : {&row.lowest.vectors, &row.highest.vectors}) {
    if (vectors->size() == 0) continue;
    Matrix whole(vectors->rows(), tuned.lifted(point).size());
    for (Index i = 0; i < whole.rows(); ++i) whole.row(i) = tuned.lifted(vectors->row(i));
    *vectors = std::move(whole);
  }
}

}  // namespace warmstart
