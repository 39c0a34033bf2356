// The ReLU kernels against the network's definition, and kernels of awkward inputs.
#include "host/finetune/relu.hpp"

#include "host/finetune/ntk.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/problems.hpp"

namespace warmstart::test {
namespace {

/// The formulas as written, with the whole n x m matrix.
struct PlainNetwork {
  [[nodiscard]] Matrix gates(const Matrix& x) const {
    return ((x * neurons.weights.transpose()).array() >= 0).cast<double>();
  }
  [[nodiscard]] Vector gains() const { return neurons.signs / std::sqrt(neurons.signs.size()); }
  [[nodiscard]] Vector outputs(const Matrix& x) const {
    return (x * neurons.weights.transpose()).cwiseMax(0) * gains();
  }

  void step(const finetune::Sample& sample, double size) {
    const Vector residuals = outputs(sample.x) - sample.y;
    neurons.weights -= size * gains().asDiagonal() * gates(sample.x).transpose() *
                       residuals.asDiagonal() * sample.x;
  }

  finetune::Neurons neurons;
};

finetune::Sample unit_sample(Index count, Index dim, std::mt19937_64& random) {
  return {gaussian(count, dim, random).rowwise().normalized(), gaussian(count, 1, random)};
}

TEST_P(EveryBackend, ReluStepsFollowTheDefinitionAtRaggedSizes) {
  std::mt19937_64 random(1);
  for (const auto& [count, dim, width] : {std::array<Index, 3>{1, 1, 1},
                                          {5, 3, 33},
                                          {37, 17, 130},
                                          {70, 33, 257},
                                          {9, 130, 70},
                                          {3, 2, 4200}}) {
    for (const bool in_double : {true, false}) {
      SCOPED_TRACE(testing::Message()
                   << count << " x " << dim << " x " << width << ", double " << in_double);
      const finetune::Sample sample = unit_sample(count, dim, random);
      PlainNetwork plain{finetune::random_neurons(width, dim, 1, 2, 0, 2)};
      Matrix weights = plain.neurons.weights;
      finetune::Relu network(backend(), plain.neurons, sample, in_double);
      const double rounding = in_double ? 1e-13 : 1e-5;
      network.descend(0.1, 3, [&](const Vector& outputs) {
        plain.step(sample, 0.1);
        EXPECT_TRUE(near(outputs, plain.outputs(sample.x), rounding));
      });
      const Matrix gates = plain.gates(sample.x);
      EXPECT_TRUE(
          near(network.kernel(),
               (sample.x * sample.x.transpose()).cwiseProduct(gates * gates.transpose()) / width,
               1e-13));
      const Matrix others = unit_sample(11, dim, random).x;
      EXPECT_TRUE(near(network.predict(others), plain.outputs(others), rounding));
      EXPECT_NEAR(network.movement().total, (plain.neurons.weights - weights).norm(), rounding);
      network.add_moves(weights);
      EXPECT_LE((weights - plain.neurons.weights).norm(), rounding);
    }
  }
}

TEST_P(EveryBackend, ReluGoesOnFromItsMovesWithTheSameBits) {
  std::mt19937_64 random(4);
  const finetune::Sample sample = unit_sample(7, 3, random);
  const finetune::Neurons neurons = finetune::random_neurons(4200, 3, 0.1, 0, 0, 2);
  finetune::Relu first(backend(), neurons, sample, false);
  finetune::Relu second(backend(), neurons, sample, false);
  first.descend(0.3, 2, {});
  second.set_moves(first.moves());
  for (finetune::Relu* network : {&first, &second}) network->descend(0.3, 2, {});
  EXPECT_TRUE(near(second.outputs(), first.outputs(), 0));
}

TEST_P(EveryDevice, ReluStepsFarBelowTheWeightsRoundingStillAddUp) {
  // Each step moves a weight by 1e-9 of itself, which a float32 weight would lose.
  std::mt19937_64 random(2);
  const finetune::Sample sample = unit_sample(8, 4, random);
  const finetune::Neurons neurons = finetune::random_neurons(512, 4, 1, 0, 0, 2);
  std::array<double, 2> moved{};
  for (const bool in_double : {false, true}) {
    finetune::Relu network(backend(), neurons, sample, in_double);
    network.descend(1e-8, 200, {});
    moved.at(in_double ? 1 : 0) = network.movement().total;
  }
  EXPECT_NEAR(moved[0] / moved[1], 1, 1e-4);
}

TEST_P(EveryDevice, ReluGivesTheSameBitsOnEveryRunAndThreadCount) {
  std::mt19937_64 random(3);
  const finetune::Sample sample = unit_sample(100, 12, random);
  const finetune::Neurons neurons = finetune::random_neurons(20'000, 12, 0.1, 0, 0, 2);
  const auto outputs = [&](kernels::Backend& on) {
    finetune::Relu network(on, neurons, sample, false);
    network.descend(0.1, 5, {});
    return network.outputs();
  };
  const Vector first = outputs(backend());
  EXPECT_TRUE(near(outputs(backend()), first, 0));
  if (GetParam() == "cuda") return;
  for (const int threads : {1, 3})
    EXPECT_TRUE(near(outputs(*kernels::make_cpu_backend(threads, GetParam())), first, 0));
}

TEST_P(EveryBackend, TheMeasuredKernelOfParallelOppositeAndZeroRowsNearsItsLimit) {
  const finetune::Sample sample{Matrix{{1, 0}, {2, 0}, {-1, 0}, {0, 0}}, Vector::Zero(4)};
  const Matrix wanted{{0.5, 1, 0, 0}, {1, 2, 0, 0}, {0, 0, 0.5, 0}, {0, 0, 0, 0}};
  EXPECT_TRUE(near(finetune::infinite_kernel(sample.x, 1), wanted, 0));
  finetune::Relu network(backend(), finetune::random_neurons(10'000, 2, 1, 0, 0, 2), sample, false);
  EXPECT_TRUE(
      near(network.kernel(), wanted, 5 * 5 * 0.005));  // five deviations of a share of 10,000
}

TEST(InfiniteKernel, ASelfProductThatRoundsAboveOneIsHarmless) {
  const Matrix row = Matrix::Constant(1, 3, 1 / std::sqrt(3.0));
  EXPECT_NEAR(finetune::infinite_kernel(row, 1)(0, 0), 0.5, 2e-16);
}

TEST_P(EveryBackend, ReluFitsADuplicatedRow) {
  const finetune::Sample sample{Matrix{{1, 0}, {1, 0}}, Vector::Ones(2)};
  finetune::Relu network(backend(), finetune::random_neurons(256, 2, 0.1, 0, 0, 2), sample, false);
  network.descend(1, 20, {});
  EXPECT_TRUE(near(network.outputs(), sample.y, 1e-6));
  EXPECT_EQ(finetune::parallel_rows(sample.x), (std::vector<std::pair<Index, Index>>{{0, 1}}));
}

}  // namespace
}  // namespace warmstart::test
