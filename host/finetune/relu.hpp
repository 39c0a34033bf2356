// A two-layer ReLU network in training on a back end.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "host/finetune/linear.hpp"
#include "kernels/backend.hpp"
#include "kernels/relu.hpp"

namespace warmstart::finetune {

struct Neurons {
  Matrix weights;  // one neuron a row
  Vector signs;
};

/// Weights N(0, deviation^2), and signs +1 or -1 with equal chance. Neuron r depends on the seed
/// and first + r alone, so a wider network extends a narrower one.
Neurons random_neurons(Index width, Index dim, double deviation, std::uint64_t seed,
                       std::uint64_t first, int threads);

struct Movement {
  double total;    // |W(t) - W(0)|_F
  double largest;  // of any one neuron
};

class Relu {
 public:
  /// Keeps a reference to the sample.
  Relu(kernels::Backend& backend, const Neurons& neurons, const Sample& sample,
       bool double_precision);

  /// Takes the steps in short series, and calls `seen` with f(X) after each step. Before a series
  /// it calls `paused`, when the network is at the last step seen.
  void descend(double step_size, std::int64_t steps, const std::function<void(const Vector&)>& seen,
               const std::function<void()>& paused = {});

  [[nodiscard]] const Vector& outputs() const { return outputs_; }
  Vector predict(const Matrix& x);

  /// H(t).
  Matrix kernel();

  Movement movement();

  /// Turns the weights that training started from into the present ones.
  void add_moves(Matrix& weights);

  /// W(t) - W(0), and the way back to that time.
  Matrix moves();
  void set_moves(const Matrix& moves);

 private:
  void read_moves(const std::function<void(Index first, const Matrix& moves)>& seen);

  const Sample& sample_;
  Index width_;
  std::unique_ptr<kernels::ReluNetwork> network_;
  Vector outputs_;
};

}  // namespace warmstart::finetune
