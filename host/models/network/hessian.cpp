#include "host/models/network/hessian.hpp"

#include <fmt/ranges.h>

#include "host/bad_input.hpp"
#include "host/estimate/bracket.hpp"
#include "host/estimate/options.hpp"
#include "host/estimate/own_model.hpp"
#include "host/models/network/objective.hpp"
#include "host/models/network/stages.hpp"
#include "host/runtime/session.hpp"
#include "host/warn.hpp"
#include "kernels/blas.hpp"

namespace warmstart {
namespace {

constexpr std::int64_t kTraceProbes = 16;

constexpr const char* kConvertToDouble = "convert the network and its data to float64";

void add_idle_blocks(const Network& network, const std::vector<bool>& used, HessianResult& result) {
  std::vector<std::string> idle;
  Index first = 0;
  for (std::size_t b = 0; b < used.size(); first += network.blocks[b++].size) {
    if (!used[b] && result.gradient_error.segment(first, network.blocks[b].size).isZero(0) &&
        result.gradient.segment(first, network.blocks[b].size).isZero(0))
      idle.push_back(network.blocks[b].name);
  }
  if (idle.size() == used.size()) throw uses_no_parameter();
  if (idle.empty()) return;
  const std::size_t shown = std::min<std::size_t>(idle.size(), 3);
  warn(result.warnings,
       "the loss does not depend on {}{}, which adds eigenvalues of zero; leave that out of "
       "`parameters`, unless a detach or reentrant checkpointing hides its use",
       fmt::join(std::span(idle).first(shown), ", "),
       idle.size() > shown ? fmt::format(" and {} more", idle.size() - shown) : "");
}

void withhold_verdict(Unchecked unchecked, HessianResult& result) {
  if (unchecked == Unchecked::kNo) return;
  result.hessian.verdict = Verdict::kUnresolved;
  const char* cause =
      "differences of the gradient do not bear out autodiff's Hessian, as among many kinks or "
      "near an exact fit in float32";
  if (unchecked == Unchecked::kKinks)
    cause = "the gradient jumps near these weights, as at the kinks of ReLU, abs or max";
  if (unchecked == Unchecked::kCoarse)
    cause = "arithmetic that is coarser than float32 would hide kinks and wrong derivatives";
  warn(result.warnings,
       "{}; the eigenvalues are autodiff's and lack the curvature of any kinks, so there is no "
       "verdict",
       cause);
}

/// An eigenvalue x adds about 2 x^2 to the variance of a probe. If the probes miss its vector, the
/// trace and their scatter are both too low, so a part of that is always allowed for.
void widen_trace(std::int64_t probes, HessianResult& result) {
  std::optional<double>& error = result.matrix_free->trace.standard_error;
  const double ends = std::hypot(result.hessian.smallest.value, result.largest.value);
  if (error && result.parameters > 1)
    error = std::hypot(*error, ends / std::sqrt(2 * static_cast<double>(probes)));
}

void warn_of_same_inputs(const Trial& trial, HessianResult& result) {
  if (!trial.same_inputs || trial.exact) return;
  warn(result.warnings,
       "the first 16 batches gave the module the same inputs, so the intervals allow only for "
       "noise such as dropout; unless those inputs are all your data, give your batches as `data`");
}

/// Whether the rules ask only for one end's accuracy, which stages reach far sooner than looks.
bool is_for_one_end(const Stopping& rules) {
  return (rules.relative || rules.absolute) && !rules.sign && !rules.seconds &&
         (rules.quantity == Quantity::kSmallest || rules.quantity == Quantity::kLargest);
}

void narrow_end(Network& network, const Trial& trial, const EstimateOptions& estimate,
                const RunOptions& run, HessianResult& result) {
  const bool low = estimate.stop.quantity == Quantity::kSmallest;
  Interval& end = low ? result.hessian.smallest : result.largest;
  SpectrumEnd& listed = low ? result.lowest : result.highest;
  const double relative = estimate.stop.relative.value_or(0);
  const double absolute = estimate.stop.absolute.value_or(0);
  Stopped& stopped = result.stopped.emplace();
  stopped.reason = StopReason::kError;
  stopped.looks = 1;
  stopped.samples_drawn = result.samples;
  stopped.student = kStudent;
  stopped.error = end.low && end.high ? (*end.high - *end.low) / 2 : INFINITY;
  stopped.target = std::max(absolute, relative * std::abs(end.value));
  // A sample that barely suffices may be narrow by chance.
  if (stopped.error <= *stopped.target / (trial.exact ? 1 : 2)) return;

  const double norm =
      std::max({std::abs(result.hessian.smallest.value), std::abs(result.largest.value), 1e-300});
  const EndFound found = find_end(
      network,
      {.sign = low ? 1.0 : -1.0,
       .relative = relative,
       .absolute = absolute,
       .seed = Draws{.seed = estimate.seed}.key(),
       .most_batches = estimate.samples,
       .most_products = estimate.spectrum.products,
       .start = {.vector = network.upload(listed.vectors.row(0).transpose()), .norm = norm},
       .rounding = result.rounding_floor / norm},
      run);
  stopped = found.stopped;
  ++stopped.looks;
  stopped.samples_drawn += result.samples;
  listed.values[0] = end = found.interval;
  listed.vectors.row(0) = network.download(found.pair.vector).transpose();
  std::vector<Eigenvalue>& eigenvalues = result.hessian.eigenvalues;
  (low ? eigenvalues.front() : eigenvalues.back()) = {end.value, 1, found.pair.residual};
  std::ranges::sort(eigenvalues, {}, &Eigenvalue::value);
  result.hessian.verdict = verdict_of(result.hessian.smallest);
}

}  // namespace

NetworkHessian network_hessian(const std::shared_ptr<Network>& network, EstimateOptions estimate,
                               const RunOptions& run) {
  if (estimate.samples < kBatches) {
    throw bad_input("estimate.samples is {}, and counts a network's batches; give 16 or more",
                    estimate.samples);
  }
  validate_options(estimate, kBatches);
  if (estimate.terms) network->require(HessianTerm::kGaussNewton);
  require_memory_for_ends(network->size, estimate.spectrum,
                          network->device != "cpu" ? 0 : (network->in_float64() ? 8 : 4));

  const kernels::SerialBlas serial;
  const Trial trial = try_network(*network, estimate, run);
  const Vector point = network->download(network->weights());
  const auto objective =
      std::make_shared<NetworkObjective>(network, trial, HessianTerm::kWhole, checkpoints_of(run));
  estimate.precision = objective->precision();
  const double least_norm = network->in_float64() ? 1e-300 : 1e-36;
  estimate.samples = std::max(estimate.samples, trial.batches);
  // A batch's mean is nearer to normal than one sample is, so one in each of the 16 groups will do.
  MatrixFreePlan plan{.fewest_samples = kBatches,
                      .first_look = trial.batches,
                      .trace_probes = kTraceProbes,
                      .own_vectors = objective.get(),
                      .least_norm = least_norm,
                      .no_verdict = trial.unchecked != Unchecked::kNo};
  EstimateOptions one_look = estimate;
  one_look.stop = {};
  one_look.samples = trial.batches;
  const bool staged = is_for_one_end(estimate.stop);
  if (staged) {
    plan.finish = [&](HessianResult& result) {
      result.samples = objective->batches();
      const Stopwatch clock;
      narrow_end(*network, trial, estimate, run, result);
      result.seconds += clock.seconds();
    };
  }
  NetworkHessian found{analyze_own_model(*objective, point, staged ? one_look : estimate, run, plan,
                                         {}, kConvertToDouble),
                       [objective](const Vector& v) { return objective->on_last_look(v).mean; },
                       trial.unchecked != Unchecked::kNo, objective->exact()};
  HessianResult& result = found.result;
  one_look.samples = std::max(trial.batches, staged ? 0 : result.samples);
  result.samples = objective->batches();
  add_idle_blocks(*network, trial.uses_block, result);
  withhold_verdict(trial.unchecked, result);
  widen_trace(std::max(kTraceProbes, estimate.spectrum.probes), result);
  warn_of_same_inputs(trial, result);
  objective->leave_run();

  // The checkpoints hold the products of the whole Hessian alone.
  const RunOptions unsaved{.threads = run.threads, .progress = run.progress};
  one_look.spectrum.probes = 1;
  one_look.spectrum.steps = std::min(one_look.spectrum.steps, kStepsForNorm);
  for (const HessianTerm term : {HessianTerm::kGaussNewton, HessianTerm::kRest}) {
    if (!estimate.terms) break;
    NetworkObjective part(network, trial, term, nullptr);
    const MatrixFreePlan ends{
        .fewest_samples = kBatches, .own_vectors = &part, .least_norm = least_norm};
    HessianResult& of_term =
        found.terms.emplace_back(analyze_own_model(part, point, one_look, unsaved, ends, {}));
    result.seconds += of_term.seconds;
    if (!of_term.matrix_free->converged) {
      warn(result.warnings,
           "an end of {} did not converge, so its interval is open; raise spectrum.products",
           term == HessianTerm::kRest ? "the rest" : "the Gauss-Newton term");
    }
    if (term == HessianTerm::kRest && found.autodiff_only)
      of_term.hessian.verdict = Verdict::kUnresolved;
  }
  return found;
}

}  // namespace warmstart
