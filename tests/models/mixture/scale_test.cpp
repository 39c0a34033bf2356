// Real input, and the largest sizes that the manual promises.
#include <fstream>

#include "kernels/relu.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/experiments.hpp"
#include "tests/support/problems.hpp"
#include "tests/support/reference.hpp"

namespace warmstart::test {
namespace {

/// Since the last call.
double peak_megabytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  double kilobytes = std::nan("");
  status >> kilobytes;
  std::ofstream("/proc/self/clear_refs") << 5;
  return kilobytes / 1000;
}

PointExperiment load_example(const std::string& name) {
  Config config = example_config(name);
  return load_hessian_experiment(config, 2);
}

TEST(Scale, ManySamplesTakeNoMoreMemory) {
  const Problem problem = one_gaussian(0.5, 1, 1);
  on_cpu(problem, {.precision = Precision::kMixed, .samples = 10'000});
  const double few = peak_megabytes();
  const HessianResult result =
      on_cpu(problem, plain({.precision = Precision::kMixed, .samples = (1 << 28) + 5}));
  EXPECT_LT(peak_megabytes(), few + 2);
  // y = -3x/4, so the loss is 9/16 and its standard deviation sqrt(2) times that.
  const double error = 0.5625 * std::sqrt(2.0) / (1 << 14);
  EXPECT_NEAR(result.loss.value, 0.5625, 5 * error);
  EXPECT_NEAR(result.loss.standard_error.value(), error, 0.6 * error);
}

/// Takes every sample for a copy of sample 0, so that it gets through any number of them.
class Copier : public kernels::Backend {
 public:
  [[nodiscard]] std::string name() const override { return cpu_->name(); }
  [[nodiscard]] std::string device() const override { return cpu_->device(); }
  [[nodiscard]] kernels::Pace pace() const override { return cpu_->pace(); }
  [[nodiscard]] double host_bytes(const kernels::Shape& shape, bool wide) const override {
    return cpu_->host_bytes(shape, wide);
  }
  std::unique_ptr<kernels::ReluNetwork> open_relu(const kernels::ReluJob& job) override {
    return cpu_->open_relu(job);
  }

  void add_samples(const kernels::Job& job, std::span<const kernels::Range> ranges,
                   std::span<double> sums, const kernels::Progress& /*progress*/) override {
    std::vector<double> one(sums.size() / ranges.size());
    cpu_->add_samples(job, std::array{kernels::Range{0, 1}}, one, {});
    for (auto sum = sums.begin(); const kernels::Range& range : ranges) {
      for (const double value : one) *sum++ += value * static_cast<double>(range.count);
    }
    seen.insert(seen.end(), ranges.begin(), ranges.end());
  }

  std::vector<kernels::Range> seen;

 private:
  std::unique_ptr<kernels::Backend> cpu_ = kernels::make_cpu_backend(1);
};

TEST(Scale, MoreThanTwoToThe32SamplesAreEachCountedOnce) {
  const Problem problem = one_gaussian(0.5, 1, 1);
  const double wanted =
      on_cpu(problem, plain({.precision = Precision::kMixed, .samples = 1})).loss.value;
  for (const std::uint64_t samples : {(1ULL << 32) + 5, (1ULL << 45) + 5}) {
    Copier copier;
    const HessianResult result =
        hessian_on(copier, problem, plain({.precision = Precision::kMixed, .samples = samples}));
    EXPECT_EQ(result.samples, samples);
    EXPECT_NEAR(result.loss.value, wanted, 1e-12 * wanted);
    std::ranges::sort(copier.seen, {}, &kernels::Range::first);
    std::uint64_t next = 0;
    for (const kernels::Range& range : copier.seen) {
      ASSERT_EQ(range.first, next);
      next += range.count;
    }
    EXPECT_EQ(next, samples);
  }
}

TEST_P(BestDevice, ATrillionSamplesAgreeWithQuadrature) {
  if (backend().name() == "cpu") GTEST_SKIP() << "this takes hours on a CPU";
  const Problem problem = mixture(2, 1, 2);
  const HessianResult result = estimate(problem, 1'000'000'000'000);
  const HessianResult truth = exact(problem);
  EXPECT_TRUE(covers(result.hessian.smallest, truth.hessian.smallest.value));
  EXPECT_NEAR(result.loss.value, truth.loss.value,
              5 * result.loss.standard_error.value() + result.loss.rounding);
}

TEST(Scale, AMillionNeuronsFitTwoGigabytes) {
  peak_megabytes();
  const Json result = finetuned({"network.width=1048576", "task.count=1024", "task.inputs.dim=32",
                                 "task.repeats=1", "network.scratch=false", "network.init_scale=1",
                                 "pretrain.steps=1", "descent.steps=2", "estimate.samples=64"},
                                example_config("finetune-relu"));
  EXPECT_LT(peak_megabytes(), 2000);
  EXPECT_NEAR(
      result["simulated"]["residual"].get<double>() / result["theory"]["residual"].get<double>(), 1,
      2e-3);
}

TEST(Scale, AMillionDimensionsFitTwoGigabytes) {
  peak_megabytes();
  const PointExperiment experiment = load_example("million-dimensions");
  const HessianResult result = on_cpu(experiment.problem, experiment.estimate);
  EXPECT_LT(peak_megabytes(), 2000);
  EXPECT_EQ(all_eigenvalues(result).size(), 16'000'000);

  // The same angles between V and A in 33 dimensions must give the same eigenvalues.
  Problem small = experiment.problem;
  for (Matrix* basis : {&small.data.basis, &small.model.basis}) {
    *basis = inner(result.span, *basis);
    basis->conservativeResizeLike(Matrix::Zero(33, 16));
  }
  const HessianResult direct = on_cpu(
      small,
      {.method = Method::kDirect, .precision = Precision::kMixed, .samples = 500'000, .seed = 1});
  EXPECT_NEAR(direct.hessian.smallest.value, result.hessian.smallest.value,
              width(direct.hessian.smallest) + width(result.hessian.smallest));
  EXPECT_NEAR(direct.loss.value, result.loss.value, 6 * direct.loss.standard_error.value());
}

/// Compares one curvature, v'Hv, with differences of the reference's loss on the same samples.
void expect_curvature_matches_reference(const Problem& problem, const HessianResult& result) {
  const auto samples = reference::draw(problem, result.seed, 0, result.samples);
  std::mt19937_64 random(0);
  const Matrix basis = gaussian(problem.model.basis.rows(), problem.model.basis.cols(), random);
  const auto loss_at = [&](double step) {
    Problem moved = problem;
    moved.model.basis += step * basis;
    return reference::loss(moved, samples);
  };
  const Vector v = basis.transpose().reshaped();
  const auto bend = static_cast<double>((loss_at(1e-6) - 2 * loss_at(0) + loss_at(-1e-6)) / 1e-12);
  EXPECT_NEAR(v.dot(times(dense(result), v).col(0)), bend, 1e-5 * std::abs(bend));
}

TEST_P(BestDevice, TheMostModesMatchTheReference) {
  const Problem problem = mixture(5, 3, 1024);
  expect_curvature_matches_reference(problem,
                                     estimate(problem, 37, Precision::kDouble, Method::kDirect));
}

TEST(Scale, TheLargestLatentMatchesTheReference) {
  const Problem problem = mixture(64, 64, 65, 0, 0.3);
  expect_curvature_matches_reference(problem,
                                     on_cpu(problem, plain({.method = Method::kDirect,
                                                            .precision = Precision::kDouble,
                                                            .samples = 5,
                                                            .closed_form = false})));
}

TEST(Scale, FashionMnistAgreesWithQuadrature) {
  if (!std::filesystem::exists("/usr/share/datasets/fashion-mnist")) {
    GTEST_SKIP() << "needs Debian's dataset-fashion-mnist";
  }
  Problem problem = load_example("fashion-mnist").problem;
  ASSERT_EQ(problem.data.points.rows(), 10);
  ASSERT_EQ(problem.data.points.cols(), 784);
  problem.model.means.conservativeResize(2, Eigen::NoChange);  // keeps quadrature quick
  const HessianResult result = on_cpu(problem, {.samples = 200'000});
  const HessianResult truth = exact(problem);
  EXPECT_EQ(result.parameters, 784 * 8);
  EXPECT_EQ(result.span.cols(), 9);  // ten centred points, which hold their principal directions
  EXPECT_NEAR(result.hessian.smallest.value, truth.hessian.smallest.value,
              width(result.hessian.smallest));
  EXPECT_LT(width(result.hessian.smallest), 0.1 * std::abs(truth.hessian.smallest.value));
  EXPECT_NEAR(result.loss.value, truth.loss.value, 5 * result.loss.standard_error.value());
}

}  // namespace
}  // namespace warmstart::test
