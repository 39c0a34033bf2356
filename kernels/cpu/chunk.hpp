// The CPU's unit of work: one cache-sized chunk of samples on one instruction set.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/math/plan.hpp"

namespace warmstart::kernels::cpu {

/// Samples summed in the working precision before they are added in float64.
template <class T>
inline constexpr int kChunk = 1024 / sizeof(T);

/// Distance between rows of scratch memory. The extra cache line spreads them over the cache sets.
template <class T>
inline constexpr int kRowStride = kChunk<T> + 64 / sizeof(T);

/// Values in the buffer for a packed right factor.
inline constexpr int kProductValues = 1 << 16;

template <class T>
struct Chunk {
  const Context<T>* context;
  T* scratch;  // Rows::size rows, then kProductValues values; aligned to 64 bytes
  double* sums;
  std::uint64_t first;
  int count;
};

struct InstructionSet {
  std::string name;
  std::int64_t target;  // Highway's
  void (*add_float)(const Chunk<float>&);
  void (*add_double)(const Chunk<double>&);
};

/// Highway's mask of those that were compiled.
extern const std::int64_t kCompiledTargets;

/// Those that were compiled and that this processor has, best first.
std::vector<InstructionSet> instruction_sets();

}  // namespace warmstart::kernels::cpu
