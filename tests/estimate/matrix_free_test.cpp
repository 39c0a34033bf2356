// Hessian-vector products and Lanczos, against whole Hessians on the same samples.
#include "host/estimate/lanczos.hpp"
#include "host/models/mixture/directions.hpp"
#include "host/models/mixture/operator.hpp"
#include "host/models/mixture/validate.hpp"
#include "tests/support/experiments.hpp"

#include "tests/support/backends.hpp"
#include "tests/support/coverage.hpp"
#include "tests/support/problems.hpp"

namespace warmstart::test {
namespace {

std::vector<Problem> every_kind_of_hessian() {
  std::vector<Problem> problems(6, with_free_means(mixture(6, 3, 4)));
  problems[0].model.free.means = false;
  problems[1].model.weights = Vector{{1, 0, 2, 3}};
  problems[1].data.law = Law::kSubspace;
  problems[2].model.symmetric = true;
  problems[2].model.means = problems[2].data.means.topRows(1);
  problems[3].model.basis = polar_factor(problems[3].model.basis);
  problems[3].model.constraint = Constraint::kOrthonormal;
  problems[4].loss = {LossKind::kDenoising, 0.3, 1.5};
  std::mt19937_64 random(0);
  problems[5].data = {};
  problems[5].data.points = gaussian(9, 6, random);
  problems[5].loss.kind = LossKind::kDenoising;
  return problems;
}

TEST_P(EveryBackend, ProductsAreThoseOfTheWholeHessian) {
  std::mt19937_64 random(1);
  for (const Problem& problem : every_kind_of_hessian()) {
    const Matrix whole = dense(on_cpu(problem, plain({.method = Method::kDirect,
                                                      .precision = Precision::kDouble,
                                                      .samples = 333,
                                                      .seed = 7,
                                                      .closed_form = false})));
    for (const bool in_double : {true, false}) {
      SampledProblem sampled(problem, {});
      sampled.job.seed = 7;
      sampled.job.double_precision = in_double;
      const Matrix normals = normal_directions(sampled);
      Vector v = gaussian(whole.rows(), 1, random);
      v -= normals * (normals.transpose() * v);
      HessianOperator hessian(backend(), sampled, {0, 333});
      EXPECT_TRUE(near(hessian.apply(v).col(kBatches), whole * v,
                       (in_double ? 1e-13 : 2e-5) * norm(whole) * v.norm()));
    }
  }
}

TEST(MatrixFree, TheEndsTraceAndDensityAreThoseOfTheWholeHessian) {
  std::vector<Problem> problems = every_kind_of_hessian();
  problems.push_back(with_free_means(mixture(30, 4, 3)));
  for (const Problem& problem : problems) {
    EstimateOptions options{Method::kDirect,        Precision::kDouble, 2000, 3, false, false, {},
                            {2, 1e-8, 3000, 32, 12}};
    options.control = true;  // the two methods cost differently, and so might choose differently
    const HessianResult whole = on_cpu(problem, options);
    options.method = Method::kMatrixFree;
    const HessianResult result = on_cpu(problem, options);
    const MatrixFree& extra = result.matrix_free.value();
    const Vector values = all_eigenvalues(whole);
    const double scale = values.cwiseAbs().maxCoeff();
    EXPECT_TRUE(extra.converged);
    EXPECT_EQ(result.parameters, whole.parameters);
    EXPECT_TRUE(near(result.gradient, whole.gradient, 1e-12 * scale));
    EXPECT_TRUE(near(all_eigenvalues(result),
                     (Vector(4) << values.head(2), values.tail(2)).finished(), 1e-7 * scale));
    EXPECT_NEAR(extra.trace.value, values.sum(), 4 * extra.trace.standard_error.value());
    EXPECT_NEAR(extra.weights.sum(), 1, 1e-12);
    EXPECT_NEAR(extra.weights.dot(extra.nodes) * values.size(), extra.trace.value, 1e-9 * scale);
    const double spread =
        std::sqrt(2 * values.array().pow(4).sum() / 32);  // of Hutchinson's estimate
    EXPECT_NEAR(extra.weights.dot(extra.nodes.cwiseAbs2()) * values.size(), values.squaredNorm(),
                4 * spread);
  }
}

TEST_P(EveryDevice, LanczosFindsTheKnownEndsOfOneGaussian) {
  for (const Index dim : {8, 20}) {  // solved whole, and by iteration
    const HessianResult half =
        estimate(one_gaussian(0.5, dim), 5000, Precision::kAuto, Method::kMatrixFree);
    EXPECT_TRUE(covers(half.hessian.smallest, -3));
    EXPECT_EQ(half.hessian.verdict, Verdict::kNonconvex);

    const HessianResult minimum =
        estimate(one_gaussian(1, dim), 5000, Precision::kMixed, Method::kMatrixFree);
    EXPECT_TRUE(covers(minimum.hessian.smallest, 0));
    EXPECT_TRUE(covers(minimum.largest, 8));
    EXPECT_EQ(minimum.modulo_symmetry.value().modes, 10);
    EXPECT_TRUE(covers(minimum.modulo_symmetry->smallest.value(), 3));
    EXPECT_TRUE(minimum.matrix_free->nodes.allFinite());
  }
}

TEST(MatrixFree, TheBracketKeepsItsCoverage) {
  const Problem problem = at_time(mixture(26, 2, 2), 1);
  const double truth = exact(problem).hessian.smallest.value;
  const int seeds = seeds_of(200);
  const auto covered = std::ranges::count_if(
      over_seeds(problem,
                 {Method::kMatrixFree,
                  Precision::kMixed,
                  4000,
                  0,
                  false,
                  false,
                  {},
                  {2, 1e-4, 1000, 2, 8}},
                 seeds),
      [&](const HessianResult& result) { return covers(result.hessian.smallest, truth); });
  EXPECT_GE(covered, least_of_many(seeds));
}

TEST(MatrixFree, WithoutAConvergedLowerEndTheVerdictIsNeverConvex) {
  const HessianResult result = on_cpu(one_gaussian(1, 100, 1), plain({Method::kMatrixFree,
                                                                      Precision::kMixed,
                                                                      20'000,
                                                                      0,
                                                                      false,
                                                                      false,
                                                                      {},
                                                                      {1, 1e-4, 3, 2, 8}}));
  EXPECT_GT(result.hessian.smallest.value, 2);
  EXPECT_FALSE(result.hessian.smallest.low);
  EXPECT_EQ(result.hessian.verdict, Verdict::kUnresolved);
  EXPECT_TRUE(warns(result, "did not converge"));
}

TEST(MatrixFree, AutoChoosesItWhenTheHessianWouldTakeTerabytes) {
  std::mt19937_64 random(0);
  Problem problem;
  problem.data.points = gaussian(2600, 2000, random);
  problem.model.basis = gaussian(2000, 64, random) / 50;
  problem.model.means = gaussian(64, 64, random);
  problem.loss.kind = LossKind::kDenoising;
  const HessianResult result = on_cpu(
      problem,
      plain({Method::kAuto, Precision::kMixed, 64, 0, false, false, {}, {1, 1e-4, 3, 2, 8}}));
  EXPECT_EQ(result.method, Method::kMatrixFree);
  EXPECT_EQ(result.parameters, 128'000);
}

TEST(MatrixFree, AHessianOfZerosGivesZeros) {
  const HessianResult result =
      on_cpu(at_time(one_gaussian(0, 30, 2), 400), {.method = Method::kMatrixFree, .samples = 100});
  EXPECT_EQ(result.hessian.smallest.value, 0);
  EXPECT_EQ(result.hessian.verdict, Verdict::kUnresolved);
}

TEST(MatrixFree, ASmallResidualDoesNotMakeAnEigenvalueTheLowest) {
  Config config =
      with_settings({}, {"data.dim=40", "data.latent_dim=6", "data.means={modes=2,spread=3}",
                         "data.seed=5", "model.basis.noise=0.01", "loss.t=3"});
  const Problem problem = load_hessian_experiment(config, 2).problem;
  ASSERT_EQ(exact(problem).hessian.verdict, Verdict::kNonconvex);
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    EstimateOptions options{
        .method = Method::kMatrixFree, .samples = 2048, .seed = seed, .closed_form = false};
    options.spectrum.products = 10;
    options.spectrum.count = 1;
    EXPECT_NE(on_cpu(problem, options).hessian.verdict, Verdict::kConvex) << seed;
  }
}

TEST(Lanczos, TheNormOfAMatrixOfRankOneIsRight) {
  for (const Index size : {140, 257, 333, 600}) {
    EXPECT_NEAR(symmetric_norm(Matrix::Constant(size, size, 0.5)), 0.5 * static_cast<double>(size),
                1e-9);
    Matrix spike = 1e-16 * Matrix::Identity(size, size);
    spike(0, 0) = -3;
    EXPECT_NEAR(symmetric_norm(spike), 3, 1e-12);
  }
}

TEST(Lanczos, TheErrorOfACovarianceOfRankOneIsRight) {
  for (const std::string count : {"1", "5", "20", "300"}) {
    const auto error = [&](const std::string& dim) -> double {
      return finetuned(
          {"task.inputs={distribution='gaussian',dim=" + dim + ",spectrum={top=1,rest=1e-16}}",
           "task.count=" + count, "task.source=1", "task.target=2"})["bounds"]["covariance_error"];
    };
    // Only the first coordinate varies, and 100 dimensions need no Lanczos.
    EXPECT_NEAR(error("200"), error("100"), 1e-7) << count;
  }
}

TEST(MatrixFree, TakesOverWhereLapacksWorkspaceWouldOverflow) {
  const ProblemSize size{.dim = 1024, .latent = 32, .data_modes = 1, .model_modes = 1};
  EXPECT_TRUE(needs_matrix_free(size, 1024, {}));
  EXPECT_THROW(check_memory(size, 1024, {.method = Method::kDirect}, 1, 0), std::invalid_argument);
}

}  // namespace
}  // namespace warmstart::test
