// What only the emulator can show: what the CUDA back end asks of a device, and of cuBLAS.
#include <dlfcn.h>

#include <algorithm>

#include "host/estimate/batches.hpp"
#include "host/models/mixture/sums.hpp"
#include "tests/emulator/tensor_core.hpp"
#include "tests/emulator/traffic.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/given.hpp"

namespace warmstart::test {
namespace {

template <class Work>
emulator::Traffic traffic_of(const Work& work) {
  void* module = dlopen(emulator_module().c_str(), RTLD_NOW);
  emulator::Traffic& traffic = *reinterpret_cast<decltype(&warmstart_emulator_traffic)>(
      dlsym(module, "warmstart_emulator_traffic"))();
  traffic = {};
  work();
  return traffic;
}

TEST_P(Emulator, AGradientWaitsOnceAndDownloadsOnlyItsSums) {
  for (const Problem& problem : {mixture(8, 5, 5), mixture(2, 1, 2), mixture(17, 8, 16)}) {
    for (const Sampler sampler : {Sampler::kPhilox, Sampler::kSobol}) {
      SampledProblem sampled(with_free_means(problem), {});
      sampled.job.shape.hessian = false;
      choose_samples(sampled.job, sampler, 0);
      const auto traffic = traffic_of([&] { sum_batches(backend(), sampled, {0, 4096}); });
      EXPECT_EQ(traffic.waits, 1);
      EXPECT_EQ(traffic.downloaded_bytes,
                sizeof(double) * kBatches * kernels::SumLayout(sampled.job.shape).size);
    }
  }
}

TEST_P(Emulator, ARangeReachesCublasInTheSameCallsAloneAndAmongOthers) {
  const std::vector<kernels::Range> ranges{{0, 2049}, {9, 4000}, {5, 1}, {7, 2048}, {3, 4097}};
  for (const auto& path : every_path()) {
    SCOPED_TRACE(path.first);
    auto together = traffic_of([&] { sum_ranges(backend(), path.second, ranges); }).blas_calls;
    auto alone = traffic_of([&] {
                   for (const kernels::Range& range : ranges)
                     sum_range(backend(), path.second, range);
                 }).blas_calls;
    std::ranges::sort(together);
    std::ranges::sort(alone);
    EXPECT_EQ(together, alone);
    EXPECT_EQ(alone.empty(), path.first != "free means" && path.first != "float64");
  }
}

/// c plus the sum of eight terms.
float tensor_core_sum(float c, const std::array<float, 8>& terms) {
  const float ones[8] = {1, 1, 1, 1, 1, 1, 1, 1};
  float b[8][8] = {};
  for (int k = 0; k < 8; ++k) b[k][0] = emulator::to_tf32(terms[k]);
  float sums[8] = {c};
  emulator::tensor_core_add(ones, b, sums);
  return sums[0];
}

TEST(TensorCore, CutsTowardsZero) {
  constexpr float kLastBit = 0x1p-23F;
  EXPECT_EQ(tensor_core_sum(0, {1 + 0x1.8p-11F}), 1);
  EXPECT_EQ(tensor_core_sum(1, {0.75F * kLastBit}), 1);
  EXPECT_EQ(tensor_core_sum(-1, {-0.75F * kLastBit}), -1);
  std::array<float, 8> terms{};
  terms.fill(kLastBit / 4);
  EXPECT_EQ(tensor_core_sum(1, terms), 1 + 2 * kLastBit);
  terms.fill(kLastBit / 8);
  EXPECT_EQ(tensor_core_sum(1, terms), 1);
  EXPECT_EQ(tensor_core_sum(0, {}), 0);
  EXPECT_TRUE(std::isnan(tensor_core_sum(1, {std::nanf("")})));
}

/// Rounding to nearest would leave a sum of positive terms without bias. Each of the 256
/// instructions of a slab loses about one last bit instead, of a sum half as large as the final
/// one.
TEST_P(Emulator, TensorCoresLoseALittleOfEverySum) {
  const SampledProblem sampled(at_time(one_gaussian(0.8, 3, 2), 0.37), {});
  SampledProblem wide = sampled;
  wide.job.double_precision = true;
  const kernels::SumLayout layout(sampled.job.shape);
  const auto positive = [&](const Vector& sums) {
    double total = 0;
    for (int i = 0; i < 3; ++i) total += sums(layout.xx_s + 3 * (layout.xx_row(i) + i));
    return total;
  };
  const kernels::Range range{0, 1 << 17};
  const double loss = 1 - positive(sum_range(backend(), sampled, range)) /
                              positive(sum_range(*kernels::make_cpu_backend(2), wide, range));
  EXPECT_NEAR(loss, 256 * 0x1p-23 * 0.72 / 2, 5e-6);  // a last bit averages 0.72 x 2^-23 of a sum
}

}  // namespace
}  // namespace warmstart::test
