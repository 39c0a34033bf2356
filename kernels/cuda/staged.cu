// The staged path, for any shape: kernels write rows of factors to device memory, cuBLAS multiplies
// them in slabs of samples, and the slabs are added in float64.
#include <algorithm>
#include <type_traits>

#include "kernels/cuda/paths.cuh"
#include "kernels/cuda/thread.cuh"

namespace warmstart::kernels::gpu {
namespace {

/// Samples in one float32 accumulator. Tensor cores truncate as they add, so their bias grows with
/// the slab. Thin products take short slabs because they have little other parallelism.
constexpr int kBulkSlab = 2048;
constexpr int kThinSlab = 256;

constexpr int kBlockRows = 8192;
constexpr int kStageThreads = 256;

/// Ranges that pass through the stages together, so that a short job needs few launches.
constexpr int kMostRanges = 16;

/// Buffer sizes. They follow from the shape alone, never from free memory, so that the bits repeat.
struct Sizes {
  Sizes(const Plan& plan, std::size_t value_bytes)
      : sums(SumLayout(plan.shape).size), slab(plan.shape.hessian ? kBulkSlab : kThinSlab) {
    const auto fitting = static_cast<std::int64_t>((1ULL << 30) / (value_bytes * plan.rows.size));
    const std::int64_t slabs = std::clamp<std::int64_t>(fitting, slab, 1 << 20) / slab;
    ranges = static_cast<int>(
        std::clamp<std::int64_t>(std::min(slabs, (1 << 25) / sums), 1, kMostRanges));
    piece = static_cast<int>(slabs / ranges) * slab;
    groups = std::clamp<std::int64_t>((1 << 17) / sums, 1, 16);
  }

  [[nodiscard]] int whole_slabs(std::uint64_t samples) const {
    return static_cast<int>((std::min<std::uint64_t>(samples, piece) + slab - 1) / slab * slab);
  }

  /// Values in the buffer that receives the slabs of one product.
  static constexpr std::int64_t kPartial = 1 << 25;

  std::int64_t sums;
  int slab;             // the longest that any product uses
  int ranges;           // in one chunk
  int piece;            // samples of each range in one chunk
  std::int64_t groups;  // copies of a range's sums, which let small folds use many threads
};

template <class T>
struct Strided {
  T* values;
  std::int64_t stride;
  WS_INLINE T& operator[](int row) const { return values[row * stride]; }
};

/// Scratch memory is [row][sample], so that every access of a warp is coalesced.
/// A row holds one piece of each range, all of one length: whole slabs, filled up with samples of
/// weight 0.
template <class T>
struct Chunk {
  T* scratch;
  int ranges;
  int length;
  Range pieces[kMostRanges];

  [[nodiscard]] constexpr int stride() const { return ranges * length; }
};

/// threadIdx.x is the sample and threadIdx.y strides over the items, which share its cache lines.
template <class T, class Stage>
__global__ void __launch_bounds__(kStageThreads)
    run_stage(const __grid_constant__ Context<T> context, const __grid_constant__ Chunk<T> chunk,
              Stage stage, int items) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  constexpr Multiplier kMultiplier = sizeof(T) == 4 ? Multiplier::kCublas : Multiplier::kPlain;
  const Range piece = chunk.pieces[i / chunk.length];
  const auto offset = static_cast<unsigned>(i % chunk.length);
  ThreadColumn<T, Strided<T>, kMultiplier> column({chunk.scratch + i, chunk.stride()},
                                                  piece.first + offset, offset < piece.count);
  for (unsigned item = threadIdx.y; item < static_cast<unsigned>(items); item += blockDim.y) {
    stage(context, column, static_cast<int>(item));
  }
}

template <class T>
struct Executor {
  template <class Stage>
  void launch(Stage stage, int items) const {
    unsigned height = 1;
    while (height < 8 && 2 * height <= static_cast<unsigned>(items)) height *= 2;
    const dim3 block(kStageThreads / height, height);
    check(gpu::launch(run_stage<T, Stage>, dim3(chunk.stride() / block.x), block, context, chunk,
                      stage, items),
          "launch a stage");
  }

  void add(const Product& p) const {
    constexpr bool kFloat = std::is_same_v<T, float>;
    constexpr cudaDataType kType = kFloat ? CUDA_R_32F : CUDA_R_64F;
    const cublasComputeType_t single = p.bulk ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    const int slab = p.bulk ? kBulkSlab : kThinSlab;
    const std::int64_t slabs = chunk.stride() / slab;
    const auto most_rows = static_cast<int>(Sizes::kPartial / (slabs * p.right_rows));
    const T one = 1;
    const T zero = 0;
    for (int m = 0; m < p.left_rows; m += most_rows) {
      const int rows = std::min(most_rows, p.left_rows - m);
      const std::int64_t length = std::int64_t{rows} * p.right_rows;
      // In cuBLAS's column-major terms the result is right' x left.
      check(cublasGemmStridedBatchedEx(blas, CUBLAS_OP_T, CUBLAS_OP_N, p.right_rows, rows, slab,
                                       &one, row(p.right), kType, chunk.stride(), slab,
                                       row(p.left + m), kType, chunk.stride(), slab, &zero, partial,
                                       kType, p.right_rows, length, static_cast<int>(slabs),
                                       kFloat ? single : CUBLAS_COMPUTE_64F, CUBLAS_GEMM_DEFAULT),
            "multiply");
      fold<T>({partial, chunk.ranges, slabs / chunk.ranges, length,
               totals + p.offset + std::int64_t{m} * p.right_rows, sizes.groups, sizes.sums});
    }
  }

  [[nodiscard]] const T* row(int index) const {
    return chunk.scratch + std::int64_t{index} * chunk.stride();
  }

  Context<T> context;
  Sizes sizes;
  cublasHandle_t blas;
  T* partial;
  double* totals;
  Chunk<T> chunk;
};

/// Sums up to Sizes::ranges ranges side by side into the executor's totals.
template <class T>
void add_ranges(Resources& device, Executor<T>& executor, std::span<const Range> ranges,
                const std::function<void(std::uint64_t)>& advance) {
  const Sizes& sizes = executor.sizes;
  const Plan& plan = executor.context.plan;
  Chunk<T>& chunk = executor.chunk;
  std::uint64_t longest = 0;
  for (const Range& range : ranges) longest = std::max(longest, range.count);
  chunk.ranges = static_cast<int>(ranges.size());
  chunk.scratch =
      device.scratch.reserve<T>(ranges.size() * sizes.whole_slabs(longest) * plan.rows.size);
  clear(executor.totals, chunk.ranges * sizes.groups * sizes.sums);
  for (std::uint64_t start = 0; start < longest; start += sizes.piece) {
    chunk.length = sizes.whole_slabs(longest - start);
    std::uint64_t count = 0;
    for (std::size_t b = 0; b < ranges.size(); ++b) {
      const std::uint64_t left = ranges[b].count - std::min(start, ranges[b].count);
      chunk.pieces[b] = {ranges[b].first + start, std::min<std::uint64_t>(left, sizes.piece)};
      count += chunk.pieces[b].count;
    }
    add_chunk(plan, executor);
    advance(count);
  }
}

template <class T>
void run(Resources& device, const Request& request) {
  const Plan plan(request.job.shape, kBlockRows);
  const Sizes sizes(plan, sizeof(T));
  const Tables<T> tables(request.job, plan);
  Executor<T> executor{{plan, device.upload_settings(request.job, tables),
                        device.constants.upload(tables.constants)},
                       sizes,
                       device.blas,
                       device.partial.reserve<T>(Sizes::kPartial),
                       device.totals.reserve<double>(sizes.ranges * sizes.groups * sizes.sums),
                       {}};

  std::uint64_t done = 0;
  for (std::size_t b = 0; b < request.ranges.size(); b += sizes.ranges) {
    const std::size_t count = std::min<std::size_t>(sizes.ranges, request.ranges.size() - b);
    // The launch queue is bounded, so progress runs only a little ahead of the device.
    add_ranges(device, executor, request.ranges.subspan(b, count), [&](std::uint64_t samples) {
      if (request.progress) request.progress(done += samples);
    });
    const std::vector<double> totals =
        totals_on_host(device, executor.totals, count, sizes.groups, sizes.sums);
    for (std::size_t i = 0; i < totals.size(); ++i) request.sums[b * sizes.sums + i] += totals[i];
  }
}

}  // namespace

void run_staged(Resources& device, const Request& request) {
  if (request.job.double_precision) {
    run<double>(device, request);
  } else {
    run<float>(device, request);
  }
}

double staged_bytes(const Shape& shape, bool double_precision) {
  const std::size_t value_bytes = double_precision ? 8 : 4;
  const Plan plan(shape, kBlockRows);
  const Sizes sizes(plan, value_bytes);
  const std::int64_t values =
      std::int64_t{sizes.ranges} * sizes.piece * plan.rows.size + Sizes::kPartial;
  return static_cast<double>(value_bytes * values +
                             8 * sizes.ranges * (sizes.groups + 1) * sizes.sums);
}

}  // namespace warmstart::kernels::gpu
