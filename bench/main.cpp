// Speed on each back end, and convergence to the closed forms. Benchmarks are named
//   hessian/BACKEND/WORKLOAD       the whole plain estimate, by the default method and precision
//   sums/BACKEND/WORKLOAD/VARIANT  the kernels alone: reduced, direct, double, all or sobol; or on
//                                  a range of t: range, control, noise or edm
//   shape/BACKEND/D-d-K            the same on shapes beside the tuned ones
//   error/BACKEND/WORKLOAD/T/HOW   the smallest eigenvalue's variance, and the seconds that it took
//   train/BACKEND/WORKLOAD         few-shot steps of a fixed size, on fresh samples: plain, and
//                                  as WORKLOAD-default with the default estimator
//   objective/BACKEND/WORKLOAD     calls of loss_and_gradient, on as many samples
//   relu/BACKEND/WORKLOAD          descent steps of a two-layer ReLU network
//   convergence/BACKEND/PROBLEM    the error against the closed form as the samples grow
#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include <chrono>
#include <cmath>
#include <functional>

#include "bench/workloads.hpp"
#include "host/estimate/batches.hpp"
#include "host/estimate/options.hpp"
#include "host/finetune/relu.hpp"
#include "host/models/mixture/control/control.hpp"
#include "host/models/mixture/hessian.hpp"
#include "host/models/mixture/open_loss.hpp"
#include "host/models/mixture/reduction.hpp"
#include "host/models/mixture/sums.hpp"
#include "host/models/mixture/train.hpp"
#include "host/numerics/random.hpp"
#include "host/runtime/backends.hpp"
#include "host/runtime/machine.hpp"
#include "host/runtime/session.hpp"

namespace warmstart::bench {
namespace {

using Job = std::function<void(std::uint64_t samples)>;

const Loss kOnRange{.t_low = 0.02, .t_high = 2};  // as in peers.py
const Loss kAsTrained{.t_low = 0.001, .t_high = 5, .weighting = Weighting::kNoise};

/// Times a job at a count of samples or steps that makes it last at least about `seconds`.
void time_items(benchmark::State& state, double seconds, const Job& job,
                std::uint64_t samples = 1024) {
  using Clock = std::chrono::steady_clock;
  for (job(samples);; samples *= 4) {  // the first call loads kernels and allocates
    const Clock::time_point start = Clock::now();
    job(samples);
    const double spent = std::chrono::duration<double>(Clock::now() - start).count();
    if (spent < seconds / 4) continue;
    samples =
        static_cast<std::uint64_t>(static_cast<double>(samples) * std::max(1.0, seconds / spent));
    break;
  }
  while (state.KeepRunning()) job(samples);
  state.SetItemsProcessed(static_cast<std::int64_t>(samples) * state.iterations());
  state.counters["count"] = static_cast<double>(samples);
}

void whole_estimate(benchmark::State& state, kernels::Backend* backend, const Problem& problem) {
  // With fewer samples, a large eigenproblem alone could fill the time.
  constexpr std::uint64_t kFewest = 1 << 17;
  const auto estimate = [&](std::uint64_t samples) {
    benchmark::DoNotOptimize(
        hessian_on(*backend, problem, plain({.samples = samples, .closed_form = false})));
  };
  time_items(state, 3, estimate, kFewest);
}

void sums_alone(benchmark::State& state, kernels::Backend* backend, const Workload& workload,
                const std::string& variant) {
  Problem problem = workload.problem();
  if (variant == "all") problem.model.free.means = true;
  if (variant == "range" || variant == "control" || variant == "noise" || variant == "edm")
    problem.loss = kOnRange;
  if (variant == "noise") problem.loss.weighting = Weighting::kNoise;
  if (variant == "edm") {
    problem.loss.weighting = Weighting::kEdm;
    problem.loss.times = Times::kLogNormal;
  }
  SampledProblem sampled(
      problem, variant == "direct" ? Matrix() : relevant_span(problem.model.basis, problem.data));
  sampled.job.double_precision = variant == "double";
  if (variant == "sobol") choose_samples(sampled.job, Sampler::kSobol, 0);
  if (variant == "control") set_estimator(sampled, {1, 1, 1, nearest_modes(sampled)});
  // A few seconds give huge sums so few samples that clearing sixteen sets would be most of the
  // work.
  const std::int64_t size = kernels::SumLayout(sampled.job.shape).size;
  const std::uint64_t sets = size > 1'000'000 ? 1 : kBatches;
  std::vector<double> sums(size * sets);
  time_items(state, sets == 1 ? 8 : 2, [&](std::uint64_t samples) {
    std::vector<kernels::Range> ranges(sets);
    for (std::uint64_t b = 0; b < sets; ++b) ranges[b] = {b << 32, (samples + b) / sets};
    backend->add_samples(sampled.job, ranges, sums, {});
  });
  state.counters["work"] = kernels::work_per_sample(sampled.job.shape);
}

/// The variance over some seeds, as a share of the squared eigenvalue, and the seconds of one whole
/// estimate, with its pilot and its eigenproblems.
void error_of_estimate(benchmark::State& state, kernels::Backend* backend, const Problem& problem,
                       EstimateOptions options, std::uint64_t seeds) {
  Vector smallest(seeds);
  while (state.KeepRunning()) {
    const Stopwatch clock;
    for (options.seed = 0; options.seed < seeds; ++options.seed) {
      const HessianResult result = hessian_on(*backend, problem, options);
      smallest(static_cast<Index>(options.seed)) = result.hessian.smallest.value;
    }
    state.counters["seconds"] = clock.seconds() / static_cast<double>(seeds);
  }
  state.counters["samples"] = static_cast<double>(options.samples);
  state.counters["variance"] =
      (smallest.array() / smallest.mean() - 1).square().sum() / static_cast<double>(seeds - 1);
}

/// peers.py takes as many.
std::uint64_t samples_a_step(const kernels::Backend& backend) {
  return backend.name() == "cpu" ? 1 << 14 : 1 << 20;
}

void descent_steps(benchmark::State& state, kernels::Backend* backend, const Problem& problem,
                   Descent descent, EstimateOptions options) {
  options.samples = samples_a_step(*backend);
  const auto run = [&](std::uint64_t steps) {
    descent.steps = static_cast<std::int64_t>(steps);
    descent.step_size = 1e-5;  // short, so that the point stays typical
    descent.tolerance = 0;
    benchmark::DoNotOptimize(train_on(*backend, problem, descent, options));
  };
  time_items(state, 2, run, 16);
}

/// At the costliest kind of point, one that has left the span of the start.
void objective_calls(benchmark::State& state, kernels::Backend* backend, const Workload& workload) {
  const auto open = open_mixture(*backend, workload.problem(), plain({}), resolve_threads(0));
  OpenLoss& loss = *open;
  const Vector point =
      loss.start() + 0.01 * random_normal(loss.start().size(), 1, 0, kernels::Purpose::kDirections);
  const kernels::SerialBlas serial;
  const auto run = [&](std::uint64_t calls) {
    for (std::uint64_t seed = 0; seed < calls; ++seed)
      benchmark::DoNotOptimize(
          loss.loss_and_gradient(point, {.seed = seed, .count = samples_a_step(*backend)}));
  };
  time_items(state, 2, run, 16);
}

void relu_steps(benchmark::State& state, kernels::Backend* backend, const ReluWorkload& workload) {
  finetune::Sample sample{random_normal(workload.count, workload.dim, 0, kernels::Purpose::kInputs),
                          {}};
  sample.x.rowwise().normalize();
  sample.y = sample.x.col(0);
  finetune::Relu network(
      *backend, finetune::random_neurons(workload.width, workload.dim, 1, 0, 0, resolve_threads(0)),
      sample, false);
  time_items(
      state, 2,
      [&](std::uint64_t steps) { network.descend(0.01, static_cast<std::int64_t>(steps), {}); }, 2);
}

/// The Hessian's relative error in the Frobenius norm, as a root mean square over seeds, at six
/// sample counts a factor 4 apart. `slope` is the fitted power of the count, and should be -1/2.
void convergence(benchmark::State& state, kernels::Backend* backend, const Workload& workload) {
  constexpr int kSeeds = 16;
  constexpr int kCounts = 6;
  const Problem problem = workload.problem();
  const HessianResult exact = hessian_on(*backend, problem, {.method = Method::kExact});
  const Matrix truth = exact.dense(exact.hessian);
  while (state.KeepRunning()) {
    double covariance = 0;
    double variance = 0;
    for (int step = 0; step < kCounts; ++step) {
      const int power = (backend->name() == "cpu" ? 10 : 16) + 2 * step;
      double squares = 0;
      for (std::uint64_t i = 0; i < kSeeds; ++i) {
        const HessianResult result = hessian_on(*backend, problem,
                                                plain({.precision = Precision::kMixed,
                                                       .samples = 1ULL << power,
                                                       .seed = i * kCounts + step,
                                                       .closed_form = false}));
        squares += (result.dense(result.hessian) - truth).squaredNorm();
      }
      const double error = std::sqrt(squares / kSeeds) / truth.norm();
      state.counters[fmt::format("error@2^{}", power)] = error;
      const double centred = (step - (kCounts - 1) / 2.0) * std::log(4.0);
      covariance += centred * std::log(error);
      variance += centred * centred;
    }
    state.counters["slope"] = covariance / variance;
  }
}

template <class... Arguments>
void add(const std::string& name, Arguments... arguments) {
  benchmark::RegisterBenchmark(name.c_str(), arguments...)
      ->Iterations(1)
      ->UseRealTime()
      ->Unit(benchmark::kMillisecond);
}

void add_error_benchmarks(kernels::Backend* backend, const Workload& workload) {
  Problem problem = workload.problem();
  for (const auto& [times, loss] :
       {std::pair{"fixed", problem.loss}, {"range", kOnRange}, {"noise", kAsTrained}}) {
    problem.loss = loss;
    for (const std::string how :
         {"default", "philox", "sobol", "philox+control", "sobol+control"}) {
      EstimateOptions options{.samples = workload.samples << (backend->name() == "cpu" ? 0 : 6),
                              .closed_form = false};
      if (how != "default") {
        options.sampler = how.starts_with("sobol") ? Sampler::kSobol : Sampler::kPhilox;
        options.control = how.ends_with("control");
      }
      add(fmt::format("error/{}/{}/{}/{}", backend->name(), workload.name, times, how),
          error_of_estimate, backend, problem, options, workload.seeds);
    }
  }
}

void add_benchmarks(kernels::Backend* backend) {
  const std::string on = backend->name();
  benchmark::AddCustomContext(on, backend->device());
  for (const Workload& workload : kWorkloads) {
    add(fmt::format("hessian/{}/{}", on, workload.name), whole_estimate, backend,
        workload.problem());
  }
  add(fmt::format("hessian/{}/union", on), whole_estimate, backend, union_problem(false));
  add(fmt::format("hessian/{}/union-all", on), whole_estimate, backend, union_problem(true));
  for (const Workload& workload : kWorkloads) {
    for (const std::string variant :
         {"reduced", "direct", "double", "all", "sobol", "range", "control", "noise", "edm"}) {
      add(fmt::format("sums/{}/{}/{}", on, workload.name, variant), sums_alone, backend, workload,
          variant);
    }
  }
  for (const Workload& shape : {Workload{"8-5-5", 8, 5, 5},
                                {"8-6-5", 8, 6, 5},
                                {"8-5-7", 8, 5, 7},
                                {"11-5-5", 11, 5, 5},
                                {"16-8-16", 16, 8, 16},
                                {"18-9-16", 18, 9, 16}}) {
    add(fmt::format("shape/{}/{}", on, shape.name), sums_alone, backend, shape, "direct");
  }
  for (const Workload& workload : kWorkloads) add_error_benchmarks(backend, workload);
  for (const Workload& workload : {kWorkloads[1], kWorkloads[2]}) {
    add(fmt::format("train/{}/{}", on, workload.name), descent_steps, backend, workload.problem(),
        Descent(), plain({}));
    add(fmt::format("train/{}/{}-default", on, workload.name), descent_steps, backend,
        workload.problem(), Descent(), EstimateOptions());
    add(fmt::format("objective/{}/{}", on, workload.name), objective_calls, backend, workload);
  }
  for (const auto& [way, descent] : {std::pair<const char*, Descent>{"plain", {}},
                                     {"frozen", {.frozen_subspaces = {0}}},
                                     {"anchor", {.anchor = 1}},
                                     {"rank", {.rank = 2}},
                                     {"early", {.early_stopping = true}}}) {
    add(fmt::format("train/{}/union/{}", on, way), descent_steps, backend, union_problem(false),
        descent, EstimateOptions());
  }
  for (const ReluWorkload& workload : kReluWorkloads) {
    add(fmt::format("relu/{}/{}", on, workload.name), relu_steps, backend, workload);
  }
  for (const Workload& workload :
       {kWorkloads[0], Workload{"one-gaussian", 8, 5, 1}, Workload{"two-modes", 12, 4, 2}}) {
    add(fmt::format("convergence/{}/{}", on, workload.name), convergence, backend, workload);
  }
}

}  // namespace
}  // namespace warmstart::bench

int main(int argc, char** argv) try {
  using namespace warmstart;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  const int threads = resolve_threads(0);
  const auto cpu = kernels::make_cpu_backend(threads);
  const OpenBackend gpu = open_backend(BackendChoice::kAuto, threads);
  benchmark::AddCustomContext("threads", std::to_string(threads));
  benchmark::AddCustomContext("blas", kernels::blas_description());

  bench::add_benchmarks(cpu.get());
  if (gpu.fallback_reason.empty()) {
    bench::add_benchmarks(gpu.backend.get());
  } else {
    benchmark::AddCustomContext("cuda", "not run: " + gpu.fallback_reason);
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
