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

/// Buffer sizes. They follow from the shape alone, never from free memory, so that the bits repeat.
struct Sizes {
  Sizes(const Plan& plan, std::size_t value_bytes) : sums(SumLayout(plan.shape).size) {
    const auto fitting = static_cast<std::int64_t>((1ULL << 30) / (value_bytes * plan.rows.size));
    chunk = static_cast<int>(std::clamp<std::int64_t>(fitting / kBulkSlab, 1, 512)) * kBulkSlab;
    groups = std::clamp<std::int64_t>((1 << 21) / sums, 1, 64);
  }

  /// Values in the buffer that receives the slabs of one product.
  static constexpr std::int64_t kPartial = 1 << 25;

  std::int64_t sums;
  int chunk;            // samples that pass through the stages together
  std::int64_t groups;  // copies of the sums, which let small folds use many threads
};

template <class T>
struct Strided {
  T* values;
  std::int64_t stride;
  WS_INLINE T& operator[](int row) const { return values[row * stride]; }
};

/// Scratch memory is [row][sample], so that every access of a warp is coalesced.
template <class T>
struct Chunk {
  T* scratch;
  std::uint64_t first;
  int count;
  int padded;  // the row stride: a whole number of slabs, filled up with samples of weight 0
};

/// threadIdx.x is the sample and threadIdx.y strides over the items, which share its cache lines.
template <class T, class Stage>
__global__ void __launch_bounds__(kStageThreads)
    run_stage(const __grid_constant__ Context<T> context, Chunk<T> chunk, Stage stage, int items) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  constexpr Multiplier kMultiplier = sizeof(T) == 4 ? Multiplier::kCublas : Multiplier::kPlain;
  ThreadColumn<T, Strided<T>, kMultiplier> column({chunk.scratch + i, chunk.padded},
                                                  chunk.first + i, i < chunk.count);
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
    check(gpu::launch(run_stage<T, Stage>, dim3(chunk.padded / block.x), block, context, chunk,
                      stage, items),
          "launch a stage");
  }

  void add(const Product& p) const {
    constexpr bool kFloat = std::is_same_v<T, float>;
    constexpr cudaDataType kType = kFloat ? CUDA_R_32F : CUDA_R_64F;
    const cublasComputeType_t single = p.bulk ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    const int slab = p.bulk ? kBulkSlab : kThinSlab;
    const std::int64_t slabs = chunk.padded / slab;
    const auto most_rows = static_cast<int>(Sizes::kPartial / (slabs * p.right_rows));
    const T one = 1;
    const T zero = 0;
    for (int m = 0; m < p.left_rows; m += most_rows) {
      const int rows = std::min(most_rows, p.left_rows - m);
      const std::int64_t length = std::int64_t{rows} * p.right_rows;
      // In cuBLAS's column-major terms the result is right' x left.
      check(cublasGemmStridedBatchedEx(blas, CUBLAS_OP_T, CUBLAS_OP_N, p.right_rows, rows, slab,
                                       &one, row(p.right), kType, chunk.padded, slab,
                                       row(p.left + m), kType, chunk.padded, slab, &zero, partial,
                                       kType, p.right_rows, length, static_cast<int>(slabs),
                                       kFloat ? single : CUBLAS_COMPUTE_64F, CUBLAS_GEMM_DEFAULT),
            "multiply");
      fold<T>({partial, slabs, length, totals + p.offset + std::int64_t{m} * p.right_rows,
               sizes.groups, sizes.sums});
    }
  }

  [[nodiscard]] const T* row(int index) const {
    return chunk.scratch + std::int64_t{index} * chunk.padded;
  }

  Context<T> context;
  Sizes sizes;
  cublasHandle_t blas;
  T* partial;
  double* totals;
  Chunk<T> chunk;
};

int whole_slabs(std::uint64_t samples) {
  return static_cast<int>((samples + kBulkSlab - 1) / kBulkSlab * kBulkSlab);
}

template <class T>
void run(Resources& device, const Request& request) {
  const Plan plan(request.job.shape, kBlockRows);
  const Sizes sizes(plan, sizeof(T));
  const Tables<T> tables(request.job, plan);
  std::uint64_t longest = 0;
  for (const Range& range : request.ranges) longest = std::max(longest, range.count);
  const std::size_t stride = whole_slabs(std::min<std::uint64_t>(longest, sizes.chunk));

  Executor<T> executor{
      {plan, device.upload_settings(tables), device.constants.upload(tables.constants)},
      sizes,
      device.blas,
      device.partial.reserve<T>(Sizes::kPartial),
      device.totals.reserve<double>(sizes.groups * sizes.sums),
      {device.scratch.reserve<T>(stride * plan.rows.size), 0, 0, 0}};

  std::uint64_t done = 0;
  for (std::size_t b = 0; b < request.ranges.size(); ++b) {
    const Range& range = request.ranges[b];
    if (range.count == 0) continue;
    clear(executor.totals, sizes.groups * sizes.sums);
    for (std::uint64_t start = 0; start < range.count; start += sizes.chunk) {
      const std::uint64_t count = std::min<std::uint64_t>(sizes.chunk, range.count - start);
      executor.chunk = {executor.chunk.scratch, range.first + start, static_cast<int>(count),
                        whole_slabs(count)};
      add_chunk(plan, executor);
      done += count;
      // The launch queue is bounded, so this runs ahead of the device by a few chunks at most.
      if (request.progress) request.progress(done);
    }
    const std::vector<double> total =
        total_on_host(device, executor.totals, sizes.groups, sizes.sums);
    for (std::int64_t i = 0; i < sizes.sums; ++i) request.sums[b * sizes.sums + i] += total[i];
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
  const std::int64_t values = std::int64_t{sizes.chunk} * plan.rows.size + Sizes::kPartial;
  return static_cast<double>(value_bytes * values + 8 * (sizes.groups + 1) * sizes.sums);
}

}  // namespace warmstart::kernels::gpu
