// What the samplers of all families share: blocks of samples on threads, and the reverse process.
#pragma once

#include "host/models/score/level.hpp"
#include "host/numerics/random.hpp"
#include "warmstart/sample.hpp"

namespace warmstart {

/// Takes the share of a block that is done. False tells the block to give up.
using Attend = std::function<bool(double)>;

/// Returns the n samples from `first` on, one a column, and attends now and then if that is slow.
using SampleBlock = std::function<Matrix(Index first, Index n, const Attend& attend)>;

/// Makes `count` samples, one a row. Each takes about `normals` numbers of memory.
Matrix in_blocks(std::int64_t count, Index dim, Index normals, const RunOptions& run,
                 const SampleBlock& block);

/// Fills a column with the normals of one sample.
kernels::Choices draw_column(std::uint64_t seed, kernels::Purpose purpose, Index index,
                             Matrix& normals, Index column);

/// A model in some coordinates, with one point a column.
struct ReverseModel {
  std::function<Matrix(const Matrix& y, const Level& level)> clean;  // (y + sigma^2 s) / a
  std::function<Matrix(Index step)> noise;                           // from step 1 on
  Index attend_every = 1024;                                         // steps
};

/// ln(a / sigma) at the start and after each step. `gap` is the distance between the model's
/// furthest modes at time 0, if the process may begin between them.
std::vector<double> reverse_levels(const Reverse& reverse, double gap = 0);

/// Moves y through the process, and returns the level at its end. It does not denoise.
Level run_reverse(const ReverseModel& model, const std::vector<double>& levels,
                  const Attend& attend, Matrix& y);

}  // namespace warmstart
