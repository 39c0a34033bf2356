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

/// For thin products, where BLAS would spend its time copying the factors.
template <class T>
void add_on_lanes(const Product& p, const T* rows, int samples, double* sums) {
  for_tiles<4>(p.left_rows, [&](auto height, int m) WS_LAMBDA {
    for_tiles<4>(p.right_rows, [&](auto width, int n) WS_LAMBDA {
      add_tile<decltype(height)::value, decltype(width)::value>(
          rows + std::ptrdiff_t{p.left + m} * kRowStride<T>,
          rows + std::ptrdiff_t{p.right + n} * kRowStride<T>, samples,
          sums + p.offset + std::ptrdiff_t{m} * p.right_rows + n, p.right_rows);
    });
  });
}

template <class T>
void add_with_blas(const Product& p, const T* rows, int samples, T* buffer, double* sums) {
  const int width = std::min(p.right_rows, 512);
  const int height = kProductValues / width;
  for (int n = 0; n < p.right_rows; n += width) {
    for (int m = 0; m < p.left_rows; m += height) {
      const int columns = std::min(width, p.right_rows - n);
      const int lines = std::min(height, p.left_rows - m);
      multiply_rows(rows + std::ptrdiff_t{p.left + m} * kRowStride<T>, lines,
                    rows + std::ptrdiff_t{p.right + n} * kRowStride<T>, columns, samples,
                    kRowStride<T>, buffer);
      for (std::ptrdiff_t i = 0; i < lines; ++i) {
        double* line = sums + p.offset + (m + i) * p.right_rows + n;
        for (int j = 0; j < columns; ++j) line[j] += buffer[i * columns + j];
      }
    }
  }
}
