#include "host/finetune/teacher_fit.hpp"

#include <algorithm>
#include <cmath>

#include "host/numerics/statistics.hpp"

namespace warmstart::finetune {
namespace {

constexpr Index kFolds = 5;

/// The cutoffs on trial fall by half a decade each, from 0.1 to the eigenvalues' rounding.
constexpr Index kCutoffs = 27;
double trial_cutoff(Index place) { return std::pow(10, -1 - static_cast<double>(place) / 2); }

NormalEquations equations_of(const Sample& sample) {
  const auto count = static_cast<double>(sample.x.rows());
  return {sample.x.rows() > sample.x.cols()
              ? Covariance::of_matrix(inner(sample.x, sample.x) / count)
              : Covariance::of_rows(sample.x),
          sample.x.transpose() * sample.y / count};
}

/// Whether a teacher gives the labels exactly, with over a tenth of the rows to spare.
bool has_exact_teacher(const Sample& sample, const NormalEquations& equations) {
  constexpr double kExactTolerance = 1e-6;
  return 10 * (sample.x.rows() - equations.sigma.rank()) > sample.x.rows() &&
         (sample.x * equations.solve(0) - sample.y).norm() <= kExactTolerance * sample.y.norm();
}

/// The largest cutoff whose error on held-out rows is within one standard error of the least. A
/// weak direction that does these rows no good can do great harm on another task's inputs.
double cross_validated_cutoff(const Sample& sample) {
  std::vector<RunningMean> errors(kCutoffs);
  for (Index fold = 0; fold < kFolds; ++fold) {
    std::vector<Index> kept;
    std::vector<Index> held_out;
    for (Index i = 0; i < sample.x.rows(); ++i) (i % kFolds == fold ? held_out : kept).push_back(i);
    const auto equations = equations_of({sample.x(kept, Eigen::indexing::all), sample.y(kept)});
    const Matrix x = sample.x(held_out, Eigen::indexing::all);
    for (Index place = 0; place < kCutoffs; ++place) {
      const Vector misses = x * equations.solve(trial_cutoff(place)) - sample.y(held_out);
      for (const double miss : misses) errors[place].add(miss * miss);
    }
  }
  const RunningMean best = std::ranges::min(errors, {}, &RunningMean::mean);
  Index place = 0;
  while (errors[place].mean() > best.mean() + best.standard_error()) ++place;
  return trial_cutoff(place);
}

}  // namespace

Vector NormalEquations::solve(double cutoff) const {
  const auto values = sigma.values().array();
  const Vector along = sigma.to_eigenbasis(correlation);
  return sigma.from_eigenbasis(
      Vector((values > 0 && values >= cutoff * values(0)).select(along.array() / values, 0)));
}

std::pair<Vector, double> fitted_teacher(const Sample& sample, std::optional<double> cutoff) {
  const NormalEquations equations = equations_of(sample);
  if (!cutoff) {
    const bool too_few = sample.x.rows() < 2 * kFolds;
    cutoff = too_few || has_exact_teacher(sample, equations) ? 0 : cross_validated_cutoff(sample);
  }
  return {equations.solve(*cutoff), *cutoff};
}

}  // namespace warmstart::finetune
