// The layout of a ReLU network and its inputs, which both back ends share.
//
// Neurons lie in tiles of kTile. A tile's weights are [coordinate][neuron], and its gates are one
// word a sample, with bit r set where neuron r has w.x >= 0. A weight is its start plus its move,
// kept apart: a step moves it by about m^(-1/2), and float32 would round much of that away.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/relu.hpp"

namespace warmstart::kernels {

inline constexpr int kTile = 32;

constexpr std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

constexpr std::int64_t weight_at(std::int64_t neuron, int coordinate, int dim) {
  return (neuron / kTile * dim + coordinate) * kTile + neuron % kTile;
}

/// Padding neurons have zero weights and gains, so they add nothing and every gate is open.
template <class T>
struct PackedNeurons {
  PackedNeurons(const ReluJob& job, int tile_multiple)
      : tiles(round_up(job.width(), std::int64_t{kTile} * tile_multiple) / kTile),
        start(tiles * kTile * job.dim),
        gains(tiles * kTile) {
    const std::int64_t width = job.width();
    for (std::int64_t first = 0; first < width; first += kTile) {
      for (int k = 0; k < job.dim; ++k) {
        std::copy_n(&job.weights[k * width + first], std::min<std::int64_t>(kTile, width - first),
                    &start[weight_at(first, k, job.dim)]);
      }
    }
    const double scale = 1 / std::sqrt(static_cast<double>(width));
    for (std::int64_t r = 0; r < width; ++r) gains[r] = static_cast<T>(job.signs[r] * scale);
  }

  std::int64_t tiles;
  std::vector<T> start;
  std::vector<T> gains;  // a / sqrt(m)
};

/// The inputs in both orders, padded with zeros.
template <class T>
struct PackedInputs {
  PackedInputs(std::span<const double> inputs, int dim, int sample_multiple, int dim_multiple)
      : count(static_cast<int>(inputs.size() / dim)),
        padded_count(round_up(count, sample_multiple)),
        padded_dim(round_up(dim, dim_multiple)),
        by_sample(padded_count * padded_dim),
        by_coordinate(dim * padded_count) {
    for (std::int64_t k = 0; k < dim; ++k) {
      for (std::int64_t i = 0; i < count; ++i) {
        by_sample[i * padded_dim + k] = by_coordinate[k * padded_count + i] =
            static_cast<T>(inputs[k * count + i]);
      }
    }
  }

  int count;
  std::int64_t padded_count, padded_dim;
  std::vector<T> by_sample, by_coordinate;
};

/// Fills `moves`, d x count, from the tiles that begin at `packed`.
template <class T>
void unpack_moves(const T* packed, int dim, std::span<double> moves) {
  const auto count = static_cast<std::int64_t>(moves.size() / dim);
  for (int k = 0; k < dim; ++k) {
    for (std::int64_t r = 0; r < count; ++r) moves[k * count + r] = packed[weight_at(r, k, dim)];
  }
}

template <class T>
void pack_moves(std::span<const double> moves, int dim, T* packed) {
  const auto count = static_cast<std::int64_t>(moves.size() / dim);
  for (std::int64_t i = 0; i < std::ssize(moves); ++i) {
    packed[weight_at(i % count, static_cast<int>(i / count), dim)] = static_cast<T>(moves[i]);
  }
}

}  // namespace warmstart::kernels
