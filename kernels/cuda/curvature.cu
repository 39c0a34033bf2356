// J and S for 32 samples a block. A warp makes one row of each, and J stays in shared memory.
#include <algorithm>

#include "kernels/cuda/chunk.cuh"

namespace warmstart::kernels::gpu {
namespace {

constexpr int kMostCurvatureWarps = 16;

/// Rows that pass between the chunk and shared memory.
struct Move {
  int in_chunk, on_chip, count;
};

/// The rows that the two stages touch, numbered afresh.
template <class T>
struct CurvaturePlan {
  explicit CurvaturePlan(const Context<T>& whole) : context(whole) {
    const Shape& s = whole.plan.shape;
    const int d = s.latent;
    Rows& r = context.plan.rows;
    Cursor at;
    const auto move = [&](int& row, int count) {
      const Move result{row, at.take(count), count};
      row = result.on_chip;
      return result;
    };
    inputs[0] = move(r.weight, 1);
    inputs[1] = move(r.decay, 1);
    inputs[2] = move(r.c, 1);
    inputs[3] = move(r.mean, d);
    inputs[4] = move(r.omega, s.modes);
    inputs[5] = move(r.omega_h, s.modes);
    int control = r.cell + CellLayout::control;
    inputs[6] = move(control, s.control ? 1 : 0);
    r.cell = control - CellLayout::control;
    outputs[0] = move(r.w_j, tri(d));
    outputs[1] = move(r.w_s, tri(d));
    outputs[2] = move(r.jg, d * d);
    if (!s.free_means) outputs[2].count = 0;
    r.j = at.take(d * d);
    r.size = at.next;
  }

  Context<T> context;
  Move inputs[7]{};
  Move outputs[3]{};
};

template <class T, int kLatent>
__global__ void __launch_bounds__(kMostCurvatureWarps* kWarp, 2)
    find_curvature(const __grid_constant__ CurvaturePlan<T> plan,
                   const __grid_constant__ Chunk<T> chunk) {
  const Context<T> in = with_latent<kLatent>(plan.context);
  const int i = static_cast<int>(blockIdx.x * kWarp + threadIdx.x);
  const int warp = static_cast<int>(threadIdx.y);
  const int warps = static_cast<int>(blockDim.y);
  T* own = shared_memory<T>() + threadIdx.x;
  const Strided<T, std::int64_t> stored{chunk.column(i), chunk.stride()};

  WS_UNROLL
  for (const Move& move : plan.inputs) {
    for (int row = warp; row < move.count; row += warps)
      start_copy<sizeof(T)>(own + (move.on_chip + row) * kWarp, &stored[move.in_chunk + row]);
  }
  finish_copies();
  sync_block();

  auto column = column_of(chunk, i, own, kWarp);
  for (int a = warp; a < in.plan.shape.latent; a += warps) SpreadStage{}(in, column, a);
  sync_block();
  for (int a = warp; a < in.plan.shape.latent; a += warps) CurvatureStage{}(in, column, a);
  sync_block();

  WS_UNROLL
  for (const Move& move : plan.outputs) {
    for (int row = warp; row < move.count; row += warps)
      stored[move.in_chunk + row] = own[(move.on_chip + row) * kWarp];
  }
}

}  // namespace

template <class T>
bool try_curvature_on_chip(const Resources& device, const Context<T>& context,
                           const Chunk<T>& chunk) {
  if (!context.plan.shape.simple()) return false;
  const CurvaturePlan<T> plan(context);
  const std::size_t bytes = sizeof(T) * kWarp * plan.context.plan.rows.size;
  if (bytes > device.shared_bytes) return false;
  const auto kernel =
      for_latent(context, [](auto d) { return &find_curvature<T, decltype(d)::value>; });
  const dim3 block(kWarp, std::min(context.plan.shape.latent, kMostCurvatureWarps));
  check(launch(kernel, {dim3(chunk.places() / kWarp), block, bytes}, plan, chunk),
        "launch the curvature kernel");
  return true;
}

template bool try_curvature_on_chip(const Resources&, const Context<float>&, const Chunk<float>&);
template bool try_curvature_on_chip(const Resources&, const Context<double>&, const Chunk<double>&);

}  // namespace warmstart::kernels::gpu
