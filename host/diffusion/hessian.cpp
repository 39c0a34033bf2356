// The main job from end to end: check, reduce, sum, analyze.
#include "host/diffusion/hessian.hpp"

#include <fmt/format.h>

#include <chrono>

#include "host/diffusion/analysis.hpp"
#include "host/diffusion/quadrature.hpp"
#include "host/diffusion/validate.hpp"
#include "host/diffusion/warnings.hpp"
#include "host/estimate/machine.hpp"

namespace warmstart {
namespace {

/// Multiply-adds for a closed form that only stands beside an estimate: a fraction of a second.
constexpr double kCheapBudget = 2e9;
constexpr Index kCheapCore = 1024;

class Run {
 public:
  Run(kernels::Backend& backend, SmallProblem small, const EstimateOptions& estimate,
      const RunOptions& run, int threads)
      : backend_(backend),
        small_(std::move(small)),
        estimate_(estimate),
        run_(run),
        threads_(threads) {
    small_.job.seed = estimate.seed;
  }

  void sample_into(HessianResult& result) {
    const bool automatic = estimate_.precision == Precision::kAuto;
    small_.job.double_precision = estimate_.precision == Precision::kDouble;
    Moments moments = sample("sampling");
    Doubts doubts;
    if (moments.mean.allFinite()) doubts = analyze_into(moments, result);
    if (automatic && (doubts.any() || !moments.mean.allFinite())) {
      small_.job.double_precision = true;
      moments = {};
      moments = sample("sampling again in float64");
      if (moments.mean.allFinite()) doubts = analyze_into(moments, result);
    }
    require_finite(moments);
    result.samples = estimate_.samples;
    add_warnings(small_, moments, doubts, result);
    if (estimate_.terms) {
      small_.job.drop_residual = true;
      split(std::move(moments), sample("sampling the squared term"), result);
    }
  }

  void integrate_into(HessianResult& result) {
    small_.job.double_precision = true;
    Quadrature rules = integrate_or_refuse(small_, threads_, stage("quadrature"));
    Moments moments{std::move(rules.fine), {}, std::move(rules.coarse)};
    require_finite(moments);
    const Doubts doubts = analyze_into(moments, result);
    add_warnings(small_, moments, doubts, result);
    if (!rules.converged) {
      result.warnings.push_back(fmt::format(
          "quadrature stopped before two rules agreed to {:g} of the Hessian's norm; the errors "
          "shown are their difference",
          kQuadratureTolerance));
    }
    if (estimate_.terms) {
      small_.job.drop_residual = true;
      const auto level = [&](int n) {
        return integrate_level(small_, n, threads_, stage("quadrature of the squared term"));
      };
      split(std::move(moments), {level(rules.level), {}, level(rules.level - 1)}, result);
    }
  }

  std::optional<ClosedForm> cheap_closed_form() {
    if (small_.core_size() > kCheapCore) return std::nullopt;
    small_.job.double_precision = true;
    std::optional<Quadrature> rules = integrate(small_, kCheapBudget, threads_, {});
    if (!rules || !rules->converged) return std::nullopt;
    const Moments moments{std::move(rules->fine), {}, std::move(rules->coarse)};
    const Interval smallest = analyze_term(small_, moments, 0, threads_).smallest;
    return ClosedForm{moments.mean(kernels::SumLayout::loss), smallest.value,
                      smallest.high.value_or(smallest.value) - smallest.value};
  }

 private:
  [[nodiscard]] std::function<void(double)> stage(const std::string& name) const {
    return [this, name](double share) {
      if (run_.progress) run_.progress(name, share);
    };
  }

  Moments sample(const std::string& name) {
    const auto report = stage(name);
    report(0);
    Batches batches =
        sum_batches(backend_, small_.job, {0, estimate_.samples}, [&](std::uint64_t done) {
          report(static_cast<double>(done) / static_cast<double>(estimate_.samples));
        });
    Moments moments{batches.mean(0, kBatches), {}, {}};
    if (estimate_.samples >= kFewestSamples) moments.batches = std::move(batches);
    return moments;
  }

  void require_finite(const Moments& moments) const {
    if (moments.mean.allFinite()) return;
    throw std::runtime_error(
        small_.job.double_precision
            ? "the sums overflow float64; scale the bases, means or points down, or raise loss.t"
            : "the sums overflow float32; use estimate.precision = \"double\"");
  }

  Doubts analyze_into(const Moments& moments, HessianResult& result) const {
    stage("eigenvalues")(0);
    result.precision = small_.job.double_precision ? Precision::kDouble : Precision::kMixed;
    return analyze(small_, moments, threads_, result);
  }

  /// H = 2 (N + M), where 2 N is what remains of H when the residual is dropped.
  void split(Moments whole, Moments squared, HessianResult& result) {
    small_.job.drop_residual = false;
    stage("eigenvalues")(0);
    whole -= squared;
    result.squared = analyze_term(small_, squared *= 0.5, result.rounding_floor / 2, threads_);
    result.cross = analyze_term(small_, whole *= 0.5, result.rounding_floor, threads_);
  }

  kernels::Backend& backend_;
  SmallProblem small_;
  const EstimateOptions& estimate_;
  const RunOptions& run_;
  int threads_;
};

HessianResult estimate_valid(kernels::Backend& sampler, const Problem& problem,
                             const EstimateOptions& estimate, const RunOptions& run, int threads) {
  const auto start = std::chrono::steady_clock::now();
  const auto cpu = estimate.method == Method::kExact ? kernels::make_cpu_backend(threads) : nullptr;
  kernels::Backend& backend = cpu ? *cpu : sampler;
  HessianResult result;
  result.backend = backend.name();
  result.device = backend.device();
  result.seed = estimate.seed;
  result.method = estimate.method;
  if (estimate.method != Method::kDirect)
    result.span = relevant_span(problem.model.basis, problem.data);
  if (estimate.method == Method::kAuto) {
    result.method = result.span.size() > 0 ? Method::kReduced : Method::kDirect;
  }

  // The host's share comes first: it refuses the shapes whose layout would overflow an int.
  const ProblemSize size = size_of(problem);
  const Index rank = result.span.size() > 0 ? result.span.cols() : size.dim;
  check_memory(size, rank, estimate, threads, 0);
  SmallProblem small(problem, result.span);
  check_memory(size, rank, estimate, threads,
               backend.host_bytes(small.job.shape, estimate.precision != Precision::kMixed));
  if (small.data_basis.size() > 0) {
    result.subspace_error = subspace_error(small.basis, small.data_basis);
  }

  Run job(backend, std::move(small), estimate, run, threads);
  if (estimate.method == Method::kExact) {
    job.integrate_into(result);
  } else {
    job.sample_into(result);
  }
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  if (estimate.method != Method::kExact && estimate.closed_form) {
    result.exact = job.cheap_closed_form();
    add_closed_form_warning(result);
  }
  return result;
}

}  // namespace

HessianResult hessian_on(kernels::Backend& backend, const Problem& problem,
                         const EstimateOptions& estimate, const RunOptions& run) {
  const int threads = resolve_threads(run.threads);
  const kernels::SerialBlas serial;
  validate(problem, estimate);
  check_size(size_of(problem), estimate, threads, true);
  return estimate_valid(backend, problem, estimate, run, threads);
}

HessianResult hessian(const Problem& problem, const EstimateOptions& estimate,
                      const RunOptions& run) {
  const int threads = resolve_threads(run.threads);
  const kernels::SerialBlas serial;
  validate(problem, estimate);
  check_size(size_of(problem), estimate, threads, true);
  return estimate_valid(*backend_for(estimate, run), problem, estimate, run, threads);
}

}  // namespace warmstart
