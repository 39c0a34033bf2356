#include "host/models/score/family.hpp"

#include <mutex>

#include "host/estimate/matrix_free.hpp"
#include "host/models/score/integrand.hpp"
#include "host/models/score/reverse.hpp"
#include "kernels/blas.hpp"

namespace warmstart {

Matrix Family::sample(const Model& model, const Reverse& reverse, std::int64_t count,
                      std::uint64_t seed, const RunOptions& run) const {
  constexpr Index kWorkingValues = 2048;  // of a score at one point, as a guess
  const Index size = dim(model);
  const Score at = score(model);
  const std::vector<double> levels = reverse_levels(reverse);
  return in_blocks(
      count, size, size + kWorkingValues, run, [&](Index first, Index n, const Attend& attend) {
        const ReverseModel process{
            .clean = [&](const Matrix& y, const Level& level) -> Matrix {
              return (y + level.sigma * level.sigma * at(y, level)) / level.decay;
            },
            .noise = [&](Index step) -> Matrix {
              const Draws stream{.seed = seed, .first = static_cast<std::uint64_t>(step)};
              return random_normal(n, size, stream.key(), kernels::Purpose::kReverse, first)
                  .transpose();
            },
            .attend_every = 1};
        Matrix y = reverse.start.size() > 0 ? reverse.start.middleRows(first, n).transpose()
                                            : process.noise(0);
        const Level last = run_reverse(process, levels, attend, y);
        return reverse.denoise ? process.clean(y, last) : y;
      });
}

HessianResult begun_on(const Workers& workers, const EstimateOptions& estimate) {
  HessianResult result;
  result.backend = workers.backend->name();
  result.device = workers.backend->device();
  result.seed = estimate.seed;
  result.sampler = sampler_for(estimate.sampler, estimate.samples);
  return result;
}

HessianResult ObjectiveFamily::hessian(const Workers& workers, const Problem& problem,
                                       const EstimateOptions& estimate,
                                       const RunOptions& run) const {
  const kernels::SerialBlas serial;
  validate(problem, estimate);
  const std::unique_ptr<Objective> loss = objective(workers, problem, estimate);
  EstimateOptions options = estimate;
  options.precision = loss->precision();
  HessianResult result = begun_on(workers, estimate);
  result.method = Method::kMatrixFree;
  const auto found = analyze_matrix_free(*loss, parameters(problem.model), options, run, result);
  if (!found) throw std::runtime_error("the sums overflow; scale the points or the model down");
  warn_of_few_samples(result.samples, result.warnings);
  add_estimate_warnings(found->doubts, result.samples >= kFewestSamples, result);
  return result;
}

HessianTimes replayed_product(const std::shared_ptr<const HessianResult>& result, Vector point,
                              int threads, ObjectiveOn objective) {
  struct Replay {
    std::mutex mutex;
    std::unique_ptr<Objective> loss;
    Matrix normals;
    Objective::Products hessian;
  };
  return [result, point = std::move(point), threads, objective = std::move(objective),
          replay = std::make_shared<Replay>()](const Vector& v) {
    const kernels::SerialBlas serial;
    const std::scoped_lock lock(replay->mutex);
    if (!replay->hessian) {
      const auto backend = result->backend == "cuda" ? BackendChoice::kCuda : BackendChoice::kCpu;
      replay->loss = objective(workers_for({}, {.backend = backend, .threads = threads}));
      replay->loss->set_precision(result->precision);
      replay->normals = replay->loss->normals(point);
      replay->hessian = replay->loss->products(
          point, {result->seed, result->matrix_free.value().first_sample, result->samples});
    }
    return without(replay->normals, replay->hessian(without(replay->normals, v)).mean);
  };
}

HessianTimes ObjectiveFamily::product(const std::shared_ptr<const HessianResult>& result,
                                      Problem problem, const EstimateOptions& estimate,
                                      int threads) const {
  const Vector point = parameters(problem.model);
  return replayed_product(result, point, threads,
                          [this, problem = std::move(problem), estimate](const Workers& workers) {
                            return objective(workers, problem, estimate);
                          });
}

std::unique_ptr<OpenLoss> ObjectiveFamily::open_loss(const Workers& workers, const Problem& problem,
                                                     const EstimateOptions& estimate,
                                                     int /*threads*/) const {
  EstimateOptions by_products = estimate;
  if (estimate.method == Method::kAuto || estimate.method == Method::kDirect)
    by_products.method = Method::kMatrixFree;
  validate(problem, by_products);
  return std::make_unique<OpenLoss>(
      objective(workers, problem, estimate), parameters(problem.model),
      [this, model = problem.model](const Vector& point) { return with_parameters(model, point); },
      estimate);
}

}  // namespace warmstart
