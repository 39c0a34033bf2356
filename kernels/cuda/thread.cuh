// One sample a thread: the numbers and the Column that kernels/math/math-inl.hpp asks for.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kernels/cuda/device.cuh"
#include "kernels/math/plan.hpp"

#define WS_INLINE __device__ __forceinline__
#define WS_SHARED WS_INLINE
#define WS_LAMBDA __attribute__((always_inline))
#ifdef __CUDA_ARCH__
#define WS_UNROLL _Pragma("unroll")
#define WS_KEEP_LOOP _Pragma("unroll 1")
#else
#define WS_UNROLL
#define WS_KEEP_LOOP
#endif
#define WS_UNROLL_TILE WS_UNROLL

namespace warmstart::kernels::gpu {

WS_INLINE float mul_add(float a, float b, float c) { return fmaf(a, b, c); }
WS_INLINE float maximum(float a, float b) { return fmaxf(a, b); }
WS_INLINE float expm1(float a) { return expm1f(a); }

WS_INLINE double mul_add(double a, double b, double c) { return ::fma(a, b, c); }
WS_INLINE double maximum(double a, double b) { return ::fmax(a, b); }
WS_INLINE double exp(double a) { return ::exp(a); }
WS_INLINE double expm1(double a) { return ::expm1(a); }
WS_INLINE double log(double a) { return ::log(a); }
WS_INLINE double sqrt(double a) { return ::sqrt(a); }
WS_INLINE void sin_cos(double angle, double& sine, double& cosine) {
  ::sincos(angle, &sine, &cosine);
}

template <class T>
WS_INLINE T if_negative(T test, T yes, T no) {
  return test < 0 ? yes : no;
}

inline constexpr int kWarp = 32;

/// Neighbours in memory, for one wide load or store.
template <class T>
struct alignas(16) Four {
  T at[4];
};

template <class T>
WS_INLINE Four<T> load_four(const T* values) {
  return *reinterpret_cast<const Four<T>*>(values);
}

/// Who multiplies the bulk factors: plain arithmetic, mma, or cuBLAS on tensor cores.
enum class Multiplier { kPlain, kMma, kCublas };

/// Prepares a float for tensor cores, which drop its low 13 bits. Rounding to nearest would shift a
/// factor that every sample shares (J = c I under a sharp posterior) by up to 5e-4, and no sample
/// count cures that. Adding a dither that is uniform over samples makes the rounding unbiased.
/// cuBLAS might round again, so its factors have the low bits cleared.
template <Multiplier kMultiplier>
WS_INLINE float round_to_tf32(float value, std::uint64_t sample) {
  const std::uint32_t dither = static_cast<std::uint32_t>(sample) * 0x9E3779B9U >> 19;
  const std::uint32_t exact = __float_as_uint(value);
  // The sum would wrap the device's NaN, 0x7fffffff, round to -0.
  const std::uint32_t bits = std::max(static_cast<int>(exact + dither), static_cast<int>(exact));
  return __uint_as_float(kMultiplier == Multiplier::kCublas ? bits & ~0x1FFFU : bits);
}

/// Storage is anything with operator[](row): registers when fused, device memory when staged.
template <class T, class Storage, Multiplier kMultiplier>
class ThreadColumn {
 public:
  using Real = T;
  using Word = std::uint32_t;

  WS_INLINE ThreadColumn(Storage storage, std::uint64_t index, bool live)
      : storage_(storage), index_(index), live_(live) {}

  WS_INLINE T get(int row) const { return storage_[row]; }
  WS_INLINE void set(int row, T value) { storage_[row] = value; }
  WS_INLINE void set_operand(int row, T value) {
    if constexpr (kMultiplier != Multiplier::kPlain)
      value = round_to_tf32<kMultiplier>(value, index_);
    set(row, value);
  }

  WS_INLINE Word position() const { return static_cast<Word>(index_); }
  WS_INLINE Word sequence() const { return static_cast<Word>(index_ >> 32); }
  WS_INLINE Word sobol_point(const Word* table) const {
    return table[position() & 255] ^ SobolLayout::upper_bytes(table, position());
  }
  WS_INLINE T live() const { return live_ ? 1 : 0; }
  WS_INLINE T uniform(Word word) const { return mul_add(T(word), T(0x1p-32), T(0x1p-33)); }

  /// The words that curand_init(seed, index, 4 * block) and curand4 give, without their state.
  WS_INLINE void random(std::uint64_t seed, int block, Word (&words)[4]) const {
    const uint4 counter{static_cast<Word>(block), static_cast<Word>(Purpose::kSamples), position(),
                        static_cast<Word>(index_ >> 32)};
    const uint4 bits =
        curand_Philox4x32_10(counter, {static_cast<Word>(seed), static_cast<Word>(seed >> 32)});
    words[0] = bits.x;
    words[1] = bits.y;
    words[2] = bits.z;
    words[3] = bits.w;
  }

  template <class Address>
  WS_INLINE void fetch(int row, int count, Word word, const Address& address) {
    const T* source = address(word);
    WS_UNROLL
    for (int i = 0; i < count; ++i) set(row + i, source[i]);
  }

 private:
  Storage storage_;
  std::uint64_t index_;
  bool live_;
};

#include "kernels/math/math-inl.hpp"

}  // namespace warmstart::kernels::gpu
