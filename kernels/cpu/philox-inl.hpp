// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), which cuRAND also implements.
// Included inside a namespace that has WS_INLINE and multiply_wide() for its Word.

/// Turns a counter into four random words. To match curand_init(seed, index, offset), the counter
/// is (low and high word of offset / 4, low and high word of index).
template <class Word>
WS_INLINE void philox(std::uint64_t seed, Word (&words)[4]) {
  auto key_low = static_cast<std::uint32_t>(seed);
  auto key_high = static_cast<std::uint32_t>(seed >> 32);
#pragma GCC unroll 10
  for (int round = 0; round < 10; ++round) {
    Word high[2];
    Word low[2];
    multiply_wide(words[0], 0xD2511F53U, high[0], low[0]);
    multiply_wide(words[2], 0xCD9E8D57U, high[1], low[1]);
    words[0] = high[1] ^ (words[1] ^ Word(key_low));
    words[1] = low[1];
    words[2] = high[0] ^ (words[3] ^ Word(key_high));
    words[3] = low[0];
    key_low += 0x9E3779B9U;
    key_high += 0xBB67AE85U;
  }
}
