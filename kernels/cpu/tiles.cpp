// The ReLU step with one neuron a lane. A tile finishes its update and takes the next forward pass
// while its weights are in cache. Highway includes this file once for each instruction set.
#include "kernels/cpu/tiles.hpp"

#include <algorithm>

#include "kernels/cpu/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/tiles.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace warmstart::kernels::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Works on a strip of a tile, two vectors of neurons wide.
template <class T>
class Strips {
 public:
  explicit Strips(const TileRun<T>& run)
      : run_(run),
        count_(run.inputs->count),
        gated_(run.scratch),
        weights_(gated_ + kGateBlock * kTile),
        sums_(weights_ + std::int64_t{run.dim} * kTile) {}

  void run() {
    std::fill_n(sums_, std::int64_t{count_} * kLanes, T{0});
    for (std::int64_t tile = 0; tile < run_.tiles; ++tile) {
      const std::int64_t first = tile * run_.dim * kTile;
      std::uint32_t* gates = run_.gates == nullptr ? nullptr : run_.gates + tile * count_;
      const T* gains = run_.gains + tile * kTile;
      if (gates != nullptr) {
        for (int r = 0; r < kTile; r += kWidth) update(gates, r, gains + r, run_.moves + first + r);
        std::fill_n(gates, count_, 0);
      }
      for (int r = 0; r < kTile; r += kWidth) {
        forward(run_.start + first + r, run_.moves + first + r, gains + r, gates, r);
      }
    }
    for (std::int64_t i = 0; i < count_; ++i) {
      run_.outputs[i] = hn::GetLane(hn::SumOfLanes(Tag(), hn::Load(Tag(), sums_ + i * kLanes)));
    }
  }

 private:
  using Tag = hn::CappedTag<T, kTile / 2>;
  using Vec = hn::Vec<Tag>;
  static constexpr int kLanes = static_cast<int>(hn::MaxLanes(Tag()));
  static constexpr int kWidth = 2 * kLanes;

  /// Calls sink(row, left, right) with the two vectors of sum_j a[row][j] strip[j], for the rows
  /// from `row` on. Six rows at a time fill the sixteen registers of AVX2.
  template <int kRows = 6, class Sink>
  static HWY_INLINE void multiply(const T* a, std::int64_t stride, int rows, const T* strip,
                                  int depth, const Sink& sink, int row = 0) {
    for (; row + kRows <= rows; row += kRows) {
      Vec sums[kRows][2];
#pragma GCC unroll 6
      for (int o = 0; o < kRows; ++o) sums[o][0] = sums[o][1] = hn::Zero(Tag());
      const T* top = a + row * stride;
      for (std::int64_t j = 0; j < depth; ++j) {
        const Vec left = hn::Load(Tag(), strip + j * kWidth);
        const Vec right = hn::Load(Tag(), strip + j * kWidth + kLanes);
#pragma GCC unroll 6
        for (int o = 0; o < kRows; ++o) {
          const Vec factor = hn::Set(Tag(), top[o * stride + j]);
          sums[o][0] = hn::MulAdd(factor, left, sums[o][0]);
          sums[o][1] = hn::MulAdd(factor, right, sums[o][1]);
        }
      }
#pragma GCC unroll 6
      for (int o = 0; o < kRows; ++o) sink(std::int64_t{row + o}, sums[o][0], sums[o][1]);
    }
    if constexpr (kRows > 1) {
      multiply<(kRows == 6 ? 4 : kRows / 2)>(a, stride, rows, strip, depth, sink, row);
    }
  }

  /// w -= eta (a / sqrt(m)) sum_i gate_i residual_i x_i, for the strip that starts at `neuron`.
  HWY_NOINLINE void update(const std::uint32_t* gates, int neuron, const T* gains, T* moves) const {
    const hn::RebindToUnsigned<Tag> whole;
    using Bits = hn::TFromD<decltype(whole)>;
    Bits masks[kWidth];
    T rates[kWidth];
    for (int r = 0; r < kWidth; ++r) {
      masks[r] = Bits{1} << (neuron + r);
      rates[r] = -run_.step_size * gains[r];
    }
    const auto add = [&](std::int64_t k, Vec left, Vec right) HWY_ATTR {
      for (const int lane : {0, kLanes}) {
        T* move = moves + k * kTile + lane;
        const Vec rate = hn::LoadU(Tag(), rates + lane);
        hn::StoreU(hn::MulAdd(rate, lane == 0 ? left : right, hn::LoadU(Tag(), move)), Tag(), move);
      }
    };
    T* gated = gated_;
    const T* residuals = run_.residuals;
    for (int first = 0; first < count_; first += kGateBlock) {
      const int block = std::min(kGateBlock, count_ - first);
      for (int i = 0; i < block; ++i) {
        const auto word = hn::Set(whole, gates[first + i]);
        const Vec residual = hn::Set(Tag(), residuals[first + i]);
        for (const int lane : {0, kLanes}) {
          const auto open =
              hn::RebindMask(Tag(), hn::TestBit(word, hn::LoadU(whole, masks + lane)));
          hn::Store(hn::IfThenElseZero(open, residual), Tag(), gated + i * kWidth + lane);
        }
      }
      multiply(run_.inputs->by_coordinate.data() + first, run_.inputs->padded_count, run_.dim,
               gated, block, add);
    }
  }

  static HWY_INLINE std::uint32_t open_gates(Vec inputs) {
    std::uint8_t bytes[8] = {};
    hn::StoreMaskBits(Tag(), hn::Ge(inputs, hn::Zero(Tag())), bytes);
    return kLanes > 8 ? bytes[0] | std::uint32_t{bytes[1]} << 8 : bytes[0];
  }

  HWY_NOINLINE void forward(const T* start, const T* moves, const T* gains, std::uint32_t* gates,
                            int neuron) const {
    for (std::int64_t k = 0; k < run_.dim; ++k) {
      for (const int lane : {0, kLanes}) {
        const std::int64_t at = k * kTile + lane;
        hn::Store(hn::Add(hn::LoadU(Tag(), start + at), hn::LoadU(Tag(), moves + at)), Tag(),
                  weights_ + k * kWidth + lane);
      }
    }
    T* sums = sums_;
    const auto finish = [=](std::int64_t i, Vec left, Vec right) HWY_ATTR {
      if (gates != nullptr) gates[i] |= (open_gates(left) | open_gates(right) << kLanes) << neuron;
      Vec sum = hn::Load(Tag(), sums + i * kLanes);
      sum = hn::MulAdd(hn::Max(left, hn::Zero(Tag())), hn::LoadU(Tag(), gains), sum);
      sum = hn::MulAdd(hn::Max(right, hn::Zero(Tag())), hn::LoadU(Tag(), gains + kLanes), sum);
      hn::Store(sum, Tag(), sums + i * kLanes);
    };
    multiply(run_.inputs->by_sample.data(), run_.inputs->padded_dim, count_, weights_, run_.dim,
             finish);
  }

  TileRun<T> run_;
  int count_;
  T* gated_;    // [sample][neuron]: the residual where the gate is open
  T* weights_;  // [coordinate][neuron]
  T* sums_;     // [sample][lane]
};

void run_float(const TileRun<float>& run) { Strips<float>(run).run(); }
void run_double(const TileRun<double>& run) { Strips<double>(run).run(); }

// Here so that it is compiled with the processor's own instruction for counting bits.
void count_shared_bits(const std::uint64_t* rows, int words, int i, double* counts) {
  const std::uint64_t* own = rows + std::int64_t{i} * words;
  for (std::int64_t j = 0; j <= i; ++j) {
    std::int64_t shared = 0;
#pragma GCC unroll 4
    for (int w = 0; w < words; ++w) shared += __builtin_popcountll(own[w] & rows[j * words + w]);
    counts[j] += static_cast<double>(shared);
  }
}

}  // namespace warmstart::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace warmstart::kernels::cpu {

HWY_EXPORT(run_float);
HWY_EXPORT(run_double);
HWY_EXPORT(count_shared_bits);

TileKernels tile_kernels(std::int64_t target) {
  return {for_target(HWY_DISPATCH_TABLE(run_float), target),
          for_target(HWY_DISPATCH_TABLE(run_double), target),
          for_target(HWY_DISPATCH_TABLE(count_shared_bits), target)};
}

}  // namespace warmstart::kernels::cpu
#endif
