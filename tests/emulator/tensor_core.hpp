// The arithmetic of one TF32 tensor-core instruction, which rounds nothing to nearest.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace warmstart::emulator {

/// Tensor cores ignore the low 13 bits of a factor.
inline float to_tf32(float value) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & ~0x1FFFU);
}

/// c[n] += sum over k < 8 of a[k] b[k][n], for factors that are TF32 already. The products are
/// exact. They and c are aligned to the largest of the nine, and lose what lies more than two bits
/// below its last float32 bit. Their sum is then cut towards zero, to float32.
inline void tensor_core_add(const float (&a)[8], const float (&b)[8][8], float (&c)[8]) {
  constexpr std::uint64_t kExponent = 0x7FFULL << 52;
  constexpr std::uint64_t kBeyondFloat = (1ULL << 29) - 1;
  double terms[9][8];
  double peak[8];
  double plain[8];
  for (int n = 0; n < 8; ++n) peak[n] = std::abs(plain[n] = terms[8][n] = c[n]);
  for (int k = 0; k < 8; ++k) {
    for (int n = 0; n < 8; ++n) {
      plain[n] += terms[k][n] = double{a[k]} * b[k][n];
      peak[n] = std::max(peak[n], std::abs(terms[k][n]));
    }
  }
  double unit[8];
  double per_unit[8];
  std::int32_t units[8] = {};
  for (int n = 0; n < 8; ++n) {
    unit[n] = 0x1p-25 * std::bit_cast<double>(std::bit_cast<std::uint64_t>(peak[n]) & kExponent);
    per_unit[n] = 1 / std::max(unit[n], 0x1p-1000);
    if (!std::isfinite(plain[n])) {
      for (auto& row : terms) row[n] = 0;
    }
  }
  for (const auto& row : terms) {
    for (int n = 0; n < 8; ++n) units[n] += static_cast<std::int32_t>(row[n] * per_unit[n]);
  }
  for (int n = 0; n < 8; ++n) {
    const auto cut = std::bit_cast<std::uint64_t>(units[n] * unit[n]) & ~kBeyondFloat;
    c[n] = static_cast<float>(std::isfinite(plain[n]) ? std::bit_cast<double>(cut) : plain[n]);
  }
}

}  // namespace warmstart::emulator
