// Threads as coroutines, and the barriers and warp-wide instructions between them.
#undef _FORTIFY_SOURCE  // it forbids a jump to another stack
#include <ucontext.h>

#include <algorithm>
#include <csetjmp>
#include <cstdint>
#include <cstring>
#include <deque>
#include <vector>

#include "kernels/cuda/device.cuh"
#include "tests/emulator/tensor_core.hpp"

namespace warmstart::kernels::gpu {
namespace {

constexpr unsigned kLanes = 32;

/// One lane's operands of one mma.
struct Fragment {
  float* c;
  float a[4], b[2];
};

struct Copy {
  void* to;
  const void* from;
  std::size_t bytes;
};

enum class State { kRunning, kAtWarpBarrier, kAtBlockBarrier, kFinished };

struct Lane {
  sigjmp_buf place{};
  std::vector<char> stack = std::vector<char>(1 << 16);
  State state = State::kRunning;
  std::vector<Fragment> products;
  std::vector<Copy> copies;
};

struct Block {
  std::deque<Lane> lanes;
  sigjmp_buf scheduler{};
  unsigned current = 0;
  std::function<void()> thread;
  std::vector<unsigned char> memory;
  bool faulted = false;
};

Block& running() {
  static Block instance;
  return instance;
}

/// Unlike swapcontext, this makes no system call.
void jump(sigjmp_buf from, sigjmp_buf to) {
  if (sigsetjmp(from, 0) == 0) siglongjmp(to, 1);
}

void wait_at(State state) {
  Block& b = running();
  b.lanes[b.current].state = state;
  jump(b.lanes[b.current].place, b.scheduler);
}

/// A lane lives on, and takes one thread of each block.
void lane_main() {
  for (;;) {
    wait_at(State::kFinished);
    running().thread();
    running().faulted |= !running().lanes[running().current].copies.empty();
  }
}

void add_lane() {
  Block& b = running();
  b.current = b.lanes.size();
  std::vector<char>& stack = b.lanes.emplace_back().stack;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stack.data(), 0, stack.size()};
  context.uc_link = nullptr;
  makecontext(&context, lane_main, 0);
  if (sigsetjmp(b.scheduler, 0) == 0) setcontext(&context);
}

/// Carries out a warp's queued products. Returns whether every lane had asked for as many.
bool multiply(unsigned first) {
  Lane* lanes[kLanes];
  for (unsigned i = 0; i < kLanes; ++i) {
    lanes[i] = &running().lanes[first + i];
    if (lanes[i]->products.size() != lanes[0]->products.size()) return false;
  }
  for (std::size_t n = 0; n < lanes[0]->products.size(); ++n) {
    float a[16][8];
    float b[8][8];
    for (unsigned i = 0; i < kLanes; ++i) {
      const Fragment& f = lanes[i]->products[n];
      for (unsigned j = 0; j < 4; ++j)
        a[i / 4 + j % 2 * 8][i % 4 + j / 2 * 4] = emulator::to_tf32(f.a[j]);
      for (unsigned j = 0; j < 2; ++j) b[i % 4 + j * 4][i / 4] = emulator::to_tf32(f.b[j]);
    }
    for (unsigned row = 0; row < 16; ++row) {
      const auto sum = [&](unsigned column) -> float& {
        return lanes[row % 8 * 4 + column / 2]->products[n].c[row / 8 * 2 + column % 2];
      };
      float c[8];
      for (unsigned column = 0; column < 8; ++column) c[column] = sum(column);
      emulator::tensor_core_add(a[row], b, c);
      for (unsigned column = 0; column < 8; ++column) sum(column) = c[column];
    }
  }
  for (Lane* lane : lanes) lane->products.clear();
  return true;
}

/// Runs to the block's next barrier or to the end. Gives kRunning if the lanes part ways.
State run_warp(unsigned first) {
  Block& b = running();
  for (;;) {
    for (unsigned i = first; i < first + kLanes; ++i) {
      threadIdx = {i % blockDim.x, i / blockDim.x, 0};
      b.current = i;
      jump(b.scheduler, b.lanes[i].place);
      if (b.lanes[i].state != b.lanes[first].state) return State::kRunning;
    }
    if (!multiply(first)) return State::kRunning;
    if (b.lanes[first].state != State::kAtWarpBarrier) return b.lanes[first].state;
  }
}

/// Whether every thread met the same barriers. Warps run backwards, so that a stage cannot lean on
/// the order of its items.
bool run_block(unsigned threads) {
  for (;;) {
    State last = State::kRunning;
    for (unsigned end = threads; end > 0; end -= kLanes) {
      const State state = run_warp(end - kLanes);
      if (state == State::kRunning || (end < threads && state != last)) return false;
      last = state;
    }
    if (last == State::kFinished) return true;
  }
}

}  // namespace

cudaError_t run_grid(const Grid& grid, const std::function<void()>& thread) {
  const unsigned threads = grid.threads.x * grid.threads.y;
  if (grid.blocks.x == 0 || threads == 0 || threads > 1024 || threads % kLanes != 0 ||
      grid.shared_bytes > kSharedBytes) {
    return cudaErrorInvalidConfiguration;
  }
  gridDim = grid.blocks;
  blockDim = grid.threads;
  Block& b = running();
  while (b.lanes.size() < threads) add_lane();
  b.thread = thread;
  b.faulted = false;
  b.memory = std::vector<unsigned char>(grid.shared_bytes);
  for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) {
    std::ranges::fill(b.memory, 0xFF);
    if (!run_block(threads) || b.faulted) {
      b.lanes.clear();  // some stand in the middle of a thread
      return cudaErrorLaunchFailure;
    }
  }
  return cudaSuccess;
}

void sync_warp() { wait_at(State::kAtWarpBarrier); }
void sync_block() { wait_at(State::kAtBlockBarrier); }

void* block_memory() { return running().memory.data(); }

void start_copy(void* to, const void* from, std::size_t bytes) {
  Block& b = running();
  const auto address = [](const void* pointer) {
    return reinterpret_cast<std::uintptr_t>(pointer);
  };
  if (address(to) < address(b.memory.data()) ||
      address(to) + bytes > address(b.memory.data()) + b.memory.size() ||
      (address(to) | address(from)) % bytes != 0) {
    b.faulted = true;
    return;
  }
  std::memset(to, 0xFF, bytes);
  b.lanes[b.current].copies.push_back({to, from, bytes});
}

void finish_copies() {
  std::vector<Copy>& copies = running().lanes[running().current].copies;
  for (const Copy& copy : copies) std::memcpy(copy.to, copy.from, copy.bytes);
  copies.clear();
}

void Accumulator::add(float a0, float a1, float a2, float a3, float b0, float b1) {
  running().lanes[running().current].products.push_back({c_, {a0, a1, a2, a3}, {b0, b1}});
}

float Accumulator::get(int i) const {
  if (!running().lanes[running().current].products.empty()) sync_warp();
  return c_[i];
}

}  // namespace warmstart::kernels::gpu
