#include "host/models/mixture/estimator/pilot.hpp"

#include <algorithm>
#include <bit>

#include "host/estimate/lanczos.hpp"
#include "host/models/mixture/control/control.hpp"
#include "host/models/mixture/directions.hpp"
#include "host/models/mixture/operator.hpp"
#include "host/numerics/random.hpp"

namespace warmstart {
namespace {

/// Runs and steps end before this sample, and measurements start after the pilot's.
constexpr std::uint64_t kPilotStart = 3ULL << 61;

constexpr Index kPilotPasses = 4;  // of kBatches batches each; and at least one in each stratum
constexpr Index kPilotProducts = 28;
constexpr double kPilotResidual = 1e-6;

}  // namespace

Pilot::Pilot(kernels::Backend& backend, SampledProblem sampled, const std::vector<double>& modes,
             const Strata* strata, std::uint64_t samples)
    : workers_(backend), sampled_(std::move(sampled)), strata_(strata) {
  const Index size = strata != nullptr ? strata->size() : 1;
  passes_ = static_cast<int>(std::max<Index>(kPilotPasses / size, 1));
  count_ = size == 1 ? std::clamp<std::uint64_t>(std::bit_floor(samples / 64), 512, 2048)
                     : std::clamp<std::uint64_t>(std::bit_floor(samples / 256), 256, 1024);
  if (!modes.empty()) whole_ = {1, 1, 1, modes};
  sampled_.job.shape.hessian = false;
  sampled_.job.double_precision = true;  // so that a run's precision never changes its estimator
}

/// The sums are not restored, since only their scatter counts.
template <class Batched>
Probed Pilot::probe(const Batched& batched) const {
  SampledProblem sampled = sampled_;
  Probed found(strata_ != nullptr ? strata_->size() : 1);
  for (Index s = 0; s < std::ssize(found); ++s) {
    if (strata_ != nullptr) sampled.job.importance.times = strata_->alone(s);
    const auto passes = [&](const kernels::Control& control) {
      sampled.job.control = control;
      const auto pass = [&](int i) -> Matrix {
        return batched(sampled, kernels::Range{kPilotStart + (s * passes_ + i) * count_, count_});
      };
      Matrix columns = pass(0);
      for (int i = 1; i < passes_; ++i) columns = beside(columns, pass(i));
      return columns;
    };
    Paired& pair = found[s];
    pair.f = passes({});
    pair.h = pair.f - (whole_.any() ? passes(whole_) : pair.f);
  }
  return found;
}

std::vector<Probed> Pilot::first_order() const {
  std::vector<Probed> found(2);
  for (const auto& [f, h] : probe([&](const SampledProblem&sampled, kernels::Range range) {
         const auto [losses, gradients] =
             first_order_by_batch(sampled, sum_batches(workers_, sampled, range));
         return Matrix(beside(losses.transpose(), gradients.transpose()).transpose());
       })) {
    found[0].push_back({f.topRows(1), h.topRows(1)});
    found[1].push_back({f.bottomRows(f.rows() - 1), h.bottomRows(f.rows() - 1)});
  }
  return found;
}

std::vector<Probed> Pilot::curvatures() const {
  SampledProblem rough = sampled_;
  kernels::Importance importance = rough.job.importance;
  if (strata_ != nullptr) {
    const Vector even = Vector::Ones(strata_->size());
    importance.times = strata_->cells(even, even);
  }
  set_estimator(rough, whole_, importance);
  Matrix excluded = fixed_directions(rough);
  if (excluded.cols() >= rough.core_size()) excluded = normal_directions(rough);
  const Vector random =
      without(excluded, random_normal(rough.core_size(), 1, 0, kernels::Purpose::kDirections));
  const std::uint64_t measured = passes_ * count_ * (strata_ != nullptr ? strata_->size() : 1);
  HessianOperator hessian(workers_, std::move(rough), {kPilotStart + measured, 2 * count_});
  const auto products = [&](const Vector& v, bool along) {
    return probe([&](const SampledProblem& sampled, kernels::Range range) -> Matrix {
      const Matrix columns = HessianOperator(workers_, sampled, range).apply(v).leftCols(kBatches);
      return along ? inner(v, columns) : columns;
    });
  };
  const Operator apply = [&](const Vector& v) -> Vector { return hessian.apply(v).col(kBatches); };
  const Matrix ends = both_ends(apply, excluded, 1, kPilotResidual, kPilotProducts).vectors;
  return {products(ends.col(0), true), products(ends.col(1), true), products(random, false)};
}

}  // namespace warmstart
