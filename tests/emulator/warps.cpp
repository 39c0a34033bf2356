// Threads as coroutines, and the barriers and warp-wide instructions between them.
#include <ucontext.h>

#include <array>
#include <cstdlib>
#include <deque>
#include <vector>

#include "kernels/cuda/device.cuh"

namespace warmstart::kernels::gpu {
namespace {

constexpr unsigned kLanes = 32;

struct Fragments {
  float a[16][8];
  float b[8][8];
};

enum class State { kRunning, kAtWarpBarrier, kAtBlockBarrier, kFinished };

struct Lane {
  ucontext_t context{};
  std::vector<char> stack = std::vector<char>(1 << 16);
  State state = State::kRunning;
  unsigned products = 0;
};

struct Block {
  std::deque<Lane> lanes;
  ucontext_t scheduler{};
  unsigned current = 0;
  bool scheduled = false;
  bool met_barrier = false;
  std::function<void()> thread;
  std::array<Fragments, 2> fragments{};  // by turns: a lane may be one product ahead of another
};

Block& running() {
  static Block instance;
  return instance;
}

void enter_thread(unsigned index) {
  threadIdx = {index % blockDim.x, index / blockDim.x, 0};
  running().current = index;
}

void lane_main() {
  running().thread();
  running().lanes[running().current].state = State::kFinished;
}

void wait_at(State barrier) {
  Block& b = running();
  if (!b.scheduled) std::abort();
  b.met_barrier = true;
  b.lanes[b.current].state = barrier;
  swapcontext(&b.lanes[b.current].context, &b.scheduler);
}

/// Runs to the block's next barrier or to the end. Gives kRunning if the lanes part ways.
State run_warp(unsigned first) {
  Block& b = running();
  for (;;) {
    for (unsigned i = first; i < first + kLanes; ++i) {
      enter_thread(i);
      swapcontext(&b.scheduler, &b.lanes[i].context);
      if (b.lanes[i].state != b.lanes[first].state) return State::kRunning;
    }
    if (b.lanes[first].state != State::kAtWarpBarrier) return b.lanes[first].state;
  }
}

void prepare(Lane& lane) {
  getcontext(&lane.context);
  lane.context.uc_stack = {lane.stack.data(), 0, lane.stack.size()};
  lane.context.uc_link = &running().scheduler;
  makecontext(&lane.context, lane_main, 0);
  lane.products = 0;
}

/// Whether every thread met the same barriers. Warps run backwards, so that a stage cannot lean on
/// the order of its items.
bool run_block(unsigned threads) {
  Block& b = running();
  for (bool started = false;; started = true) {
    State last = State::kRunning;
    for (unsigned end = threads; end > 0; end -= kLanes) {
      for (unsigned i = end - kLanes; i < end && !started; ++i) {
        if (b.scheduled) {
          prepare(b.lanes[i]);
        } else {
          enter_thread(i);
          b.thread();
        }
      }
      const State state = b.scheduled ? run_warp(end - kLanes) : State::kFinished;
      if (state == State::kRunning || (end < threads && state != last)) return false;
      last = state;
      b.scheduled = b.met_barrier;  // without barriers, plain calls are much faster
    }
    if (last == State::kFinished) return true;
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
  Block& b = running();
  b.lanes.resize(std::max<std::size_t>(b.lanes.size(), threads));
  b.thread = thread;
  b.scheduled = true;
  b.met_barrier = false;
  for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) {
    if (!run_block(threads)) return cudaErrorLaunchFailure;
  }
  return cudaSuccess;
}

void sync_warp() { wait_at(State::kAtWarpBarrier); }
void sync_block() { wait_at(State::kAtBlockBarrier); }

void mma(float (&c)[4], float a0, float a1, float a2, float a3, float b0, float b1) {
  Block& b = running();
  const unsigned g = b.current % kLanes / 4;
  const unsigned t = b.current % 4;
  Fragments& f = b.fragments[b.lanes[b.current].products++ % 2];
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
