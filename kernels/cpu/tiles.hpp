// A ReLU network on the CPU. Its unit of work is a run of tiles on one instruction set.
#pragma once

#include <cstdint>
#include <memory>

#include "kernels/math/neurons.hpp"

namespace warmstart::kernels::cpu {

/// Samples whose gates are spread out into numbers at one time, within the first-level cache.
inline constexpr int kGateBlock = 128;

/// Each pointer into the network is at the run's first tile.
template <class T>
struct TileRun {
  const PackedInputs<T>* inputs;
  int dim;
  int tiles;
  const T* start;
  const T* gains;
  T* moves;
  std::uint32_t* gates;  // null for a forward pass alone
  const T* residuals;
  T step_size;
  T* scratch;       // tile_scratch() values, aligned to 64 bytes
  double* outputs;  // gets the run's share of f(X)
};

constexpr std::int64_t tile_scratch(std::int64_t count, std::int64_t dim) {
  return (kGateBlock + dim) * kTile + count * kTile / 2;
}

struct TileKernels {
  void (*run_float)(const TileRun<float>&);
  void (*run_double)(const TileRun<double>&);

  /// Adds to counts[j], for j <= i, the bits that rows i and j share. A row has `words` words.
  void (*count_shared_bits)(const std::uint64_t* rows, int words, int i, double* counts);
};

/// `target` is InstructionSet::target.
TileKernels tile_kernels(std::int64_t target);

std::unique_ptr<ReluNetwork> open_relu(const ReluJob& job, int threads, const TileKernels& kernels);

}  // namespace warmstart::kernels::cpu
