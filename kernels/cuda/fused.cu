// The fused path, for a short table of small shapes. A thread takes a sample from Philox bits to
// its factors in registers, and its warp multiplies them on tensor cores through shared memory.
// Nothing per sample reaches device memory.
#include <algorithm>

#include "kernels/cuda/paths.cuh"
#include "kernels/cuda/thread.cuh"

namespace warmstart::kernels::gpu {
namespace {

constexpr int kWarp = 32;
constexpr int kBlockWarps = 4;
constexpr int kBlockThreads = kWarp * kBlockWarps;

/// Samples that a thread adds in float32 before a flush to float64. A tensor-core accumulator,
/// which truncates as it adds, then holds 2,048.
constexpr int kStepsPerFlush = 64;
constexpr int kStepsPerLaunch = 256 * kStepsPerFlush;

/// 16 factors of 32 samples. Rows of 36 keep the 16-byte loads free of bank conflicts.
using Tile = float[16][36];

WS_INLINE void load_eight(const float* from, float (&to)[8]) {
  WS_UNROLL
  for (int half = 0; half < 8; half += 4) {
    const float4 values = *reinterpret_cast<const float4*>(from + half);
    to[half] = values.x;
    to[half + 1] = values.y;
    to[half + 2] = values.z;
    to[half + 3] = values.w;
  }
}

/// A kLeft x kRight product summed over a warp's samples, spread over its lanes' registers.
template <int kLeft, int kRight>
struct WarpProduct {
  static constexpr int kDown = (kLeft + 15) / 16;
  static constexpr int kAcross = (kRight + 7) / 8;
  static constexpr int kSlots = kDown * kAcross * 4;
  static_assert(kRight <= 16, "the right factors must fit one tile");

  /// Which entry of the product a lane's slot holds, or -1 for padding.
  static int entry(int slot, int lane) {
    const int m = slot / (4 * kAcross) * 16 + slot % 4 / 2 * 8 + lane / 4;
    const int n = slot / 4 % kAcross * 8 + lane % 4 * 2 + slot % 2;
    return m < kLeft && n < kRight ? m * kRight + n : -1;
  }

  /// A lane loads 8 consecutive samples, not those that the fragment layout names. Both factors are
  /// permuted alike, so the sum is the same. Stale rows of the tile reach only padding.
  WS_INLINE void add(const float* left, const float* right, Tile& tile, int lane) {
    const int row = lane / 4;
    const int sample = lane % 4 * 8;
    float b[kAcross][8];
    sync_warp();
    WS_UNROLL
    for (int n = 0; n < kRight; ++n) tile[n][lane] = right[n];
    sync_warp();
    WS_UNROLL
    for (int n = 0; n < kAcross; ++n) load_eight(&tile[8 * n + row][sample], b[n]);
    WS_UNROLL
    for (int m = 0; m < kDown; ++m) {
      sync_warp();
      WS_UNROLL
      for (int i = 0; i < 16; ++i) {
        if (16 * m + i < kLeft) tile[i][lane] = left[16 * m + i];
      }
      sync_warp();
      float top[8];
      float bottom[8];
      load_eight(&tile[row][sample], top);
      load_eight(&tile[row + 8][sample], bottom);
      WS_UNROLL
      for (int k = 0; k < 8; k += 2) {
        WS_UNROLL
        for (int n = 0; n < kAcross; ++n) {
          mma(sums[m * kAcross + n], top[k], bottom[k], top[k + 1], bottom[k + 1], b[n][k],
              b[n][k + 1]);
        }
      }
    }
  }

  WS_INLINE float slot(int index) const { return sums[index / 4][index % 4]; }

  float sums[kDown * kAcross][4] = {};
};

/// The same for a thread's own samples, in true float32. kLower keeps a square's lower triangle.
template <int kLeft, int kRight, bool kLower = false>
struct ThreadProduct {
  static constexpr int kSlots = kLeft * kRight;

  static int entry(int slot, int /*lane*/) { return slot; }

  WS_INLINE void add(const float* left, const float* right, Tile& /*tile*/, int /*lane*/) {
    WS_UNROLL
    for (int i = 0; i < kSlots; ++i) {
      if (!kLower || i % kRight <= i / kRight) {
        sums[i] = mul_add(left[i / kRight], right[i % kRight], sums[i]);
      }
    }
  }

  WS_INLINE float slot(int index) const { return sums[index]; }

  float sums[kSlots] = {};
};

template <int kDim, int kLatent, int kModes>
struct Fused {
  static constexpr bool kTensorCores = kLatent > 1;
  static constexpr Plan plan() { return Plan({kDim, kLatent, kModes, kModes}, 1 << 20); }

  template <int kLeft>
  using Bulk =
      std::conditional_t<kTensorCores, WarpProduct<kLeft, tri(kLatent)>, ThreadProduct<kLeft, 1>>;

  /// A thread's float32 sums.
  struct Sums {
    ThreadProduct<SumLayout::p, 1> totals;
    ThreadProduct<kDim, kLatent> gradient;
    ThreadProduct<kLatent, kLatent, true> gg;
    Bulk<SumLayout::xx_row(kDim)> xx_s;
    Bulk<SumLayout::yx_row(kDim, kLatent)> yx_j;
  };
  static constexpr int kSlots = sizeof(Sums) / sizeof(float);

  /// Passed by value, so that the constants are operands straight from the parameter bank.
  struct Parameters {
    Settings<float> settings;
    float table[plan().slots.size];
  };

  template <bool kSobol>
  WS_INLINE static void add_sample(const Parameters& parameters, std::uint64_t index, bool live,
                                   Sums& sums, Tile& tile, int lane) {
    constexpr Plan kPlan = plan();
    constexpr Rows kRows = kPlan.rows;
    const Context<float> in{kPlan, parameters.settings, parameters.table};
    float v[kRows.size];  // every index is a constant after unrolling, so these are registers
    ThreadColumn<float, float*, kTensorCores ? Multiplier::kMma : Multiplier::kPlain> col(v, index,
                                                                                          live);

    if constexpr (kSobol) {
      draw_sobol(in, col);
    } else {
      draw(in, col);
    }
    ResidualStage{}(in, col, 0);
    sums.gradient.add(v + kRows.y, v + kRows.w_g, tile, lane);
    sums.gradient.add(v + kRows.x, v + kRows.w_jq, tile, lane);
    sums.gg.add(v + kRows.g, v + kRows.w_g, tile, lane);
    WS_UNROLL
    for (int a = 0; a < kLatent; ++a) posterior_spread(in, col, a);
    WS_UNROLL
    for (int a = 0; a < kLatent; ++a) CurvatureStage{}(in, col, a);
    sums.totals.add(v + kRows.totals, v + kRows.weight, tile, lane);
    WS_UNROLL
    for (int i = 0; i < kDim; ++i) expand(in, col, 0, i);
    sums.xx_s.add(v + kRows.xx, v + kRows.w_s, tile, lane);
    sums.yx_j.add(v + kRows.yx, v + kRows.w_j, tile, lane);
  }
};

/// Adds a product's slots to a lane's float64 sums, and moves on to the next product's.
template <class Part>
WS_INLINE void flush(const Part& part, double*& out) {
  WS_UNROLL
  for (int slot = 0; slot < Part::kSlots; ++slot, out += kWarp) *out += part.slot(slot);
}

/// The reverse on the host: from [slot][lane] to the product's own layout.
template <class Part>
void scatter(const Part& /*part*/, const double*& in, double* sums) {
  for (int slot = 0; slot < Part::kSlots; ++slot) {
    for (int lane = 0; lane < kWarp; ++lane, ++in) {
      if (const int entry = Part::entry(slot, lane); entry >= 0) sums[entry] += *in;
    }
  }
}

/// `out` is [warp][slot][lane]. Every thread makes `steps` steps, since mma needs the whole warp.
template <class F, bool kSobol>
__global__ void __launch_bounds__(kBlockThreads)
    add_fused(const __grid_constant__ typename F::Parameters parameters, Range range, int steps,
              double* out) {
  __shared__ __align__(16) Tile tiles[kBlockWarps];
  const unsigned thread = blockIdx.x * kBlockThreads + threadIdx.x;
  const int lane = static_cast<int>(thread % kWarp);
  std::uint64_t offset = thread;
  for (int start = 0; start < steps; start += kStepsPerFlush) {
    typename F::Sums sums;
    for (int step = start; step < steps && step < start + kStepsPerFlush; ++step) {
      F::template add_sample<kSobol>(parameters, range.first + offset, offset < range.count, sums,
                                     tiles[threadIdx.x / kWarp], lane);
      offset += std::uint64_t{gridDim.x} * kBlockThreads;
    }
    double* own = out + std::size_t{thread / kWarp} * F::kSlots * kWarp + lane;
    flush(sums.totals, own);
    flush(sums.gradient, own);
    flush(sums.gg, own);
    flush(sums.xx_s, own);
    flush(sums.yx_j, own);
  }
}

/// Adds the warps' sums in two levels, so that no thread has a long list.
template <class F>
void collect(Resources& device, const double* out, std::int64_t warps, double* sums) {
  constexpr std::int64_t kLength = std::int64_t{F::kSlots} * kWarp;
  constexpr std::int64_t kGroups = 64;
  auto* groups = device.totals.reserve<double>(kGroups * kLength);
  clear(groups, kGroups * kLength);
  fold<double>({out, 1, warps, kLength, groups, kGroups, kLength});
  const std::vector<double> total = totals_on_host(device, groups, 1, kGroups, kLength);

  const SumLayout layout(F::plan().shape);
  const typename F::Sums parts;
  const double* in = total.data();
  scatter(parts.totals, in, sums);
  scatter(parts.gradient, in, sums + layout.gradient);
  scatter(parts.gg, in, sums + layout.gg);
  scatter(parts.xx_s, in, sums + layout.xx_s);
  scatter(parts.yx_j, in, sums + layout.yx_j);
}

/// Runs the job if F has its D and d, and at least its modes.
template <class F>
bool try_shape(Resources& device, const Request& request) {
  constexpr Plan kPlan = F::plan();
  const Shape& shape = request.job.shape;
  if (shape.dim != kPlan.shape.dim || shape.latent != kPlan.shape.latent ||
      std::max(shape.modes, shape.teacher_modes) > kPlan.shape.modes) {
    return false;
  }
  const Tables<float> tables(request.job, kPlan);
  typename F::Parameters parameters{device.upload_settings(request.job, tables), {}};
  std::copy(tables.constants.begin(), tables.constants.end(), parameters.table);
  const auto kernel = request.job.sobol.empty() ? add_fused<F, false> : add_fused<F, true>;
  int resident = 0;
  check(resident_blocks(kernel, kBlockThreads, &resident), "size the fused kernel");

  std::uint64_t done = 0;
  for (std::size_t b = 0; b < request.ranges.size(); ++b) {
    const Range& range = request.ranges[b];
    if (range.count == 0) continue;
    const std::uint64_t blocks = std::min<std::uint64_t>((range.count - 1) / kBlockThreads + 1,
                                                         1ULL * resident * device.multiprocessors);
    const std::uint64_t threads = blocks * kBlockThreads;
    auto* out = device.partial.reserve<double>(threads * F::kSlots);
    clear(out, threads * F::kSlots);
    for (std::uint64_t start = 0; start < range.count; start += threads * kStepsPerLaunch) {
      const Range part{range.first + start,
                       std::min(threads * kStepsPerLaunch, range.count - start)};
      check(launch(kernel, dim3(static_cast<unsigned>(blocks)), dim3(kBlockThreads), parameters,
                   part, static_cast<int>((part.count - 1) / threads + 1), out),
            "launch the fused kernel");
      check(cudaDeviceSynchronize(), "run the fused kernel");
      done += part.count;
      if (request.progress) request.progress(done);
    }
    collect<F>(device, out, static_cast<std::int64_t>(blocks * kBlockWarps),
               request.sums.data() + b * SumLayout(shape).size);
  }
  return true;
}

}  // namespace

bool try_fused(Resources& device, const Request& request) {
  const Job& job = request.job;
  if (job.double_precision || !job.shape.hessian || job.shape.free_means || job.shape.points ||
      !job.draws.empty()) {
    return false;
  }
  return try_shape<Fused<1, 1, 2>>(device, request) || try_shape<Fused<2, 1, 2>>(device, request) ||
         try_shape<Fused<2, 1, 8>>(device, request) || try_shape<Fused<4, 2, 4>>(device, request) ||
         try_shape<Fused<8, 5, 5>>(device, request);
}

}  // namespace warmstart::kernels::gpu
