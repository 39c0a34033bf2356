#include "host/commands/doctor/doctor.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "host/config/json.hpp"
#include "host/config/names.hpp"
#include "host/estimate/options.hpp"
#include "host/finetune/relu.hpp"
#include "host/models/families.hpp"
#include "host/models/mixture/assembly.hpp"
#include "host/models/mixture/operator.hpp"
#include "host/models/score/data.hpp"
#include "host/runtime/backends.hpp"
#include "host/runtime/machine.hpp"

namespace warmstart {
namespace {

using kernels::Purpose;

constexpr std::uint64_t kSamples = 1 << 18;

/// Sampling error stays far below this, and a wrong term or a broken product far above.
constexpr double kSamplingLimit = 0.03;

/// Where both sides have the same samples, only rounding parts them.
constexpr double kMixedLimit = 2e-5;
constexpr double kDoubleLimit = 1e-13;

double spectral_norm(const Matrix& m) { return eigenvalues(m).cwiseAbs().maxCoeff(); }

double distance(const Matrix& found, const Matrix& wanted) {
  return spectral_norm(found - wanted) / spectral_norm(wanted);
}

/// At V = A and t = ln(2) / 2, pencil and paper give the eigenvalues 0, 3 and 8.
double one_gaussian_error(const std::function<Matrix(const Problem&)>& hessian_of) {
  Problem problem;
  problem.data.basis = problem.model.basis = Matrix::Identity(8, 5);
  problem.data.means = problem.model.means = Matrix::Zero(1, 5);
  problem.loss.t_low = problem.loss.t_high = std::log(2.0) / 2;
  Vector wanted(40);
  wanted << Vector::Zero(10), Vector::Constant(15, 3), Vector::Constant(15, 8);
  return (eigenvalues(hessian_of(problem)) - wanted).cwiseAbs().maxCoeff() / 8;
}

constexpr FreeBlocks kBoth{.basis = true, .means = true};

Problem two_modes(Index dim, Index latent, FreeBlocks free = {.basis = true}) {
  Problem problem;
  problem.data.basis = random_orthonormal(dim, latent, 0, Purpose::kDataBasis);
  problem.data.means = problem.model.means = random_normal(2, latent, 0, Purpose::kDataMeans);
  problem.model.basis =
      problem.data.basis + 0.1 * random_normal(dim, latent, 0, Purpose::kModelBasis);
  problem.model.free = free;
  return problem;
}

/// A line and a plane, with every block free.
Problem small_union() {
  Problem problem = two_modes(6, 3, kBoth);
  problem.data.subspaces = problem.model.subspaces = {{1, 1}, {2, 1}};
  problem.data.means = problem.model.means = Matrix{{1, 0, 0}, {0, -1, 0.5}};
  problem.data.factors = problem.model.factors = {Matrix{{0.5}}, Matrix{{1}, {-0.5}}};
  problem.model.free.factors = problem.model.free.weights = true;
  return problem;
}

Problem small_features() {
  Problem problem = small_union();
  problem.model = {};
  problem.model.features = {.projection = random_normal(40, 6, 0, Purpose::kProjection),
                            .readout = Matrix::Zero(6, 40),
                            .activation = Activation::kTanh};
  return problem;
}

/// Every fused kernel, each d that has its own stages, and every kind of model, data, loss and
/// time.
std::vector<Problem> one_of_each_path() {
  std::vector<Problem> problems{two_modes(7, 3, kBoth), two_modes(1, 1),  two_modes(2, 1),
                                two_modes(2, 1),        two_modes(4, 2),  two_modes(8, 5),
                                two_modes(20, 9),       two_modes(16, 8), two_modes(18, 16),
                                small_union(),          small_features()};
  problems[1].data.law = Law::kSubspace;
  problems[2].model.means = random_normal(6, 1, 0, Purpose::kModelMeans);
  problems[4].data.weights = Vector{{1, 3}};
  problems[4].loss = {.kind = LossKind::kDenoising, .t_low = 0.3, .t_high = 1};
  problems[6].data = {};
  problems[6].data.points = random_normal(30, 20, 0, Purpose::kFiniteData);
  problems[6].loss.kind = LossKind::kDenoising;
  return problems;
}

/// Against one step of the network's definition.
double relu_error(kernels::Backend& backend, Precision precision) {
  constexpr Index kWidth = 1000;
  const finetune::Sample sample{random_normal(50, 20, 0, Purpose::kInputs).rowwise().normalized(),
                                random_normal(50, 1, 0, Purpose::kLabelNoise)};
  const finetune::Neurons neurons = finetune::random_neurons(kWidth, 20, 1, 0, 0, 1);
  finetune::Relu network(backend, neurons, sample, precision == Precision::kDouble);
  network.descend(1, 1, {});
  const Vector gains = neurons.signs / std::sqrt(kWidth);
  const Matrix before = outer(sample.x, neurons.weights);
  const Vector residuals = before.cwiseMax(0) * gains - sample.y;
  const Matrix pulls =
      residuals.asDiagonal() * (before.array() >= 0).cast<double>().matrix() * gains.asDiagonal();
  const Vector wanted = (before - times(outer(sample.x, sample.x), pulls)).cwiseMax(0) * gains;
  return (network.outputs() - wanted).norm() / wanted.norm();
}

/// Against the whole Hessian on the same samples.
double product_error(kernels::Backend& backend, const Problem& problem, const Matrix& whole,
                     Precision precision) {
  SampledProblem sampled(problem, Matrix());
  sampled.job.double_precision = precision == Precision::kDouble;
  const Vector v = random_normal(whole.rows(), 1, 0, Purpose::kDirections).normalized();
  const Matrix products = HessianOperator(backend, std::move(sampled), {0, kSamples}).apply(v);
  return (products.col(kBatches) - whole * v).norm() / spectral_norm(whole);
}

/// Training takes kernels that leave out the Hessian.
double gradient_error(kernels::Backend& backend, kernels::Backend& cpu, Precision precision) {
  Vector errors(5);
  Index next = 0;
  for (const auto& size : {std::pair(1, 1), {2, 1}, {4, 2}, {8, 5}, {16, 8}}) {
    SampledProblem sampled(two_modes(size.first, size.second, kBoth), Matrix());
    sampled.job.shape.hessian = false;
    const auto gradient = [&](kernels::Backend& on, bool wide) {
      sampled.job.double_precision = wide;
      return assemble_gradient(sampled, sum_batches(on, sampled, {0, kSamples}).mean(0, kBatches));
    };
    const Vector wanted = gradient(cpu, true);
    errors(next++) =
        (gradient(backend, precision == Precision::kDouble) - wanted).norm() / wanted.norm();
  }
  return errors.maxCoeff<Eigen::PropagateNaN>();
}

/// `cpu` is the back end to compare with on the same samples, or null.
void check_backend(kernels::Backend& backend, kernels::Backend* cpu, const RunOptions& run,
                   Json& checks) {
  const auto dense = [&](kernels::Backend& on, const Problem& problem, Method method,
                         Precision precision) {
    const HessianResult result = family_of(problem.model)
                                     .hessian(on, problem,
                                              plain({.method = method,
                                                     .precision = precision,
                                                     .samples = kSamples,
                                                     .closed_form = false}),
                                              run);
    return result.dense(result.hessian);
  };
  for (const Precision precision : {Precision::kMixed, Precision::kDouble}) {
    const auto add = [&](const char* name, double error, double limit) {
      checks.push_back({{"backend", backend.name()},
                        {"name", fmt::format("{}, {}", name, name_of(precision))},
                        {"error", error},
                        {"limit", limit},
                        {"passed", error <= limit}});
    };
    const auto direct = [&](const Problem& problem) {
      return dense(backend, problem, Method::kDirect, precision);
    };
    const double rounding = precision == Precision::kMixed ? kMixedLimit : kDoubleLimit;
    add("one Gaussian against its formula", one_gaussian_error(direct), kSamplingLimit);
    const Problem all = two_modes(7, 3, kBoth);
    add("two free modes against quadrature",
        distance(dense(backend, all, Method::kReduced, precision),
                 dense(backend, all, Method::kExact, Precision::kDouble)),
        kSamplingLimit);
    Problem timed = two_modes(2, 1);
    timed.loss = {.t_low = 0.02, .t_high = 2};
    const HessianResult chosen =
        family_of(timed.model)
            .hessian(backend, timed,
                     {.precision = precision, .samples = kSamples, .closed_form = false}, run);
    add("the default estimator against quadrature",
        distance(chosen.dense(chosen.hessian),
                 dense(backend, timed, Method::kExact, Precision::kDouble)),
        kSamplingLimit / 10);
    add("a product against the whole Hessian",
        product_error(backend, all, dense(backend, all, Method::kDirect, Precision::kDouble),
                      precision),
        rounding);
    add("a ReLU step against its formula", relu_error(backend, precision),
        precision == Precision::kMixed ? kMixedLimit / 2 : kDoubleLimit);
    if (cpu == nullptr) continue;
    double worst = 0;
    for (const Problem& problem : one_of_each_path()) {
      worst = std::max(worst, distance(direct(problem),
                                       dense(*cpu, problem, Method::kDirect, Precision::kDouble)));
    }
    add("same samples as the CPU", worst, rounding);
    add("gradients as on the CPU", gradient_error(backend, *cpu, precision), rounding);
  }
}

}  // namespace

Json diagnose(int threads) {
  const kernels::SerialBlas serial;
  const RunOptions run{.backend = BackendChoice::kAuto, .threads = threads};
  const auto cpu = kernels::make_cpu_backend(threads);
  const OpenBackend gpu = open_backend(BackendChoice::kAuto, threads);
  const bool has_gpu = gpu.fallback_reason.empty();
  const std::vector<std::string> sets = kernels::cpu_instruction_sets();

  Json diagnosis = result_header();
  diagnosis.update({{"build", WARMSTART_BUILD},
                    {"cpu", cpu->device()},
                    {"instruction_sets", fmt::format("{}", fmt::join(sets, ", "))},
                    {"threads", std::to_string(threads)},
                    {"blas", kernels::blas_description()},
                    {"memory", fmt::format("{:.1f} GB available", available_memory() / 1e9)},
                    {"cuda", has_gpu ? gpu.backend->device() : "none: " + gpu.fallback_reason}});
  Json checks;
  check_backend(*cpu, nullptr, run, checks);
  if (has_gpu) check_backend(*gpu.backend, cpu.get(), run, checks);
  diagnosis["checks"] = checks;
  diagnosis["passed"] = std::ranges::all_of(
      checks, [](const Json& check) { return required(check, "passed") == true; });
  return diagnosis;
}

std::string diagnosis_summary(const Json& diagnosis) {
  std::string out;
  for (const auto& fact : diagnosis.items()) {
    if (fact.value().is_string()) out += fmt::format("{:<18}{}\n", fact.key(), text(fact.value()));
  }
  out += "\n";
  for (const Json& check : required(diagnosis, "checks")) {
    out += fmt::format("{:<7}{:<5}{:<50}error {:.1e}, limit {:.0e}\n",
                       required(check, "passed") ? "ok" : "FAILED", text(check, "backend"),
                       text(check, "name"), number(check, "error"), number(check, "limit"));
  }
  return out;
}

}  // namespace warmstart
