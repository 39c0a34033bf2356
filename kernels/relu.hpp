// A two-layer ReLU network on a back end. Every matrix here is stored row by row.
#pragma once

#include <cstdint>
#include <iterator>
#include <span>

namespace warmstart::kernels {

/// f(x) = m^(-1/2) sum_r a_r max(w_r.x, 0), and the data that it descends on.
struct ReluJob {
  int dim = 0;
  bool double_precision = false;
  std::span<const double> weights;  // d x m
  std::span<const double> signs;    // a
  std::span<const double> inputs;   // d x n
  std::span<const double> labels;

  [[nodiscard]] std::int64_t width() const { return std::ssize(signs); }
};

inline constexpr int kMostPredictions = 1024;  // in one call
inline constexpr int kMoveBlock = 4096;        // neurons

/// A network in a back end's own memory. The bits depend on the job and the kind of device alone.
class ReluNetwork {
 public:
  virtual ~ReluNetwork() = default;

  /// Takes a step for each row of n values in `outputs`, and leaves f(X) after that step there.
  /// A new network's first step moves nothing, and so gives f(X) at the start.
  virtual void descend(double step_size, std::span<double> outputs) = 0;

  /// `inputs` is d x outputs.size().
  virtual void predict(std::span<const double> inputs, std::span<double> outputs) = 0;

  /// w(t) - w(0), d x count, of the neurons from `first` on: a multiple of kMoveBlock.
  virtual void read_moves(std::int64_t first, std::span<double> moves) = 0;

  /// The reverse. A step of size 0 then brings the rest of the network up to date.
  virtual void write_moves(std::int64_t first, std::span<const double> moves) = 0;

  /// For j <= i, entry (i, j) of n x n gets the number of neurons active on both samples.
  virtual void count_open_pairs(std::span<double> counts) = 0;
};

}  // namespace warmstart::kernels
