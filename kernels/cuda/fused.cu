// The fused path, for a short table of small shapes. A thread takes a sample from Philox bits to
// its factors in registers, and its warp multiplies them on tensor cores through shared memory.
// Nothing per sample reaches device memory.
#include <algorithm>

#include "kernels/cuda/paths.cuh"
#include "kernels/cuda/thread.cuh"

namespace warmstart::kernels::gpu {
namespace {

constexpr int kBlockWarps = 4;
constexpr int kBlockThreads = kWarp * kBlockWarps;

/// Samples that a thread adds in float32 before a flush to float64. A tensor-core accumulator,
/// which truncates as it adds, then holds 2,048.
constexpr int kStepsPerFlush = 64;
constexpr int kStepsPerLaunch = 256 * kStepsPerFlush;

/// A thread takes at least this many samples if it can, since its flush costs as much as several.
constexpr int kFewestSteps = 32;

/// 16 factors of 32 samples. Rows of 36 keep the 16-byte loads free of bank conflicts.
using Tile = float[16][36];

WS_INLINE void load_eight(const float* from, float (&to)[8]) {
  WS_UNROLL
  for (int half = 0; half < 8; half += 4) {
    const Four<float> values = load_four(from + half);
    WS_UNROLL
    for (int i = 0; i < 4; ++i) to[half + i] = values.at[i];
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
          sums[m * kAcross + n].add(top[k], bottom[k], top[k + 1], bottom[k + 1], b[n][k],
                                    b[n][k + 1]);
        }
      }
    }
  }

  WS_INLINE float slot(int index) const { return sums[index / 4].get(index % 4); }

  Accumulator sums[kDown * kAcross];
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

/// Stands for a product that a job does not need.
struct NoProduct {
  static constexpr int kSlots = 0;
  static int entry(int /*slot*/, int /*lane*/) { return -1; }
  WS_INLINE static float slot(int /*index*/) { return 0; }
};

/// A Hessian has frozen means here. A gradient is always by all parameters, which costs little.
template <int kDim, int kLatent, int kModes, bool kHessian>
struct Fused {
  static constexpr bool kTensorCores = kLatent > 1;
  static constexpr Plan plan() {
    return Plan({kDim, kLatent, kModes, kModes, false, !kHessian, kHessian}, 1 << 20);
  }

  template <int kLeft>
  using Bulk = std::conditional_t<
      kHessian,
      std::conditional_t<kTensorCores, WarpProduct<kLeft, tri(kLatent)>, ThreadProduct<kLeft, 1>>,
      NoProduct>;

  /// A thread's float32 sums.
  struct Sums {
    ThreadProduct<SumLayout(plan().shape).gradient, 1> totals;
    ThreadProduct<kDim, kLatent> gradient;
    ThreadProduct<kLatent, kLatent, true> gg;
    Bulk<SumLayout::xx_row(kDim)> xx_s;
    Bulk<SumLayout::yx_row(kDim, kLatent)> yx_j;
  };
  static constexpr int kSlots = decltype(Sums::totals)::kSlots + decltype(Sums::gradient)::kSlots +
                                decltype(Sums::gg)::kSlots + decltype(Sums::xx_s)::kSlots +
                                decltype(Sums::yx_j)::kSlots;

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
    if constexpr (kHessian) {
      WS_UNROLL
      for (int a = 0; a < kLatent; ++a) posterior_spread(in, col, a);
      WS_UNROLL
      for (int a = 0; a < kLatent; ++a) CurvatureStage{}(in, col, a);
      WS_UNROLL
      for (int i = 0; i < kDim; ++i) expand(in, col, 0, i);
      sums.xx_s.add(v + kRows.xx, v + kRows.w_s, tile, lane);
      sums.yx_j.add(v + kRows.yx, v + kRows.w_j, tile, lane);
    } else {
      v[kRows.totals + SumLayout::influence] = v[kRows.totals + SumLayout::influence_sq] = 0;
      WS_UNROLL
      for (int k = 0; k < kModes; ++k) mode_gradient(in, col, k);
    }
    sums.totals.add(v + kRows.totals, v + kRows.weight, tile, lane);
  }
};

/// Adds a product's slots to a lane's float64 sums, and moves on to the next product's.
template <class Part>
WS_INLINE void flush(const Part& part, double*& out) {
  WS_UNROLL
  for (int slot = 0; slot < Part::kSlots; ++slot, out += kWarp) *out += part.slot(slot);
}

/// The reverse on the host: from [slot][lane] to the first `count` entries of the product.
template <class Part>
void scatter(const Part& /*part*/, const double*& in, double* sums,
             std::int64_t count = Part::kSlots * kWarp) {
  for (int slot = 0; slot < Part::kSlots; ++slot) {
    for (int lane = 0; lane < kWarp; ++lane, ++in) {
      if (const int entry = Part::entry(slot, lane); entry >= 0 && entry < count)
        sums[entry] += *in;
    }
  }
}

/// The ranges of one launch, which get equally many blocks.
struct FusedRanges {
  Range ranges[kMostRanges];
  unsigned blocks;
};

/// `out` is [warp][slot][lane]. A range's threads all make the same steps, since mma needs the
/// whole warp.
template <class F, bool kSobol>
__global__ void __launch_bounds__(kBlockThreads)
    add_fused(const __grid_constant__ typename F::Parameters parameters,
              const __grid_constant__ FusedRanges work, double* out) {
  __shared__ __align__(16) Tile tiles[kBlockWarps];
  const Range& range = work.ranges[blockIdx.x / work.blocks];
  const unsigned threads = work.blocks * kBlockThreads;
  const int steps = static_cast<int>((range.count + threads - 1) / threads);
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  std::uint64_t offset = blockIdx.x % work.blocks * kBlockThreads + threadIdx.x;
  for (int start = 0; start < steps; start += kStepsPerFlush) {
    typename F::Sums sums;
    for (int step = start; step < steps && step < start + kStepsPerFlush; ++step) {
      F::template add_sample<kSobol>(parameters, range.first + offset, offset < range.count, sums,
                                     tiles[threadIdx.x / kWarp], lane);
      offset += threads;
    }
    const std::size_t warp = blockIdx.x * kBlockWarps + threadIdx.x / kWarp;
    double* own = out + warp * F::kSlots * kWarp + lane;
    flush(sums.totals, own);
    flush(sums.gradient, own);
    flush(sums.gg, own);
    flush(sums.xx_s, own);
    flush(sums.yx_j, own);
  }
}

/// Adds the warps' sums in two levels, so that no thread has a long list.
template <class F>
void collect(Resources& device, const Totals& warps, int ranges, const SumLayout& layout,
             double* sums) {
  const Totals groups =
      zero_totals(device.totals, ranges, std::min<std::int64_t>(warps.groups, 64), warps.length);
  fold<double>({warps.values, ranges, warps.groups, warps.length, groups});
  const std::vector<double> totals = totals_on_host(device, groups, ranges);

  const typename F::Sums parts;
  const double* in = totals.data();
  for (int b = 0; b < ranges; ++b, sums += layout.size) {
    scatter(parts.totals, in, sums, layout.gradient);  // the job may want fewer means, or none
    scatter(parts.gradient, in, sums + layout.gradient);
    scatter(parts.gg, in, sums + layout.gg);
    scatter(parts.xx_s, in, sums + layout.xx_s);
    scatter(parts.yx_j, in, sums + layout.yx_j);
  }
}

template <class F>
void run_fused(Resources& device, const Request& request) {
  const Tables<float> tables(request.job, F::plan());
  typename F::Parameters parameters{device.upload_settings(request.job, tables), {}};
  std::copy(tables.constants.begin(), tables.constants.end(), parameters.table);
  const auto kernel = request.job.sobol.empty() ? add_fused<F, false> : add_fused<F, true>;
  int resident = 0;
  check(resident_blocks(kernel, kBlockThreads, &resident), "size the fused kernel");
  const auto room = static_cast<unsigned>(resident * device.multiprocessors);

  // A range's own count decides its blocks, and so its bits.
  const auto blocks_for = [&](const Range& range) {
    return static_cast<unsigned>(
        std::clamp<std::uint64_t>(range.count / (kBlockThreads * kFewestSteps), 1, room));
  };
  const SumLayout layout(request.job.shape);
  std::uint64_t done = 0;
  for (std::span<const Range> next = request.ranges; !next.empty();) {
    FusedRanges work{{}, blocks_for(next[0])};
    const int most =
        std::min<std::int64_t>({kMostRanges, std::ssize(next), 4 * room / work.blocks});
    int count = 1;
    while (count < most && blocks_for(next[count]) == work.blocks) ++count;
    const std::uint64_t longest = std::ranges::max(next.first(count), {}, &Range::count).count;
    const std::uint64_t part = std::uint64_t{work.blocks} * kBlockThreads * kStepsPerLaunch;
    const Totals warps =
        zero_totals(device.partial, count, work.blocks * kBlockWarps, F::kSlots * kWarp);
    for (std::uint64_t start = 0; start < longest; start += part) {
      for (int b = 0; b < count; ++b) {
        work.ranges[b] = {next[b].first + start,
                          std::min(part, next[b].count - std::min(start, next[b].count))};
        done += work.ranges[b].count;
      }
      check(launch(kernel, {dim3(count * work.blocks), dim3(kBlockThreads)}, parameters, work,
                   warps.values),
            "launch the fused kernel");
      check(cudaDeviceSynchronize(), "run the fused kernel");
      if (request.progress) request.progress(done);
    }
    collect<F>(device, warps, count, layout,
               &request.sums[(request.ranges.size() - next.size()) * layout.size]);
    next = next.subspan(count);
  }
}

/// Runs the job if it has this D and d, and at most these modes.
template <int kDim, int kLatent, int kModes>
bool try_shape(Resources& device, const Request& request) {
  const Shape& s = request.job.shape;
  if (s.dim != kDim || s.latent != kLatent || std::max(s.modes, s.teacher_modes) > kModes)
    return false;
  if (s.hessian) {
    run_fused<Fused<kDim, kLatent, kModes, true>>(device, request);
  } else {
    run_fused<Fused<kDim, kLatent, kModes, false>>(device, request);
  }
  return true;
}

}  // namespace

bool try_fused(Resources& device, const Request& request) {
  const Job& job = request.job;
  const Shape& s = job.shape;
  if (job.double_precision || (s.hessian && s.free_means) || s.tangent || s.points ||
      !job.draws.empty()) {
    return false;
  }
  return try_shape<1, 1, 2>(device, request) || try_shape<2, 1, 2>(device, request) ||
         try_shape<2, 1, 8>(device, request) || try_shape<4, 2, 4>(device, request) ||
         try_shape<8, 5, 5>(device, request);
}

}  // namespace warmstart::kernels::gpu
