// The thin products: the loss, the gradient and gg. They have few entries and many samples, so the
// lanes of a warp share out the samples, and each sums a whole tile of the product in registers.
// The order of every sum follows from a sample's position in its piece, and from nothing else.
#include <algorithm>

#include "kernels/cuda/chunk.cuh"

namespace warmstart::kernels::gpu {
namespace {

constexpr int kThinWarps = 4;

/// The samples of one warp, of which a lane adds 64 before they pass to float64.
constexpr int kThinGroup = 2048;

/// A lane loads four neighbouring samples of a row at once.
constexpr int kThinStep = 4 * kWarp;
static_assert(kShortSlab % kThinStep == 0, "a step must end within its piece");

/// The left rows of a tile.
template <class T>
constexpr int kThinDown = 32 / sizeof(T);

struct ThinLaunch {
  Product product;
  int tiles_across, tiles;
  int groups;  // in each piece
  Totals out;
};

/// A warp adds one tile of one group to that group's own totals. The tiles of a group are
/// neighbours, so that they find each other's rows in the caches.
template <class T, int kAcross>
__global__ void __launch_bounds__(kThinWarps* kWarp)
    multiply_thin(const __grid_constant__ ThinLaunch in, const __grid_constant__ Chunk<T> chunk) {
  constexpr int kDown = kThinDown<T>;
  __shared__ T exchange[kThinWarps][kDown * kAcross][kWarp + 1];
  const Product& p = in.product;
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  const int task = static_cast<int>(blockIdx.x * kThinWarps + threadIdx.x / kWarp);
  const int range = task / in.tiles / in.groups;
  if (range >= chunk.ranges) return;
  const int group = task / in.tiles % in.groups;
  const int top = task % in.tiles / in.tiles_across * kDown;
  const int side = task % in.tiles_across * kAcross;
  const int place = range * chunk.length + group * kThinGroup;
  const int live = static_cast<int>(std::min(chunk.from(place).count, std::uint64_t{kThinGroup}));

  // Past the product's edge a tile repeats the last row. Those sums are dropped below.
  T sums[kDown][kAcross] = {};
  for (int start = 0; start < live; start += kThinStep) {
    const Strided<T, std::int64_t> rows{chunk.column(place) + start + 4 * lane, chunk.stride()};
    Four<T> right[kAcross];
    WS_UNROLL
    for (int n = 0; n < kAcross; ++n)
      right[n] = load_four(&rows[p.right + std::min(side + n, p.right_rows - 1)]);
    WS_UNROLL
    for (int m = 0; m < kDown; ++m) {
      const Four<T> left = load_four(&rows[p.left + std::min(top + m, p.left_rows - 1)]);
      WS_UNROLL
      for (int i = 0; i < 4 * kAcross; ++i) {
        T& sum = sums[m][i % kAcross];
        sum = mul_add(left.at[i / kAcross], right[i % kAcross].at[i / kAcross], sum);
      }
    }
  }

  auto& shares = exchange[threadIdx.x / kWarp];
  WS_UNROLL
  for (int i = 0; i < kDown * kAcross; ++i) shares[i][lane] = sums[i / kAcross][i % kAcross];
  sync_warp();
  double* out = in.out.values + (range * in.out.groups + group) * in.out.length;
  for (int i = lane; i < kDown * kAcross; i += kWarp) {
    const int m = top + i / kAcross;
    const int n = side + i % kAcross;
    if (m >= p.left_rows || n >= p.right_rows) continue;
    double total = 0;
    WS_UNROLL
    for (int other = 0; other < kWarp; ++other) total += shares[i][other];
    out[m * p.right_rows + n] += total;
  }
}

template <class T, int kAcross>
void launch_thin(const Product& product, const Chunk<T>& chunk, const Totals& totals) {
  const int across = (product.right_rows - 1) / kAcross + 1;
  const int tiles = across * ((product.left_rows - 1) / kThinDown<T> + 1);
  const ThinLaunch in{product, across, tiles, thin_groups(chunk.length), totals};
  const int blocks = (chunk.ranges * in.groups * tiles - 1) / kThinWarps + 1;
  check(launch(multiply_thin<T, kAcross>, {dim3(blocks), dim3(kThinWarps * kWarp)}, in, chunk),
        "launch a thin product");
}

}  // namespace

int thin_groups(int length) { return (length - 1) / kThinGroup + 1; }

template <class T>
void add_thin_product(const Product& product, const Chunk<T>& chunk, const Totals& totals) {
  if (product.right_rows == 1) {
    launch_thin<T, 1>(product, chunk, totals);
  } else {
    launch_thin<T, 8>(product, chunk, totals);
  }
}

template void add_thin_product(const Product&, const Chunk<float>&, const Totals&);
template void add_thin_product(const Product&, const Chunk<double>&, const Totals&);

}  // namespace warmstart::kernels::gpu
