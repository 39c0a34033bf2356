// Threads as coroutines, and the warp-wide instructions between them.
#include <ucontext.h>

#include <array>
#include <cstdlib>
#include <vector>

#include "kernels/cuda/device.cuh"

namespace warmstart::kernels::gpu {
namespace {

constexpr unsigned kLanes = 32;

struct Fragments {
  float a[16][8];
  float b[8][8];
};

struct Lane {
  ucontext_t context{};
  std::vector<char> stack = std::vector<char>(1 << 16);
  bool finished = false;
  unsigned products = 0;
};

struct Warp {
  std::array<Lane, kLanes> lanes;
  ucontext_t scheduler{};
  unsigned current = 0;
  bool scheduled = false;
  std::function<void()> thread;
  std::array<Fragments, 2> fragments{};  // by turns: a lane may be one product ahead of another
};

Warp& warp() {
  static Warp instance;
  return instance;
}

void enter_thread(unsigned index) {
  threadIdx = {index % blockDim.x, index / blockDim.x, 0};
  warp().current = index % kLanes;
}

void lane_main() {
  warp().thread();
  warp().lanes[warp().current].finished = true;
}

/// Returns the number of barriers passed, or -1 if only some lanes reached one.
int run_warp(unsigned first) {
  Warp& w = warp();
  for (Lane& lane : w.lanes) {
    getcontext(&lane.context);
    lane.context.uc_stack = {lane.stack.data(), 0, lane.stack.size()};
    lane.context.uc_link = &w.scheduler;
    makecontext(&lane.context, lane_main, 0);
    lane.finished = false;
    lane.products = 0;
  }
  for (int barriers = 0;; ++barriers) {
    unsigned finished = 0;
    for (unsigned i = 0; i < kLanes; ++i) {
      enter_thread(first + i);
      swapcontext(&w.scheduler, &w.lanes[i].context);
      finished += w.lanes[i].finished ? 1 : 0;
    }
    if (finished > 0) return finished == kLanes ? barriers : -1;
  }
}

float truncated(float value) { return __uint_as_float(__float_as_uint(value) & ~0x1FFFU); }

}  // namespace

cudaError_t run_grid(dim3 grid, dim3 block, const std::function<void()>& thread) {
  const unsigned threads = block.x * block.y;
  if (grid.x == 0 || threads == 0 || threads > 1024 || threads % kLanes != 0) {
    return cudaErrorInvalidConfiguration;
  }
  gridDim = grid;
  blockDim = block;
  warp().thread = thread;
  warp().scheduled = true;
  for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) {
    // Backwards, so that a stage cannot lean on the order of its items.
    for (unsigned end = threads; end > 0; end -= kLanes) {
      if (warp().scheduled) {
        const int barriers = run_warp(end - kLanes);
        if (barriers < 0) return cudaErrorLaunchFailure;
        warp().scheduled = barriers > 0;  // without barriers, plain calls are much faster
        continue;
      }
      for (unsigned index = end - kLanes; index < end; ++index) {
        enter_thread(index);
        thread();
      }
    }
  }
  return cudaSuccess;
}

void sync_warp() {
  if (!warp().scheduled) std::abort();
  swapcontext(&warp().lanes[warp().current].context, &warp().scheduler);
}

void mma(float (&c)[4], float a0, float a1, float a2, float a3, float b0, float b1) {
  const unsigned g = warp().current / 4;
  const unsigned t = warp().current % 4;
  Fragments& f = warp().fragments[warp().lanes[warp().current].products++ % 2];
  f.a[g][t] = a0;
  f.a[g + 8][t] = a1;
  f.a[g][t + 4] = a2;
  f.a[g + 8][t + 4] = a3;
  f.b[t][g] = b0;
  f.b[t + 4][g] = b1;
  sync_warp();
  for (unsigned i = 0; i < 4; ++i) {
    float sum = 0;
    for (unsigned k = 0; k < 8; ++k) {
      sum += truncated(f.a[g + i / 2 * 8][k]) * truncated(f.b[k][2 * t + i % 2]);
    }
    c[i] += sum;
  }
}

}  // namespace warmstart::kernels::gpu
