// Feeds the tensor cores with left factors that are formed in registers.
//
// There are about D^2 left factors, but only 2D + d rows behind them. A block takes one task and
// one slab, and streams the task's source rows and right factors through shared memory. Each warp
// owns 32 left factors, and each lane computes just those entries that its own fragments hold.
#include "kernels/cuda/moments.cuh"

#include <algorithm>

namespace warmstart::kernels::gpu {
namespace {

/// A warp's share of the product, in tiles of 16 x 8. Seventeen are all of d = 16, and their 136
/// accumulators leave room for no more.
constexpr int kTilesDown = 2;
constexpr int kMostTilesAcross = 17;
static_assert(16 * kTilesDown == kWarp, "FactorList gives each warp 32 factors");

/// A row of shared memory holds two steps of 32 samples, which take turns. Its padding keeps the
/// 16-byte loads free of bank conflicts. The right factors come first, then zeros, then the
/// sources.
constexpr int kRowLength = 2 * kWarp + 4;
constexpr unsigned kRowBytes = sizeof(float) * kRowLength;

struct MomentLaunch {
  const MomentTask* tasks;
  const Factor* factors;
  int task_count;
  int first_factor, factor_count;  // of all these tasks
  int width;                       // right factors
  int strips;                      // blocks across them
  float* out;                      // [slab][factor][right factor]
};

/// Starts to copy `count` rows of the step `start` samples into a slab. Eight threads take a row.
template <class RowOf>
WS_INLINE void fetch_rows(const Strided<float, std::int64_t>& slab, int start, int count,
                          const RowOf& row_of, int first_shared_row) {
  const int sample = start + static_cast<int>(threadIdx.x % 8) * 4;
  float* to = shared_memory<float>() + first_shared_row * kRowLength + (sample & (2 * kWarp - 1));
  for (int n = static_cast<int>(threadIdx.x / 8); n < count; n += static_cast<int>(blockDim.x / 8))
    start_copy<16>(to + n * kRowLength, &slab[row_of(n)] + sample);
}

template <int kAcross>
class WarpTile {
 public:
  /// `first` is the warp's first factor in the task. Places past the task's end get zeros.
  WS_INLINE WarpTile(const MomentTask& task, const Factor* factors, int first)
      : first_row_(first + static_cast<int>(threadIdx.x % kWarp / 4)) {
    WS_UNROLL
    for (int m = 0; m < 2 * kTilesDown; ++m) {
      const int row = first_row_ + 8 * m;
      const Factor factor = row < task.count ? factors[task.first + row] : Factor{};
      WS_UNROLL
      for (int i = 0; i < 4; ++i) sources_[m][i] = own_samples(8 * kAcross + factor.sources[i]);
    }
  }

  /// Adds the step that starts `start` samples into the slab, with the sample `first`.
  WS_INLINE void add(int start, std::uint64_t first) {
    const unsigned right = own_samples(threadIdx.x % kWarp / 4);
    // Unrolled, this spills registers.
    WS_KEEP_LOOP
    for (int half = 0; half < 8; half += 4) {
      const auto load = [&](unsigned bytes) WS_LAMBDA {
        const unsigned turn = sizeof(float) * ((start & kWarp) + half);
        return load_four(reinterpret_cast<const float*>(shared_memory<char>() + (turn + bytes)));
      };
      float left[2 * kTilesDown][4];
      WS_UNROLL
      for (int m = 0; m < 2 * kTilesDown; ++m) {
        const Four<float> p = load(sources_[m][0]);
        const Four<float> q = load(sources_[m][1]);
        const Four<float> r = load(sources_[m][2]);
        const Four<float> s = load(sources_[m][3]);
        WS_UNROLL
        for (int k = 0; k < 4; ++k) {
          left[m][k] = round_to_tf32<Multiplier::kMma>(mul_add(p.at[k], q.at[k], r.at[k] * s.at[k]),
                                                       first + threadIdx.x % 4 * 8 + half + k);
        }
      }
      WS_UNROLL
      for (int n = 0; n < kAcross; ++n) {
        const Four<float> b = load(right + 8 * n * kRowBytes);
        WS_UNROLL
        for (int k = 0; k < 4; k += 2) {
          WS_UNROLL
          for (int m = 0; m < kTilesDown; ++m) {
            const float(&top)[4] = left[2 * m];
            const float(&bottom)[4] = left[2 * m + 1];
            sums_[m][n].add(top[k], bottom[k], top[k + 1], bottom[k + 1], b.at[k], b.at[k + 1]);
          }
        }
      }
    }
  }

  /// Writes the warp's part of a task's rows x columns sums, whose rows are `width` apart.
  WS_INLINE void store(float* out, int rows, int columns, int width) const {
    WS_UNROLL
    for (int m = 0; m < 2 * kTilesDown; ++m) {
      const int row = first_row_ + 8 * m;
      WS_UNROLL
      for (int n = 0; n < 2 * kAcross; ++n) {
        const int column = n / 2 * 8 + static_cast<int>(threadIdx.x % 4) * 2 + n % 2;
        const float sum = sums_[m / 2][n / 2].get(m % 2 * 2 + n % 2);
        if (row < rows && column < columns) out[row * width + column] = sum;
      }
    }
  }

 private:
  /// Where a lane's samples start in a row, in bytes. As in fused.cu, it takes 8 consecutive ones.
  WS_INLINE static unsigned own_samples(unsigned row) {
    return row * kRowBytes + threadIdx.x % 4 * 32;
  }

  int first_row_;
  unsigned sources_[2 * kTilesDown][4];  // of every eighth factor from first_row_ on
  Accumulator sums_[kTilesDown][kAcross];
};

/// The blocks of one slab are neighbours, so that they find each other's rows in the L2 cache.
template <int kAcross>
__global__ void __launch_bounds__(MomentTask::kFactors)
    multiply_factors(const __grid_constant__ MomentLaunch in,
                     const __grid_constant__ Chunk<float> chunk) {
  constexpr int kColumns = 8 * kAcross;
  const int block = static_cast<int>(blockIdx.x);
  const MomentTask& task = in.tasks[block / in.strips % in.task_count];
  const int slab = block / in.strips / in.task_count;
  const int first_column = block % in.strips * kColumns;
  const int columns = std::min(in.width - first_column, int{kColumns});
  const int first_right = task.right + first_column;
  const int source_count = task.source_count;
  const int first_factor = static_cast<int>(threadIdx.x / kWarp) * kWarp;
  const bool busy = first_factor < task.count;
  const Range samples = chunk.from(slab * kBulkSlab);
  const Strided<float, std::int64_t> stored{chunk.column(slab * kBulkSlab), chunk.stride()};
  const int live = static_cast<int>(std::min(samples.count, std::uint64_t{kBulkSlab}));

  // Rows past `columns` hold anything, and reach only padding.
  const auto fetch = [&](int start) WS_LAMBDA {
    if (start >= live) return;
    const auto right_row = [&](int n) WS_LAMBDA { return first_right + n; };
    const auto source_row = [&](int n) WS_LAMBDA { return task.sources[n]; };
    fetch_rows(stored, start, columns, right_row, 0);
    fetch_rows(stored, start, source_count, source_row, kColumns + 1);
  };
  fetch(0);
  for (unsigned i = threadIdx.x; i < kRowLength; i += blockDim.x)
    shared_memory<float>()[kColumns * kRowLength + i] = 0;

  WarpTile<kAcross> tile(task, in.factors, first_factor);
  for (int start = 0; start < live; start += kWarp) {
    finish_copies();
    sync_block();  // this step's rows have come, and nobody reads the last step's any more
    fetch(start + kWarp);
    if (busy) tile.add(start, samples.first + start);
  }
  const int first_row = slab * in.factor_count + task.first - in.first_factor;
  tile.store(in.out + first_row * in.width + first_column, task.count, columns, in.width);
}

struct MomentKernel {
  int tiles_across;
  void (*function)(MomentLaunch, Chunk<float>);
};

/// The narrowest that covers `tiles`. The steps between them waste less than a quarter.
template <int kAcross = 1>
MomentKernel moment_kernel(int tiles) {
  if constexpr (kAcross < kMostTilesAcross) {
    if (tiles > kAcross) return moment_kernel<kAcross + 1 + kAcross / 5>(tiles);
  }
  static_assert(kAcross <= kMostTilesAcross);
  return {kAcross, multiply_factors<kAcross>};
}

}  // namespace

BasisMoments::BasisMoments(Resources& device, const Plan& plan)
    : list_(plan),
      width_(tri(plan.shape.latent)),
      tasks_(device.tasks.upload(list_.tasks)),
      factors_(device.factors.upload(list_.factors)),
      sum_rows_(device.sum_rows.upload(list_.sum_rows)) {
  for (const MomentTask& task : list_.tasks) {
    warps_ = std::max(warps_, (task.count - 1) / kWarp + 1);
    sources_ = std::max(sources_, task.source_count);
  }
}

double BasisMoments::bytes(const Shape& shape) {
  const double count =
      1.0 * SumLayout::xx_row(shape.dim) + SumLayout::yx_row(shape.dim, shape.latent);
  return count * (sizeof(Factor) + sizeof(int) + sizeof(MomentTask) / 16.0);
}

void BasisMoments::add(const Chunk<float>& chunk, float* partial, const Totals& totals) const {
  const int tiles = (width_ - 1) / 8 + 1;
  const MomentKernel kernel = moment_kernel((tiles - 1) / ((tiles - 1) / kMostTilesAcross + 1) + 1);
  const int strips = (tiles - 1) / kernel.tiles_across + 1;
  const std::size_t shared_bytes = kRowBytes * (8 * kernel.tiles_across + 1 + sources_);
  const int slabs = chunk.places() / kBulkSlab;

  // A chunk has three rows for each entry of J, which keeps it short enough for one task to fit.
  const auto most_tasks =
      static_cast<int>(kPartialValues / (std::int64_t{slabs} * width_ * warps_ * kWarp));
  for (int first = 0; first < std::ssize(list_.tasks); first += most_tasks) {
    const int count = std::min(most_tasks, static_cast<int>(list_.tasks.size()) - first);
    const MomentTask& last = list_.tasks[first + count - 1];
    const int first_factor = list_.tasks[first].first;
    const int factor_count = last.first + last.count - first_factor;
    check(
        launch(kernel.function, {dim3(slabs * count * strips), dim3(warps_ * kWarp), shared_bytes},
               MomentLaunch{tasks_ + first, factors_, count, first_factor, factor_count, width_,
                            strips, partial},
               chunk),
        "launch the product kernel");
    fold<float>({partial, chunk.ranges, slabs / chunk.ranges, std::int64_t{factor_count} * width_,
                 totals, sum_rows_ + first_factor, width_});
  }
}

}  // namespace warmstart::kernels::gpu
