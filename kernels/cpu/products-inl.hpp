// Sums over samples of products of rows. Included by chunk.cpp for each instruction set.

/// One kLeft x kRight tile of a product, with a sum for each lane in registers.
template <int kLeft, int kRight, class T>
WS_INLINE void add_tile(const T* left, const T* right, int samples, double* sums, int width) {
  const typename Lanes<T>::Tag tag;
  hn::Vec<decltype(tag)> total[kLeft][kRight];
  WS_UNROLL_TILE
  for (int m = 0; m < kLeft; ++m) {
    WS_UNROLL_TILE
    for (int n = 0; n < kRight; ++n) total[m][n] = hn::Zero(tag);
  }
  for (int i = 0; i < samples; i += Lanes<T>::kCount) {
    hn::Vec<decltype(tag)> factors[kRight];
    WS_UNROLL_TILE
    for (int n = 0; n < kRight; ++n) factors[n] = hn::Load(tag, right + n * kRowStride<T> + i);
    WS_UNROLL_TILE
    for (int m = 0; m < kLeft; ++m) {
      const auto value = hn::Load(tag, left + m * kRowStride<T> + i);
      WS_UNROLL_TILE
      for (int n = 0; n < kRight; ++n) total[m][n] = hn::MulAdd(value, factors[n], total[m][n]);
    }
  }
  WS_UNROLL_TILE
  for (int m = 0; m < kLeft; ++m) {
    WS_UNROLL_TILE
    for (int n = 0; n < kRight; ++n) {
      sums[m * width + n] += hn::GetLane(hn::SumOfLanes(tag, total[m][n]));
    }
  }
}

/// For thin products, where copying a factor would cost as much as multiplying.
template <class T>
void add_on_lanes(const Product& p, const T* rows, int samples, double* sums) {
  // Twelve sums and their factors fill sixteen registers.
  constexpr int kWidest = Lanes<float>::kCount < 16 ? 3 : 4;
  for_tiles<4>(p.left_rows, [&](auto height, int m) WS_LAMBDA {
    for_tiles<kWidest>(p.right_rows, [&](auto width, int n) WS_LAMBDA {
      add_tile<decltype(height)::value, decltype(width)::value>(
          rows + std::ptrdiff_t{p.left + m} * kRowStride<T>,
          rows + std::ptrdiff_t{p.right + n} * kRowStride<T>, samples,
          sums + p.offset + std::ptrdiff_t{m} * p.right_rows + n, p.right_rows);
    });
  });
}

/// Adds kRows x `columns` sums, from left rows and kVectors vectors of packed right factors.
/// Inlined, it shares registers with its caller's loops, and GCC spills sums in the inner one.
template <int kRows, int kVectors, class T>
HWY_NOINLINE void add_strip(const T* left, const T* strip, int samples, int columns, double* sums,
                            std::ptrdiff_t width) {
  constexpr int kLanes = Lanes<T>::kCount;
  const typename Lanes<T>::Tag tag;
  hn::Vec<decltype(tag)> total[kRows][kVectors];
  WS_UNROLL_TILE
  for (int m = 0; m < kRows; ++m) {
    // The sums may be in main memory, and have the whole loop below to arrive.
    for (int n = 0; n <= kVectors * kLanes; n += 8) __builtin_prefetch(sums + m * width + n, 1);
    WS_UNROLL_TILE
    for (int n = 0; n < kVectors; ++n) total[m][n] = hn::Zero(tag);
  }
#pragma GCC unroll 2
  for (std::ptrdiff_t i = 0; i < samples; ++i) {
    hn::Vec<decltype(tag)> factors[kVectors];
    WS_UNROLL_TILE
    for (int n = 0; n < kVectors; ++n) factors[n] = hn::Load(tag, strip + (2 * i + n) * kLanes);
    WS_UNROLL_TILE
    for (int m = 0; m < kRows; ++m) {
      const auto value = hn::Set(tag, left[m * kRowStride<T> + i]);
      WS_UNROLL_TILE
      for (int n = 0; n < kVectors; ++n) total[m][n] = hn::MulAdd(value, factors[n], total[m][n]);
    }
  }
  HWY_ALIGN T tile[kRows][kVectors * kLanes];
  WS_UNROLL_TILE
  for (int m = 0; m < kRows; ++m) {
    WS_UNROLL_TILE
    for (int n = 0; n < kVectors; ++n) hn::Store(total[m][n], tag, tile[m] + n * kLanes);
  }
  for (int m = 0; m < kRows; ++m) {
    if (columns >= kVectors * kLanes) {
      for (int n = 0; n < kVectors * kLanes; ++n) sums[m * width + n] += tile[m][n];
    } else {
      for (int n = 0; n < columns; ++n) sums[m * width + n] += tile[m][n];
    }
  }
}

/// For products with many left rows. Only the right factor is copied, into strips two vectors wide,
/// and the sums go straight into float64. BLAS would copy both factors, and pass over its result
/// twice.
template <class T>
void add_in_strips(const Product& p, const T* rows, int samples, T* buffer, double* sums) {
  constexpr int kWidth = 2 * Lanes<T>::kCount;
  constexpr int kHeight = Lanes<float>::kCount < 16 ? 6 : 12;  // for 16 or 32 registers
  constexpr int kBlock = kProductValues / kChunk<T>;
  for (int first = 0; first < p.right_rows; first += kBlock) {
    const int columns = std::min(kBlock, p.right_rows - first);
    const auto strip = [&](int n) { return buffer + std::ptrdiff_t{n} * kChunk<T>; };
    for (int n = 0; n < columns; n += kWidth) {
      const T* source = rows + std::ptrdiff_t{p.right + first + n} * kRowStride<T>;
      const int filled = std::min(kWidth, columns - n);
      if (filled < kWidth) std::fill_n(strip(n), samples * kWidth, T{0});
      for (int j = 0; j < filled; ++j) {
#pragma GCC unroll 8
        for (std::ptrdiff_t i = 0; i < samples; ++i)
          strip(n)[i * kWidth + j] = source[j * kRowStride<T> + i];
      }
    }
    for_tiles<kHeight>(p.left_rows, [&](auto height, int m) WS_LAMBDA {
      constexpr int kRows = decltype(height)::value;
      const T* left = rows + std::ptrdiff_t{p.left + m} * kRowStride<T>;
      double* line = sums + p.offset + std::ptrdiff_t{m} * p.right_rows + first;
      int n = 0;
      for (; n + kWidth / 2 < columns; n += kWidth)
        add_strip<kRows, 2>(left, strip(n), samples, columns - n, line + n, p.right_rows);
      if (n < columns)
        add_strip<kRows, 1>(left, strip(n), samples, columns - n, line + n, p.right_rows);
    });
  }
}
