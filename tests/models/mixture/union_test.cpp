// Unions of subspaces. tests/python/test_unions.py compares each block with jax.hessian.
#include "host/models/mixture/open_loss.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/coverage.hpp"
#include "tests/support/experiments.hpp"
#include "tests/support/problems.hpp"
#include "tests/support/program.hpp"
#include "tests/support/reference.hpp"

namespace warmstart::test {
namespace {

/// The same model, in a form that takes the kernels for unions.
Problem with_negated_factors(Problem problem) {
  const Index d = problem.model.basis.cols();
  problem.model.factors.assign(problem.model.means.rows(), -Matrix::Identity(d, d));
  return problem;
}

TEST_P(EveryBackend, AUnionOfOneSubspaceMatchesTheReference) {
  for (const Loss& loss : {Loss{}, Loss{LossKind::kDenoising, 0.1, 2}}) {
    Problem problem = with_free_means(mixture(5, 2, 3));
    problem.loss = loss;
    const auto wanted = reference::by_dual_numbers(problem, reference::draw(problem, 1, 0, 70));
    for (const Precision precision : {Precision::kMixed, Precision::kDouble}) {
      const HessianResult found =
          estimate(with_negated_factors(problem), 70, precision, Method::kDirect);
      const double share = precision == Precision::kDouble ? 1e-12 : 5e-4;  // TF32, on few samples
      EXPECT_TRUE(near(dense(found), wanted.hessian, share * norm(wanted.hessian)));
      EXPECT_TRUE(near(found.gradient, wanted.gradient, share * norm(wanted.gradient)));
    }
  }
}

TEST_P(EveryBackend, UnionsAgreeWithFloat64OnTheCpuWithinTheirRoundingFloor) {
  for (const Settings& settings :
       {Settings{},
        {"model.free=basis", "loss.t=0.02"},
        {"model.free=factors", "loss.t=4"},
        {"data.count=9", "loss.t=[0.05, 2]", "model.free=['basis', 'weights']"},
        {"data.law=subspace", "model.free=all"}}) {
    const Problem problem = example_problem("union", settings);
    const auto in_float64 = [&](std::uint64_t seed) {
      return dense(
          on_cpu(problem, plain({.precision = Precision::kDouble, .samples = 4000, .seed = seed})));
    };
    const Matrix wanted = in_float64(1);
    const HessianResult wide = estimate(problem, 4000, Precision::kDouble);
    EXPECT_TRUE(near(dense(wide), wanted, wide.rounding_floor));
    // As in rounding_test.cpp, TF32's dither belongs to the sampling error.
    const double noise = backend().name() == "cuda" ? 0x1p-10 * norm(in_float64(2) - wanted) : 0;
    const HessianResult mixed = estimate(problem, 4000, Precision::kMixed);
    EXPECT_TRUE(near(dense(mixed), wanted, mixed.rounding_floor + noise));
  }
}

TEST_P(EveryBackend, AUnionsProductIsThatOfItsWholeHessian) {
  const Problem problem = example_problem("union");
  const EstimateOptions options = plain(
      {.method = Method::kDirect, .precision = Precision::kDouble, .samples = 500, .seed = 1});
  const HessianResult whole = on_cpu(problem, options);
  std::mt19937_64 random(0);
  const Vector v = gaussian(whole.parameters, 1, random);
  const auto open = open_mixture(backend(), problem, options, 2);
  OpenLoss& loss = *open;
  const Draws draws{.seed = 1, .count = 500};
  const Vector wanted = dense(whole) * v;
  EXPECT_TRUE(near(loss.product(loss.start(), v, draws), wanted, 1e-12 * wanted.norm()));
  EXPECT_TRUE(near(loss.loss_and_gradient(loss.start(), draws).second, whole.gradient,
                   1e-12 * whole.gradient.norm()));
}

TEST(Unions, TheReductionEstimatesWhatTheDirectMethodDoes) {
  const Problem problem = example_problem("union", {"data.dim=16", "model.basis.noise=0.3"});
  const auto whole = [&](Method method, std::uint64_t seed) {
    return dense(on_cpu(problem, {.method = method, .samples = 400'000, .seed = seed}));
  };
  const Matrix direct = whole(Method::kDirect, 0);
  const double scatter = norm(whole(Method::kDirect, 1) - direct);
  EXPECT_LT(scatter, 0.03 * norm(direct));
  EXPECT_TRUE(near(whole(Method::kReduced, 2), direct, 2 * scatter));
}

TEST(Unions, AtTheTruthTheFlatDirectionsAreTheSymmetries) {
  // Rotations of the two latents (1 + 3), of the square factor (3), and a shift of the log-weights.
  const Problem problem = example_problem("union", {"model.basis.noise=0", "loss.t=[0.1, 1]"});
  const HessianResult result =
      on_cpu(problem, {.precision = Precision::kDouble, .samples = 100'000});
  const Vector values = eigenvalues(dense(result));
  EXPECT_EQ((values.array().abs() < 1e-9).count(), 8);
  EXPECT_EQ(result.modulo_symmetry.value().modes, 8);
  EXPECT_NEAR(result.modulo_symmetry.value().smallest.value().value, values(8), 1e-9);
  EXPECT_EQ(result.modulo_symmetry.value().verdict, Verdict::kConvex);
}

TEST(Unions, TheConstrainedHessianBendsWithEachSubspacesRetraction) {
  const Problem problem = example_problem(
      "union", {"model.basis.noise=0.3", "model.constraint=orthonormal", "model.free=basis"});
  const EstimateOptions options{
      .method = Method::kDirect, .precision = Precision::kDouble, .samples = 300};
  const HessianResult result = on_cpu(problem, options);
  EXPECT_EQ(result.parameters, 12 * 5 - 3 - 6);
  const Matrix whole = dense(result);
  std::mt19937_64 random(0);
  const Vector v = (whole * gaussian(60, 1, random)).normalized();  // a tangent
  const auto loss = [&](double step) {
    Problem moved = problem;
    const Matrix basis = problem.model.basis + step * unflatten(v.data(), 12, 5);
    moved.model.basis << polar_factor(basis.leftCols(2)), polar_factor(basis.rightCols(3));
    return on_cpu(moved, options).loss.value;
  };
  EXPECT_NEAR((loss(1e-4) - 2 * loss(0) + loss(-1e-4)) / 1e-8, v.dot(whole * v),
              1e-5 * norm(whole));
}

TEST(Unions, MatrixFreeEndsAreThoseOfTheWholeHessian) {
  const Problem problem = example_problem("union", {"model.basis.noise=0.3", "data.dim=6"});
  EstimateOptions options{
      .method = Method::kDirect, .precision = Precision::kDouble, .samples = 2000};
  const HessianResult whole = on_cpu(problem, options);
  options.method = Method::kMatrixFree;
  const HessianResult ends = on_cpu(problem, options);
  EXPECT_NEAR(ends.hessian.smallest.value, whole.hessian.smallest.value,
              1e-5 * whole.largest.value);
  EXPECT_NEAR(ends.largest.value, whole.largest.value, 1e-5 * whole.largest.value);
}

TEST(Unions, IntervalsCoverALongRun) {
  const int seeds = seeds_of(100);
  int covered = 0;
  int runs = 0;
  for (const Settings& settings : {Settings{"model.basis.noise=0.3"},
                                   {"model.free=basis", "loss.t=0.1"},
                                   {"model.free=all", "data.count=12", "loss.t=[0.2, 2]"}}) {
    const Problem problem = example_problem("union", settings);
    const HessianResult truth = on_cpu(problem, {.samples = 40'000U * seeds, .seed = 1000});
    for (const HessianResult& result : over_seeds(problem, {.samples = 10'000}, seeds)) {
      covered += static_cast<int>(covers(result.hessian.smallest, truth.hessian.smallest.value)) +
                 static_cast<int>(covers(result.largest, truth.largest.value));
      runs += 2;
    }
  }
  RecordProperty("covered", covered);
  EXPECT_GE(covered, least_covered(runs));
}

TEST(Unions, TheStackedLatentMayBe64) {
  Config config = parse_config(R"(
    data = { dim = 64, latent_dim = 16, subspaces.count = 4, means = { modes = 1, spread = 0 } }
    model.free = "means"
    loss.t = 0.001)",
                               "wide.toml");
  Problem problem = load_hessian_experiment(config, 2).problem;
  problem.data.basis = problem.model.basis = Matrix::Identity(64, 64);
  // No sample is in doubt between such subspaces, so a mean's curvature is its subspace's share of
  // the samples times one Gaussian's 2 a^2.
  const HessianResult result = on_cpu(problem, {.samples = 20'000});
  const Vector shares = eigenvalues(dense(result)) / (2 * std::exp(-0.002));
  EXPECT_NEAR(shares.sum(), 16, 1e-3);
  EXPECT_TRUE(near(shares, Vector::Constant(64, 0.25), 4 * std::sqrt(64 * 0.25 * 0.75 / 20'000)));
}

TEST(Unions, ThreadsDoNotChangeTheBits) {
  const auto on = [](int threads) {
    return hessian(example_problem("union"), {.samples = 30'001}, on_threads(threads)).hessian.core;
  };
  EXPECT_TRUE(near(on(3), on(1), 0));
}

class UnionProgram : public Program {
 protected:
  void SetUp() override {
    Program::SetUp();
    write("u.toml", run("example union").out);
  }
};

TEST_F(UnionProgram, TrainingFindsEveryBlockAgain) {
  write("t.toml", R"(
    estimate.samples = 1024
    fewshot = { free = ["basis", "means", "factors", "weights"], steps = 3000, optimizer = "momentum" }
    loss.t = [0.2, 1]
    [model]
    basis.noise = 0.2
    means.noise = 0.3
    factors.noise = 0.2
    weights = [1, 1]
    constraint = "orthonormal"  # or a stretched basis could stand in for the other blocks
    [target]
    dim = 6
    subspaces = [{ means = [[2, 0]], factors = [[[1.0], [0.5]]], weights = [0.8] },
                 { means = [[1]], factors = 0.5, weights = [0.2] }])");
  const nlohmann::json result = json_of("train t.toml --out r")["fewshot"];
  EXPECT_LT(result["excess"]["value"], 1e-5);
  EXPECT_LT(result["subspace_error"], 0.02);
  EXPECT_NEAR(saved("r/weights_0.npy")(0), 0.8, 0.005);
  EXPECT_NEAR(saved("r/means_0.npy").norm(), 2, 0.02);
  EXPECT_NEAR(saved("r/factors_1.npy").norm(), 0.5, 0.02);
}

TEST_F(UnionProgram, AScanOfTheFactorsPassesThroughTheHessianThere) {
  const std::string common = " u.toml --samples 5000 --set model.free=basis";
  const nlohmann::json scan = json_of(
      "landscape" + common + " --set 'scan.x={vary=\"factors_scale\",from=0.5,to=1,count=2}'");
  const nlohmann::json point = json_of("hessian" + common + " --set model.factors.scale=0.5");
  const double wanted = point["smallest"]["value"];
  EXPECT_NEAR(scan["scan"][0]["score"]["smallest"]["value"], wanted, 1e-4 * std::abs(wanted));
}

TEST_F(UnionProgram, SubspacesWithoutWeightsWeighAsTheirCounts) {
  write("t.toml", R"(
    target.dim = 6
    target.subspaces = [{ means = [[3, 0]], count = 950 }, { means = [[0, 3], [3, 3]], count = 50 }]
    fewshot.steps = 0)");
  const nlohmann::json result = json_of("train t.toml --samples 1e5 --out r")["fewshot"];
  EXPECT_TRUE(near(saved("r/weights_1.npy") / saved("r/weights_0.npy")(0),
                   Vector::Constant(2, 25.0 / 950), 1e-15));
  EXPECT_NEAR(result["held_out"]["value"], result["loss"]["value"],
              0.05 * result["loss"]["value"].get<double>());
}

TEST_F(UnionProgram, BadInputIsRefusedByName) {
  expect_refusals(
      "hessian u.toml",
      {{"--set data.subspaces.0.factors=[[[1,2,3]],[[4,5,6]]]", "data.subspaces.0.factors",
        "2 x 2 x r"},
       {"--set data.subspaces.0.factors=[[[1],[2]],[[3]]]", "data.subspaces.0.factors", "same"},
       {"--set data.subspaces.1.factors.rank=65", "data.subspaces.1.factors.rank", "1 to 64"},
       {"--set data.subspaces.0.basis=[[1,0],[0,1],[0,0]]", "data.subspaces.0.basis", "agree"},
       {"--set data.subspaces.1.dim=13", "data.subspaces.1.dim", "agree"},
       {"--set data.dim=99 --set data.subspaces.1.latent_dim=63", "65", "64"},
       {"--set data.subspaces.0.count=3", "data.subspaces", "each subspace"},
       {"--set data.subspaces=2", "data.subspaces", "{ count = 2 }"},
       {"--set data.means=[[1]]", "data.means", "move it"},
       {"--set data.subspaces.0.weights=[0,1]", "model.weights", "positive"},
       {"--set model.free=[]", "model.free", "factors"},
       {"--set estimate.method=exact", "quadrature", "does not apply"},
       {"--set model.symmetric=true", "model.symmetric", "does not apply"}});
}

}  // namespace
}  // namespace warmstart::test
