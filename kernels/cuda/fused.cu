// The fused path, for a short table of small shapes. A thread takes a sample from Philox bits to
// its factors in registers, and its warp multiplies them on tensor cores through shared memory.
// Nothing per sample reaches device memory.
#include <algorithm>
#include <array>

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

/// The host waits for the device only to report this many samples, and at the end.
constexpr std::uint64_t kSamplesPerReport = 1 << 28;

/// A thread takes at least this many samples if it can, since its flush costs as much as several.
constexpr int kFewestSteps = 32;

/// 16 factors of 32 samples, two factors to a row. The padding keeps the 16-byte loads free of bank
/// conflicts.
using Tile = float[8][2 * kWarp + 4];

struct alignas(8) Pair {
  float top, bottom;
};

/// A kLeft x kRight product summed over a warp's samples, spread over its lanes' registers.
template <int kLeft, int kRight>
struct WarpProduct {
  static constexpr int kDown = (kLeft + 15) / 16;
  static constexpr int kAcross = (kRight + 7) / 8;
  static_assert(kRight <= 16, "the right factors must fit one tile");

  /// Lane 4g + t multiplies the samples 16h + 4t + j, for h < 2 and j < 4, not those that the
  /// fragment layout names. Both factors are permuted alike, so the sum is the same. Left factors g
  /// and g + 8 alternate in a row, so that one load puts a fragment into the four neighbouring
  /// registers that mma needs. Stale values in the tile reach only padding.
  WS_INLINE void add(const float* left, const float* right, Tile& tile, int lane) {
    const float* own = &tile[lane / 4][lane % 4 * 8];
    const int place = lane % 16 / 4 * 8 + lane / 16 * 4 + lane % 4;
    Four<float> b[kAcross][2];
    sync_warp();
    WS_UNROLL
    for (int n = 0; n < kRight; ++n) tile[n % 8][n / 8 * kWarp + place] = right[n];
    sync_warp();
    WS_UNROLL
    for (int i = 0; i < 2 * kAcross; ++i)
      b[i / 2][i % 2] = load_four(own + i / 2 * kWarp + i % 2 * 4);
    WS_UNROLL
    for (int m = 0; m < kDown; ++m) {
      sync_warp();
      WS_UNROLL
      for (int i = 16 * m; i < 16 * m + 8; ++i) {
        if (i < kLeft)
          *reinterpret_cast<Pair*>(&tile[i % 8][2 * lane]) = {left[i],
                                                              left[i + 8 < kLeft ? i + 8 : i]};
      }
      sync_warp();
      WS_UNROLL
      for (int k = 0; k < 4; ++k) {
        const Four<float> a = load_four(own + k / 2 * kWarp + k % 2 * 4);
        WS_UNROLL
        for (int n = 0; n < kAcross; ++n) {
          const float* two = b[n][k / 2].at + k % 2 * 2;
          sums[m * kAcross + n].add(a.at[0], a.at[1], a.at[2], a.at[3], two[0], two[1]);
        }
      }
    }
  }

  /// Adds the product to the warp's float64 sums. Each entry is one lane's.
  WS_INLINE void flush(double* out, Tile& /*tile*/, int lane) const {
    WS_UNROLL
    for (int slot = 0; slot < 4 * kDown * kAcross; ++slot) {
      const int m = slot / (4 * kAcross) * 16 + slot % 4 / 2 * 8 + lane / 4;
      const int n = slot / 4 % kAcross * 8 + lane % 4 * 2 + slot % 2;
      const float sum = sums[slot / 4].get(slot % 4);
      if (m < kLeft && n < kRight) out[m * kRight + n] += sum;
    }
  }

  Accumulator sums[kDown * kAcross];
};

/// The same for a thread's own samples, in true float32. kLower keeps a square's lower triangle.
template <int kLeft, int kRight, bool kLower = false>
struct ThreadProduct {
  static constexpr int kSlots = kLeft * kRight;

  WS_INLINE void add(const float* left, const float* right, Tile& /*tile*/, int /*lane*/) {
    WS_UNROLL
    for (int i = 0; i < kSlots; ++i) {
      if (!kLower || i % kRight <= i / kRight) {
        sums[i] = mul_add(left[i / kRight], right[i % kRight], sums[i]);
      }
    }
  }

  /// Sixteen entries at a time cross the tile, where one lane adds up each.
  WS_INLINE void flush(double* out, Tile& tile, int lane) const {
    WS_UNROLL
    for (int first = 0; first < kSlots; first += 16) {
      sync_warp();
      WS_UNROLL
      for (int i = 0; i < 16; ++i) {
        if (first + i < kSlots) tile[i % 8][i / 8 * kWarp + lane] = sums[first + i];
      }
      sync_warp();
      if (lane >= 16 || first + lane >= kSlots) continue;
      double total = out[first + lane];
      WS_UNROLL
      for (int i = 0; i < kWarp; i += 4) {
        const Four<float> v = load_four(&tile[lane % 8][lane / 8 * kWarp + i]);
        total += (v.at[0] + v.at[1]) + (v.at[2] + v.at[3]);
      }
      out[first + lane] = total;
    }
  }

  float sums[kSlots] = {};
};

/// Stands for a product that a job does not need.
struct NoProduct {
  WS_INLINE static void flush(double* /*out*/, Tile& /*tile*/, int /*lane*/) {}
};

/// A Hessian has frozen means here. A gradient is always by all parameters, which costs little.
template <int kDim, int kLatent, int kModes, bool kHessian, bool kControl>
struct Fused {
  static constexpr bool kTensorCores = kLatent > 1;
  static constexpr Plan plan() {
    return Plan({kDim, kLatent, kModes, kModes, false, !kHessian, kHessian, false, kControl},
                1 << 20);
  }

  template <bool kNeeded, int kLeft, int kRight>
  using Bulk = std::conditional_t<
      kNeeded,
      std::conditional_t<kTensorCores, WarpProduct<kLeft, kRight>, ThreadProduct<kLeft, kRight>>,
      NoProduct>;

  /// A thread's float32 sums.
  struct Sums {
    ThreadProduct<1, 1> loss;
    std::conditional_t<kHessian, NoProduct, ThreadProduct<kModes * kLatent, 1>> by_means;
    ThreadProduct<kDim, kLatent> gradient;
    ThreadProduct<kLatent, kLatent, true> gg;
    Bulk<kHessian && kControl, kDim, kDim + kLatent> gaps;
    Bulk<kHessian, SumLayout::xx_row(kDim), tri(kLatent)> xx_s;
    Bulk<kHessian, SumLayout::yx_row(kDim, kLatent), tri(kLatent)> yx_j;

    /// `out` is laid out by SumLayout.
    WS_INLINE void flush(double* out, Tile& tile, int lane) const {
      constexpr SumLayout kLayout(plan().shape);
      loss.flush(out + SumLayout::loss, tile, lane);
      by_means.flush(out + SumLayout::p, tile, lane);
      gradient.flush(out + kLayout.gradient, tile, lane);
      gg.flush(out + kLayout.gg, tile, lane);
      gaps.flush(out + kLayout.gaps, tile, lane);
      xx_s.flush(out + kLayout.xx_s, tile, lane);
      yx_j.flush(out + kLayout.yx_j, tile, lane);
    }
  };

  /// Passed by value, so that the constants are operands straight from the parameter bank.
  struct Parameters {
    Settings<float> settings;
    float table[plan().slots.size];
  };

  /// As add_control() of the staged plan.
  template <class Column>
  WS_INLINE static void take_control(const Context<float>& in, Column& col, const float* v,
                                     Sums& sums, Tile& tile, int lane) {
    constexpr ControlRows kRows = plan().rows.control;
    ControlStage{}(in, col, 0);
    sums.gradient.add(v + kRows.y, v + kRows.w_g, tile, lane);
    sums.gg.add(v + kRows.g, v + kRows.w_gg, tile, lane);
    if constexpr (kHessian) {
      WS_UNROLL
      for (int i = 0; i < kDim + kLatent; ++i) {
        col.set_operand(kRows.w_gaps + i, v[kRows.w_gaps + i]);
        if (i < kDim) col.set_operand(kRows.levers + i, v[kRows.levers + i]);
      }
      sums.gaps.add(v + kRows.levers, v + kRows.w_gaps, tile, lane);
    }
  }

  WS_INLINE static void add_sample(const Parameters& parameters, std::uint64_t index, bool live,
                                   Sums& sums, Tile& tile, int lane) {
    constexpr Plan kPlan = plan();
    constexpr Rows kRows = kPlan.rows;
    const Context<float> in{kPlan, parameters.settings, parameters.table};
    float v[kRows.size];  // every index is a constant after unrolling, so these are registers
    ThreadColumn<float, float*, kTensorCores ? Multiplier::kMma : Multiplier::kPlain> col(v, index,
                                                                                          live);

    if (in.settings.sobol != nullptr) {
      draw_sobol(in, col);
    } else {
      draw(in, col);
    }
    ResidualStage{}(in, col, 0);
    sums.gradient.add(v + kRows.y, v + kRows.w_g, tile, lane);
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
    }
    // Any earlier, the control would make the largest shape spill its registers.
    if constexpr (kControl) take_control(in, col, v, sums, tile, lane);
    sums.gradient.add(v + kRows.x, v + kRows.w_jq, tile, lane);
    sums.loss.add(v + kRows.totals + SumLayout::loss, v + kRows.weight, tile, lane);
    if constexpr (!kHessian) {
      WS_UNROLL
      for (int k = 0; k < kModes; ++k) {
        mode_gradient(in, col, k);
        if constexpr (kControl) fixed_mode(in, col, k);
      }
      sums.by_means.add(v + kRows.totals + SumLayout::p, v + kRows.weight, tile, lane);
    }
  }
};

/// The ranges of one launch, which get equally many blocks.
struct FusedRanges {
  Range ranges[kMostRanges];
  unsigned blocks;
};

/// `out` holds the sums of each warp in turn. A range's threads all make the same steps, since mma
/// needs the whole warp.
template <class F>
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
      F::add_sample(parameters, range.first + offset, offset < range.count, sums,
                    tiles[threadIdx.x / kWarp], lane);
      offset += threads;
    }
    const std::size_t warp = blockIdx.x * kBlockWarps + threadIdx.x / kWarp;
    constexpr std::int64_t kSize = SumLayout(F::plan().shape).size;
    sums.flush(out + warp * kSize, tiles[threadIdx.x / kWarp], lane);
  }
}

/// Adds what the kernel summed to the request's sums. The job may want fewer means, or none.
void add_to_request(const std::vector<double>& found, const SumLayout& planned,
                    const Request& request) {
  const SumLayout layout(request.job.shape);
  for (std::size_t b = 0; b < request.ranges.size(); ++b) {
    const double* in = &found[b * planned.size];
    double* sums = &request.sums[b * layout.size];
    for (std::int64_t i = 0; i < layout.size; ++i)
      sums[i] += in[i < layout.gradient ? i : i - layout.gradient + planned.gradient];
  }
}

template <class F>
void run_fused(Resources& device, const Request& request) {
  const Tables<float> tables(request.job, F::plan());
  typename F::Parameters parameters{device.upload_settings(request.job, tables), {}};
  std::copy(tables.constants.begin(), tables.constants.end(), parameters.table);
  const auto kernel = add_fused<F>;
  int resident = 0;
  check(resident_blocks(kernel, kBlockThreads, &resident), "size the fused kernel");
  const auto room = static_cast<unsigned>(resident * device.multiprocessors);

  // A range's own count decides its blocks, and so its bits.
  const auto blocks_for = [&](const Range& range) {
    return static_cast<unsigned>(
        std::clamp<std::uint64_t>(range.count / (kBlockThreads * kFewestSteps), 1, room));
  };
  const SumLayout planned(F::plan().shape);
  std::vector<double> found(request.ranges.size() * planned.size);
  auto* result = device.result.reserve<double>(found.size());
  std::uint64_t queued = 0;
  std::uint64_t reported = 0;
  const auto report = [&] {
    reported = queued;
    if (request.progress) request.progress(reported);
  };
  for (std::span<const Range> next = request.ranges; !next.empty();) {
    FusedRanges work{{}, blocks_for(next[0])};
    const int most =
        std::min<std::int64_t>({kMostRanges, std::ssize(next), 4 * room / work.blocks});
    int count = 1;
    while (count < most && blocks_for(next[count]) == work.blocks) ++count;
    const std::uint64_t longest = std::ranges::max(next.first(count), {}, &Range::count).count;
    const std::uint64_t part = std::uint64_t{work.blocks} * kBlockThreads * kStepsPerLaunch;
    const Totals warps =
        zero_totals(device.partial, count, work.blocks * kBlockWarps, planned.size);
    for (std::uint64_t start = 0; start < longest; start += part) {
      if (queued - reported >= kSamplesPerReport) {
        wait();
        report();
      }
      for (int b = 0; b < count; ++b) {
        work.ranges[b] = {next[b].first + start,
                          std::min(part, next[b].count - std::min(start, next[b].count))};
        queued += work.ranges[b].count;
      }
      check(launch(kernel, {dim3(count * work.blocks), dim3(kBlockThreads)}, parameters, work,
                   warps.values),
            "launch the fused kernel");
    }
    add_groups(device, warps, count, result + (request.ranges.size() - next.size()) * planned.size);
    next = next.subspan(count);
  }
  download(result, std::span(found));
  add_to_request(found, planned, request);
  report();
}

/// Runs the job if it has this D and d, and at most these modes.
template <int kDim, int kLatent, int kModes>
bool try_shape(Resources& device, const Request& request) {
  const Shape& s = request.job.shape;
  if (s.dim != kDim || s.latent != kLatent || std::max(s.modes, s.teacher_modes) > kModes)
    return false;
  constexpr std::array kRuns{run_fused<Fused<kDim, kLatent, kModes, false, false>>,
                             run_fused<Fused<kDim, kLatent, kModes, false, true>>,
                             run_fused<Fused<kDim, kLatent, kModes, true, false>>,
                             run_fused<Fused<kDim, kLatent, kModes, true, true>>};
  kRuns[(s.hessian ? 2 : 0) + (s.control ? 1 : 0)](device, request);
  return true;
}

}  // namespace

bool try_fused(Resources& device, const Request& request) {
  const Job& job = request.job;
  const Shape& s = job.shape;
  if (job.double_precision || (s.hessian && s.free_means) || s.tangent || s.points || !s.simple() ||
      !job.draws.empty()) {
    return false;
  }
  return try_shape<1, 1, 2>(device, request) || try_shape<2, 1, 2>(device, request) ||
         try_shape<2, 1, 8>(device, request) || try_shape<4, 2, 4>(device, request) ||
         try_shape<8, 5, 5>(device, request);
}

}  // namespace warmstart::kernels::gpu
