// The control variate and importance sampling: their means, their products and their rounding.
#include "host/models/mixture/control/control.hpp"

#include <gmock/gmock.h>

#include "host/config/names.hpp"
#include "host/models/mixture/assembly.hpp"
#include "host/models/mixture/exact/quadrature.hpp"
#include "host/models/mixture/operator.hpp"
#include "host/models/mixture/train.hpp"
#include "host/models/score/importance.hpp"
#include "host/numerics/statistics.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/experiments.hpp"
#include "tests/support/problems.hpp"

namespace warmstart::test {
namespace {

using NamedProblems = std::vector<std::pair<std::string, Problem>>;

Problem on_range(Problem problem, double low = 0.02, double high = 2) {
  problem.loss.t_low = low;
  problem.loss.t_high = high;
  return problem;
}

Problem with_wrong_means(Problem problem, double noise) {
  std::mt19937_64 random(7);
  problem.model.means +=
      noise * gaussian(problem.model.means.rows(), problem.model.means.cols(), random);
  return problem;
}

/// The problem under every kind of data, loss and time, with its means free.
NamedProblems every_kind_of(const Problem& given) {
  const Problem base = with_free_means(on_range(with_wrong_means(given, 0.4), 0.1));
  std::mt19937_64 random(3);
  const Index d = base.model.basis.cols();
  NamedProblems kinds{{"plain", base}, {"fixed t", at_time(base, 0.3)}};
  const auto add = [&](const std::string& name) -> Problem& {
    return kinds.emplace_back(name, base).second;
  };
  add("frozen means").model.free.means = false;
  add("subspace law").data.law = Law::kSubspace;
  add("denoising").loss.kind = LossKind::kDenoising;
  add("listed times").loss = {.times = Times::kListed, .listed = Vector{{0.1, 0.4, 1.5}}};
  for (const Weighting weighting : {Weighting::kNoise, Weighting::kDenoiser, Weighting::kV,
                                    Weighting::kFlow, Weighting::kEdm}) {
    Loss& loss = add(name_of(weighting)).loss;
    loss.weighting = weighting;
    loss.times = weighting < Weighting::kV ? Times::kLogUniform : Times::kLogNormal;
  }
  add("many latents").data.latents = gaussian(40, d, random);
  Data& few = add("latents under the subspace law").data;
  few.latents = gaussian(3, d, random);
  few.law = Law::kSubspace;
  Problem& points = add("points");
  points.data = {};
  points.data.points = gaussian(3, base.model.basis.rows(), random);
  points.loss.kind = LossKind::kDenoising;
  if (base.data.means.rows() > 1) {
    add("a mode of weight 0").data.weights = Vector::LinSpaced(base.data.means.rows(), 0, 1);
    Model& model = add("symmetric").model;
    model.symmetric = true;
    model.means = model.means.topRows(1).eval();
  }
  return kinds;
}

/// With coefficients, shares and laws that no pilot would choose, and all different.
SampledProblem controlled(const Problem& problem, bool in_double = true) {
  SampledProblem sampled(problem, Matrix());
  sampled.job.double_precision = in_double;
  const Vector weights = centre_weights(sampled.job);
  const Vector drawn = weights.cwiseProduct(Vector::LinSpaced(weights.size(), 1, 2));
  kernels::Importance importance{.centres = flatten(Matrix(drawn / drawn.sum()))};
  if (const Strata strata(sampled.job); strata.can_draw()) {
    importance.times = strata.cells(Vector::LinSpaced(strata.size(), 3, 1),
                                    Vector::LinSpaced(strata.size(), 1, 0));
  }
  set_estimator(sampled,
                {sampled.general() ? 1.25 : 0.5, sampled.general() ? 1.25 : 0.75, 1.25,
                 nearest_modes(sampled)},
                importance);
  return sampled;
}

NamedProblems unions() {
  NamedProblems all;
  for (Settings settings : {Settings{"loss.t=[0.05, 2]"},
                            {"loss.t=0.3", "model.free=['means', 'factors']"},
                            {"loss.times=[0.1, 0.4, 1.5]", "loss.kind=denoising"},
                            {"loss.t=[0.1, 2]", "data.count=30", "loss.weighting=noise"},
                            {"loss.t=[0.1, 2]", "data.law=subspace"}}) {
    settings.insert(settings.end(), {"data.dim=6", "model.basis.noise=0.2"});
    all.emplace_back("a union with " + settings[1], example_problem("union", settings));
  }
  return all;
}

/// The loss, the gradient and both blocks of the Hessian.
Vector all_derivatives(const SampledProblem& sampled, const Vector& moments) {
  const Matrix hessian = assemble_hessian(sampled, moments)[0];
  Vector all(1 + sampled.core_size() + hessian.size() + 1);
  all << moments(kernels::SumLayout::loss), assemble_gradient(sampled, moments), hessian.reshaped(),
      moments(kernels::SumLayout(sampled.job.shape).xx_s);
  return all;
}

TEST(Control, LeavesNoErrorForOneGaussian) {
  for (const auto& [name, problem] : every_kind_of(mixture(6, 2, 1))) {
    SCOPED_TRACE(name);
    const HessianResult wanted = exact(problem);
    const HessianResult found =
        on_cpu(problem, {.precision = Precision::kDouble, .samples = 64, .control = true});
    EXPECT_NEAR(found.loss.value, wanted.loss.value, 1e-8 * wanted.loss.value);
    EXPECT_TRUE(near(found.gradient, wanted.gradient, 1e-8 * norm(wanted.gradient)));
    EXPECT_TRUE(near(dense(found), dense(wanted), 1e-8 * norm(dense(wanted))));
  }
}

TEST(Control, AnyCoefficientsModesAndLawsKeepTheMeanOfQuadrature) {
  const auto cpu = kernels::make_cpu_backend(2);
  for (const auto& [name, problem] : every_kind_of(mixture(3, 2, 2, 1, 1))) {
    SCOPED_TRACE(name);
    SampledProblem sampled = controlled(problem);
    kernels::Control control = sampled.job.control;
    control.modes[2] = 1 - control.modes[2];
    set_estimator(sampled, control, sampled.job.importance);
    choose_samples(sampled.job, Sampler::kSobol, 1);
    const Batches batches = sum_batches(*cpu, sampled, {0, 1 << 19});
    const Vector wanted = all_derivatives(sampled, integrate_level(sampled, 1, 2, {}));
    Matrix found(wanted.size(), kBatches);
    for (int b = 0; b < kBatches; ++b)
      found.col(b) = all_derivatives(sampled, batches.mean(b, b + 1));
    const Vector errors = standard_errors(found);
    EXPECT_LT(errors.norm(), 2e-3 * wanted.norm());
    // Student's t passes 7 once in 200,000, and there are some 1,000 entries in all.
    EXPECT_TRUE(
        ((found.rowwise().mean() - wanted).array().abs() <= 7 * errors.array() + 1e-9).all());
  }
}

/// A union has no quadrature, so the truth is a run without the control on other samples.
TEST(Control, AUnionKeepsItsMean) {
  const auto cpu = kernels::make_cpu_backend(2);
  const auto by_batch = [&](SampledProblem sampled, std::uint64_t seed) {
    choose_samples(sampled.job, Sampler::kSobol, seed);
    const Batches batches = sum_batches(*cpu, sampled, {0, 1 << 18});
    Matrix found(all_derivatives(sampled, batches.mean(0, 1)).size(), kBatches);
    for (int b = 0; b < kBatches; ++b)
      found.col(b) = all_derivatives(sampled, batches.mean(b, b + 1));
    return found;
  };
  for (const auto& [name, problem] : unions()) {
    SCOPED_TRACE(name);
    SampledProblem sampled = controlled(problem);
    kernels::Control control = sampled.job.control;
    control.modes[0] = std::fmod(control.modes[0] + 1, 3);
    set_estimator(sampled, control, sampled.job.importance);
    const Matrix found = by_batch(sampled, 1);
    set_estimator(sampled, {});
    const Matrix wanted = by_batch(sampled, 2);
    const Vector errors = standard_errors(found - wanted);
    EXPECT_LT(errors.norm(), 0.03 * wanted.rowwise().mean().norm());
    // Student's t passes 9 once in five million, and there are some 7,000 entries in all.
    EXPECT_TRUE(
        ((found - wanted).rowwise().mean().array().abs() <= 9 * errors.array() + 1e-9).all());
  }
}

TEST(Control, LeavesNoErrorForAUnionOfOneGaussian) {
  Problem problem = on_range(with_free_means(with_wrong_means(mixture(4, 2, 1), 0.4)));
  const HessianResult wanted = exact(problem);
  problem.model.factors = {-Matrix::Identity(2, 2)};  // the same model, by the kernels for unions
  const HessianResult found =
      on_cpu(problem, {.precision = Precision::kDouble, .samples = 64, .control = true});
  EXPECT_NEAR(found.loss.value, wanted.loss.value, 1e-8 * wanted.loss.value);
  EXPECT_TRUE(near(dense(found), dense(wanted), 1e-8 * norm(dense(wanted))));
}

TEST(Control, ProductsAndGradientsAloneAreThoseOfTheWholeHessian) {
  const auto cpu = kernels::make_cpu_backend(2);
  std::mt19937_64 random(1);
  // At this D the mean's noise is cut down to a span.
  NamedProblems problems = every_kind_of(mixture(11, 2, 3));
  std::ranges::copy(unions(), std::back_inserter(problems));
  for (const auto& [name, problem] : problems) {
    SCOPED_TRACE(name);
    SampledProblem sampled = controlled(problem);
    const Vector moments = sum_batches(*cpu, sampled, {0, 300}).mean(0, kBatches);
    const Vector v = gaussian(sampled.core_size(), 1, random);
    const Vector product = assemble_hessian(sampled, moments)[0] * v;
    EXPECT_TRUE(near(HessianOperator(*cpu, sampled, {0, 300}).apply(v).col(kBatches), product,
                     1e-11 * norm(product)));

    const Vector gradient = assemble_gradient(sampled, moments);
    sampled.job.shape.hessian = false;
    const Vector alone = sum_batches(*cpu, sampled, {0, 300}).mean(0, kBatches);
    EXPECT_NEAR(alone(0), moments(0), 1e-11 * moments(0));
    EXPECT_TRUE(near(assemble_gradient(sampled, alone), gradient, 1e-11 * norm(gradient)));
  }
}

TEST_P(EveryBackend, ControlledSumsAgreeWithFloat64OnTheCpu) {
  const auto cpu = kernels::make_cpu_backend(2);
  const NamedProblems kinds = every_kind_of(mixture(4, 2, 3));
  NamedProblems problems{kinds[0],
                         kinds[2],
                         kinds[11],
                         kinds[13],
                         kinds[14],
                         {"d = 8", on_range(mixture(9, 8, 5))},
                         {"fused, d = 1", on_range(mixture(2, 1, 2))},
                         {"fused, d = 5", on_range(mixture(8, 5, 5))},
                         unions()[0],
                         unions()[3]};
  for (const auto& [name, problem] : problems) {
    for (const bool in_double : {false, true}) {
      SCOPED_TRACE(name);
      const auto sums = [&, &problem = problem](kernels::Backend& on, bool wide) {
        SampledProblem sampled = controlled(problem, wide);
        if (in_double) choose_samples(sampled.job, Sampler::kSobol, 1);
        const Vector moments = sum_batches(on, sampled, {0, 1000}).mean(0, kBatches);
        const Matrix product =
            HessianOperator(on, sampled, {0, 1000}).apply(Vector::Ones(sampled.core_size()));
        return std::pair(all_derivatives(sampled, moments), product);
      };
      const auto [found, found_product] = sums(backend(), in_double);
      const auto [wanted, wanted_product] = sums(*cpu, true);
      // TF32 leaves its resolution times the sampling error.
      const double tolerance = in_double ? 1e-11 : backend().name() == "cuda" ? 2e-4 : 2e-5;
      EXPECT_TRUE(near(found, wanted, tolerance * norm(wanted)));
      EXPECT_TRUE(
          near(found_product, wanted_product, std::min(tolerance, 2e-5) * norm(wanted_product)));
    }
  }
}

TEST(Control, TheTwoTermsAreThoseOfQuadrature) {
  const Problem problem = with_free_means(on_range(mixture(3, 1, 2, 1, 2)));
  const HessianResult wanted = on_cpu(problem, {.method = Method::kExact, .terms = true});
  const HessianResult found = on_cpu(
      problem, {.samples = 1 << 20, .terms = true, .sampler = Sampler::kSobol, .control = true});
  ASSERT_GT(found.control->hessian, 0);
  for (const auto term : {&HessianResult::squared, &HessianResult::cross}) {
    const Matrix truth = wanted.dense(*(wanted.*term));
    EXPECT_TRUE(near(found.dense(*(found.*term)), truth, 1e-3 * norm(truth)));
  }
}

TEST(Control, MovesToFloat64WhereRoundingWouldUndoItsGain) {
  Problem problem = with_free_means(at_time(mixture(5, 1, 2), 0.05));
  problem.data.means = problem.model.means = Matrix{{4}, {-4}};
  problem.model.basis = problem.data.basis;
  EstimateOptions options = plain({.samples = 1'000'000, .closed_form = false});
  const double without = width(on_cpu(problem, options).hessian.smallest);
  options.control = true;
  EXPECT_LT(width(on_cpu(problem, options).hessian.smallest), without / 2);
  options.precision = Precision::kMixed;
  EXPECT_TRUE(warns(on_cpu(problem, options), "rounding"));
}

TEST(Control, LowersTheNoiseFloorOfTraining) {
  const Problem problem = on_range(with_wrong_means(mixture(6, 2, 3, 1, 2), 0.5));
  const auto end = [&](std::uint64_t samples, std::uint64_t seed, bool control) {
    Descent descent;
    descent.steps = 400;
    descent.tolerance = 0;
    return train(problem, descent,
                 {.samples = samples,
                  .seed = seed,
                  .sampler = Sampler::kPhilox,
                  .control = control,
                  .importance = false},
                 on_threads(1))
        .model.basis;
  };
  const Matrix minimum = end(1 << 16, 100, false);
  std::array<double, 2> squares{};
  for (int seed = 0; seed < 8; ++seed) {
    for (const int control : {0, 1})
      squares[control] += (end(512, seed, control == 1) - minimum).squaredNorm();
  }
  EXPECT_LT(squares[1], squares[0] / 4);
}

}  // namespace
}  // namespace warmstart::test
