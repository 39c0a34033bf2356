// The CPU's arithmetic ceiling. A large product in BLAS is none: it may reach only half of this.
#include "bench/peak.hpp"

#include <benchmark/benchmark.h>
#include <omp.h>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/peak.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace warmstart::bench::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Returns the number done. Twelve independent sums hide the latency, and fit sixteen registers.
double multiply_add(float factor) {
  constexpr int kSums = 12;
  constexpr int kRounds = 1 << 24;
  const hn::ScalableTag<float> tag;
  const auto term = hn::Set(tag, factor);
  hn::Vec<decltype(tag)> sums[kSums];
  for (int n = 0; n < kSums; ++n) sums[n] = hn::Iota(tag, static_cast<float>(n));
  for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
    for (auto& sum : sums) sum = hn::MulAdd(sum, term, term);
  }
  auto total = hn::Zero(tag);
  for (const auto& sum : sums) total = hn::Add(total, sum);
  benchmark::DoNotOptimize(hn::GetLane(hn::SumOfLanes(tag, total)));
  return static_cast<double>(hn::Lanes(tag)) * kSums * kRounds;
}

}  // namespace warmstart::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace warmstart::bench {

HWY_EXPORT(multiply_add);

double peak_multiply_adds(int threads) {
  double best = 0;
  for (int trial = 0; trial < 50; ++trial) {
    const double start = omp_get_wtime();
    double count = 0;
#pragma omp parallel num_threads(threads) reduction(+ : count)
    count += HWY_DYNAMIC_DISPATCH(multiply_add)(0.5F);
    best = std::max(best, count / (omp_get_wtime() - start));
  }
  return best;
}

}  // namespace warmstart::bench
#endif
