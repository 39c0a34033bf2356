// The main job from end to end: check, reduce, sum, analyze.
#include "host/models/mixture/hessian.hpp"

#include <fmt/format.h>

#include "host/estimate/matrix_free.hpp"
#include "host/estimate/radius.hpp"
#include "host/estimate/stopping.hpp"
#include "host/models/mixture/analysis.hpp"
#include "host/models/mixture/control/control.hpp"
#include "host/models/mixture/estimator/estimator.hpp"
#include "host/models/mixture/exact/quadrature.hpp"
#include "host/models/mixture/measures.hpp"
#include "host/models/mixture/objective.hpp"
#include "host/models/mixture/validate.hpp"
#include "host/models/score/family.hpp"
#include "host/runtime/aside.hpp"
#include "host/runtime/backends.hpp"
#include "host/runtime/machine.hpp"
#include "host/runtime/session.hpp"
#include "host/warn.hpp"

namespace warmstart {

void keep(Archive& archive, Stopped& stopped) {
  archive("reason", stopped.reason);
  archive("looks", stopped.looks);
  archive("samples_drawn", stopped.samples_drawn);
  archive("student", stopped.student);
  archive("error", stopped.error);
  archive("target", stopped.target);
  archive("samples_needed", stopped.samples_needed);
  archive("seconds_needed", stopped.seconds_needed);
}

namespace {

/// Multiply-adds for a closed form that only stands beside an estimate: a fraction of a second.
constexpr double kCheapBudget = 2e9;
constexpr Index kCheapCore = 1024;

/// An honest interval misses one time in twenty, but not by its own width. One that does has missed
/// a rare sample, and is stretched to hold the closed form. Returns by how much.
double reach(const Interval& exact, Interval& interval) {
  if (!interval.low || !interval.high) return 0;
  const double before = *interval.high - *interval.low;
  const double width = before + exact.high.value_or(exact.value) - exact.value;
  if (exact.value < *interval.low - width) interval.low = exact.value - width;
  if (exact.value > *interval.high + width) interval.high = exact.value + width;
  return *interval.high - *interval.low - before;
}

/// The same for a value with a standard error.
double reach(const Measured& exact, Measured& measured) {
  const double gap = std::abs(exact.value - measured.value);
  const double error = measured.standard_error.value_or(gap);
  constexpr double kNegligible = 1e-6;
  if (gap <= 3 * (kStudent * error + measured.rounding + exact.standard_error.value_or(0)) +
                 kNegligible * measured.value)
    return 0;
  measured.standard_error = gap;
  return 2 * kStudent * (gap - error);
}

/// Returns how much wider each Quantity's interval has become.
std::array<double, 4> reach_closed_form(const HessianResult& exact, HessianResult& result) {
  double smallest = reach(exact.hessian.smallest, result.hessian.smallest);
  result.hessian.verdict = verdict_of(result.hessian.smallest);
  if (auto& rest = result.modulo_symmetry; rest && rest->smallest) {
    smallest = reach(smallest_without_symmetry(exact), *rest->smallest);
    rest->verdict = verdict_of(*rest->smallest);
  }
  const double largest = reach(exact.largest, result.largest);
  if (!result.lowest.values.empty()) {
    result.lowest.values[0] = result.hessian.smallest;
    result.highest.values[0] = result.largest;
  }
  return {smallest, reach(exact.loss, result.loss),
          reach(exact.gradient_norm, result.gradient_norm), largest};
}

/// Appends to `result.warnings`, once the rest of the result is filled.
void add_warnings(const SampledProblem& sampled, const RoundingDoubts& doubts,
                  HessianResult& result) {
  if (sampled.job.shape.free_means && !sampled.symmetric &&
      std::ranges::count(sampled.job.model.weights, 0.0) > 0) {
    warn(result.warnings,
         "a mode of weight 0 has no effect on the loss, so its mean adds zeros to the spectrum");
  }
  const Interval least = smallest_without_symmetry(result);
  if (sampled.general() && std::abs(least.value) <= result.rounding_floor) {
    warn(result.warnings,
         "a model with factors can have flat directions that are not counted as symmetry modes; at "
         "one time a basis may stretch, which a range of loss.t prevents, and a latent direction "
         "that no mean or factor uses has no effect");
  }
  const bool enough = result.method == Method::kExact || result.samples >= kFewestSamples;
  if (!enough) warn_of_few_samples(result.samples, result.warnings);
  add_estimate_warnings(doubts, enough, result);
}

class Run {
 public:
  Run(const Workers& workers, SampledProblem sampled, const EstimateOptions& estimate,
      const RunOptions& run, int threads)
      : workers_(workers),
        sampled_(std::move(sampled)),
        estimate_(estimate),
        run_(run),
        threads_(threads),
        looks_(estimate.stop, estimate.samples) {
    // For the pilot. Each look then chooses for its own count.
    choose_samples(sampled_.job, sampler_for(estimate.sampler, looks_.range().count),
                   estimate.seed);
  }

  void sample_into(HessianResult& result, Stopwatch& clock) {
    sampled_.job.double_precision = estimate_.precision == Precision::kDouble;
    // Another device's pilot would differ a little, and the saved sums hold the first one's choice.
    Estimator chosen = choose_estimator(*workers_.backend, sampled_, estimate_, Use::kHessian);
    const Resumable resumable(checkpoints_of(run_), "whole-spectrum", [&](Archive& archive) {
      archive.if_present("control", chosen.control);
      archive.if_present("importance", chosen.importance);
      archive("clock", clock);
      archive("look_clock", look_clock_);
      archive("looks", looks_);
      archive("double", sampled_.job.double_precision);
      archive("sums", sums_);
      archive("stopped", result.stopped);
      archive("squared_sums", squared_sums_);
    });
    report(chosen, estimate_, result);
    set_estimator(sampled_, chosen.control, chosen.importance);
    Moments moments;
    RoundingDoubts doubts;
    for (;; moments = {}, sums_ = {}, look_clock_ = {}) {
      const Look look = take_look(clock, moments, result);
      const AfterLook next = after_look(look, estimate_, looks_, result);
      if (next == AfterLook::kOverflow) require_finite(moments);
      if (next == AfterLook::kRepeatInDouble) sampled_.job.double_precision = true;
      if (next != AfterLook::kDone) continue;
      doubts = look.doubts;
      break;
    }
    if (estimate_.terms) {
      sampled_.job.drop_residual = true;
      Moments squared = sample(squared_sums_, "sampling the squared term", {});
      split(std::move(moments), std::move(squared), result);
    }
    result.seconds = clock.seconds();
    if (estimate_.closed_form) compare_with_closed_form(result);
    add_warnings(sampled_, doubts, result);
  }

  void integrate_into(HessianResult& result) {
    sampled_.job.double_precision = true;
    result.precision = Precision::kDouble;
    Quadrature rules = integrate_or_refuse(sampled_, threads_, stage_of(run_, "quadrature"));
    Moments moments{std::move(rules.fine), {}, std::move(rules.coarse)};
    require_finite(moments);
    const RoundingDoubts doubts = analyze_into(moments, result);
    add_warnings(sampled_, doubts, result);
    if (!rules.converged) {
      warn(result.warnings,
           "quadrature stopped before two rules agreed to {:g} of the Hessian's norm; the errors "
           "shown are their difference",
           kQuadratureTolerance);
    }
    if (estimate_.terms) {
      sampled_.job.drop_residual = true;
      const auto level = [&](int n) {
        return integrate_level(sampled_, n, threads_,
                               stage_of(run_, "quadrature of the squared term"));
      };
      split(std::move(moments), {level(rules.level), {}, level(rules.level - 1)}, result);
    }
  }

 private:
  /// Where that is cheap.
  void compare_with_closed_form(HessianResult& result) {
    set_estimator(sampled_, {});
    if (sampled_.general() || sampled_.core_size() > kCheapCore) return;
    sampled_.job.double_precision = true;
    std::optional<Quadrature> rules = integrate(sampled_, kCheapBudget, threads_, {});
    if (!rules || !rules->converged) return;
    HessianResult exact;
    analyze(sampled_, {std::move(rules->fine), {}, std::move(rules->coarse)}, 0, threads_, exact);
    const Interval& smallest = exact.hessian.smallest;
    result.exact = {exact.loss.value, smallest.value,
                    smallest.high.value_or(smallest.value) - smallest.value};
    const auto wider = reach_closed_form(exact, result);
    if (result.stopped)
      result.stopped->error += wider[static_cast<int>(estimate_.stop.quantity)] / 2;
  }

  Moments sample(Summation& sums, const std::string& name, const std::function<bool()>& enough) {
    const auto report = stage_of(run_, name);
    const kernels::Range range = looks_.range();
    report(0);
    JobIntegrand integrand(workers_, sampled_.job, range);
    const Batches& batches =
        sums.run(integrand, range, progress_of({.count = range.count, .progress = report}), enough);
    taken_ = batches.count();
    // A checkpoint during the eigenproblems still needs the sums.
    Moments moments = moments_of(
        restored(sampled_, checkpoints_of(run_) != nullptr ? Batches(batches) : sums.take()));
    moments.t_quantile = looks_.t_quantile();
    return moments;
  }

  /// Samples and analyzes.
  Look take_look(const Stopwatch& clock, Moments& moments, HessianResult& result) {
    const Stopping& rules = estimate_.stop;
    const bool automatic = estimate_.precision == Precision::kAuto;
    result.sampler = sampler_for(estimate_.sampler, looks_.range().count);
    choose_samples(sampled_.job, result.sampler, estimate_.seed);
    const bool several = rules.any() || estimate_.samples == kAutoSamples;
    std::string name = several ? fmt::format("look {}, {:.2g} samples", looks_.number(),
                                             static_cast<double>(looks_.range().count))
                               : "sampling";
    if (automatic && sampled_.job.double_precision) name += " in float64";
    // The two terms need the same samples, so the clock cannot cut the first short.
    moments = sample(sums_, name, [&] {
      return rules.seconds && clock.seconds() > *rules.seconds && !estimate_.terms;
    });
    const double sampling = look_clock_.seconds();
    result.samples = taken_;
    result.precision = sampled_.job.double_precision ? Precision::kDouble : Precision::kMixed;
    if (!moments.mean.allFinite()) return {.finite = false};
    const RoundingDoubts doubts = analyze_into(moments, result);
    return {.doubts = doubts,
            .times = {.elapsed = clock.seconds(),
                      .sampling = sampling,
                      .analysis = look_clock_.seconds() - sampling}};
  }

  void require_finite(const Moments& moments) const {
    if (moments.mean.allFinite()) return;
    throw std::runtime_error(
        sampled_.job.double_precision
            ? "the sums overflow float64; scale the bases, means or points down, or raise loss.t"
            : "the sums overflow float32; use estimate.precision = \"double\"");
  }

  /// Lends the moments and the result to analysis(small, moments, threads, result). A large one
  /// runs aside, so that the run can stop meanwhile.
  template <class Analysis>
  void lend(Moments& moments, HessianResult& result, const Analysis& analysis) const {
    const auto report = stage_of(run_, "eigenvalues");
    report(0);
    if (!run_.progress || sampled_.core_size() <= kCheapCore)
      return analysis(sampled_, moments, threads_, result);
    const std::optional<Stopped> stopped = result.stopped;
    auto work = [analysis, sampled = sampled_, lent = std::move(moments), threads = threads_,
                 filled = std::move(result)]() mutable {
      analysis(sampled, lent, threads, filled);
      return std::pair(std::move(lent), std::move(filled));
    };
    result = {};
    result.stopped = stopped;  // checkpoints read it
    std::tie(moments, result) = compute_aside(std::move(work), report);
  }

  RoundingDoubts analyze_into(Moments& moments, HessianResult& result) const {
    const auto doubts = std::make_shared<RoundingDoubts>();
    const Index listed = estimate_.spectrum.list_ends ? estimate_.spectrum.count : 0;
    lend(moments, result,
         [=](const SampledProblem& sampled, const Moments& lent, int threads, HessianResult& to) {
           *doubts = analyze(sampled, lent, listed, threads, to);
         });
    return *doubts;
  }

  /// H = 2 (N + M), where 2 N is what remains of H when the residual is dropped.
  void split(Moments whole, Moments squared, HessianResult& result) {
    sampled_.job.drop_residual = false;
    whole -= squared;
    const auto add_term = [&](std::optional<Curvature> HessianResult::*place, Term term,
                              Moments& moments, double floor) {
      lend(moments, result,
           [=](const SampledProblem& sampled, const Moments& lent, int threads, HessianResult& to) {
             to.*place = analyze_term(sampled, lent, term, floor, threads);
           });
    };
    add_term(&HessianResult::squared, Term::kSquared, squared *= 0.5, result.rounding_floor / 2);
    add_term(&HessianResult::cross, Term::kCross, whole *= 0.5, result.rounding_floor);
  }

  const Workers& workers_;
  SampledProblem sampled_;
  const EstimateOptions& estimate_;
  const RunOptions& run_;
  int threads_;
  Looks looks_;
  Stopwatch look_clock_;
  Summation sums_, squared_sums_;
  std::uint64_t taken_ = 0;
};

void analyze_without_matrix(const Workers& workers, const Problem& problem,
                            const EstimateOptions& estimate, const RunOptions& run,
                            HessianResult& result) {
  MixtureObjective objective(workers, problem, Matrix(), estimate);
  const SampledProblem& sampled = objective.sampled();
  if (sampled.data_basis.size() > 0) result.subspace_error = subspace_error(sampled.basis, sampled);
  const Vector point = objective.point_of(problem.model);
  if (const auto chosen = objective.choose_estimator(point, Use::kHessian))
    report(*chosen, estimate, result);
  Unseen unseen(sampled, kFewestSamples);
  const auto found = analyze_matrix_free(objective, point, estimate, run, result,
                                         {.missed = [&](const Vector& v, std::uint64_t samples) {
                                           unseen.set_samples(samples);
                                           return unseen.curvature(v);
                                         }});
  if (!found) {
    throw std::runtime_error(
        "the sums overflow; use estimate.precision = \"double\", or scale the bases, means or "
        "points down");
  }
  widen_first_order(unseen, found->at.gradient, result);
  add_warnings(sampled, found->doubts, result);
}

}  // namespace

HessianResult hessian_on(const Workers& given, const Problem& problem,
                         const EstimateOptions& estimate, const RunOptions& run) {
  int threads = resolve_threads(run.threads);
  const kernels::SerialBlas serial;
  validate(problem, estimate);
  const ProblemSize size = size_of(problem);
  check_size(size, estimate, threads, true);
  Stopwatch clock;
  const Workers workers = estimate.method == Method::kExact
                              ? Workers(kernels::make_cpu_backend(threads), nullptr)
                              : given;
  HessianResult result = begun_on(workers, estimate);
  result.method = estimate.method;
  const bool automatic = estimate.method == Method::kAuto;
  // Finding the span of very many points is slow, and they nearly always fill the space.
  const bool crowded =
      size.points >= size.dim && static_cast<double>(size.points) * std::pow(size.dim, 2) > 1e10;
  bool matrix_free = estimate.method == Method::kMatrixFree ||
                     (automatic && crowded && needs_matrix_free(size, size.dim, estimate));
  if (!matrix_free && estimate.method != Method::kDirect)
    result.span = relevant_span(problem.model.basis, problem.data);
  const Index rank = result.span.size() > 0 ? result.span.cols() : size.dim;
  matrix_free = matrix_free || (automatic && needs_matrix_free(size, rank, estimate));
  if (automatic) result.method = result.span.size() > 0 ? Method::kReduced : Method::kDirect;
  if (matrix_free) {
    check_matrix_free(size, estimate);
    result.method = Method::kMatrixFree;
    result.span = Matrix();
    analyze_without_matrix(workers, problem, estimate, run, result);
    return result;
  }

  threads = affordable_threads(size, rank, estimate, threads);
  // The host's share comes first: it refuses the shapes whose layout would overflow an int.
  check_memory(size, rank, estimate, threads, 0);
  SampledProblem sampled(problem, result.span);
  check_memory(size, rank, estimate, threads,
               summing_bytes(workers, sampled.job.shape, estimate.precision != Precision::kMixed));
  if (sampled.data_basis.size() > 0) {
    result.subspace_error = subspace_error(sampled.basis, sampled);
  }

  if (!sampled.free_basis) result.span = Matrix();  // the other parameters need no way back

  Run job(workers, std::move(sampled), estimate, run, threads);
  if (estimate.method == Method::kExact) {
    job.integrate_into(result);
    result.seconds = clock.seconds();
  } else {
    job.sample_into(result, clock);
  }
  return result;
}

}  // namespace warmstart
