// What the back end has asked of the emulated device, for tests to read and reset.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace warmstart::emulator {

struct Traffic {
  int waits = 0;
  std::size_t downloaded_bytes = 0;

  /// All that cuBLAS can pick a kernel by: m, n, k, the leading dimensions, the strides, the batch
  /// count, and the addresses modulo 256.
  std::vector<std::array<std::int64_t, 13>> blas_calls;
};

}  // namespace warmstart::emulator

extern "C" __attribute__((visibility("default"))) warmstart::emulator::Traffic*
warmstart_emulator_traffic();
