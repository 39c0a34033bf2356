// Linear and deep linear networks, and the steps that train them.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "host/finetune/linear.hpp"

namespace warmstart::finetune {

/// A linear predictor as a function of one vector of parameters.
class Network {
 public:
  virtual ~Network() = default;

  [[nodiscard]] virtual Vector predictor(const Vector& at) const = 0;

  /// Turns a gradient by the predictor into one by the parameters, with zeros for frozen layers.
  [[nodiscard]] virtual Vector pull_back(const Vector& at, const Vector& gradient) const = 0;

  Vector start;
};

/// The product W_1 W_2 ... W_L, with every entry a parameter.
std::unique_ptr<Network> layered_network(const std::vector<Matrix>& layers, Index frozen);

/// The layers that a vector of such a network's parameters stands for, in the shapes of `like`.
std::vector<Matrix> layers_at(const Vector& parameters, std::vector<Matrix> like);

/// The same dynamics as balanced layers of any width, in d + 1 numbers: the first layer's column w,
/// and the norm s of every free layer after it.
std::unique_ptr<Network> rank_one_network(const Vector& source, Index depth, Index frozen);

/// Layers of rank one and equal norms whose product is `source`.
std::vector<Matrix> balanced_layers(const Vector& source, Index depth, Index width,
                                    std::uint64_t seed);

std::vector<Matrix> gaussian_layers(Index dim, Index depth, Index width, double deviation,
                                    std::uint64_t seed);

/// A network on its way down half the summed squared error. An empty `x` stands for the identity.
class Trajectory {
 public:
  /// Keeps both references.
  Trajectory(const Network& network, const Sample& sample);

  /// All layers at once, from their old values.
  void step(double size);

  /// Follows gradient flow for this long, by Dormand and Prince's pair of orders 5 and 4.
  void flow(double time);

  /// The state that a checkpoint must hold, and the way back to it.
  [[nodiscard]] Vector place() const;
  void go_to(const Vector& place);

  [[nodiscard]] const Vector& parameters() const { return parameters_; }
  [[nodiscard]] const Vector& predictor() const { return here_.predictor; }
  [[nodiscard]] double loss() const { return here_.loss; }

 private:
  struct Point {
    Vector predictor;
    double loss;
    Vector gradient;
  };

  [[nodiscard]] Point evaluate(const Vector& parameters) const;

  const Network& network_;
  const Sample& sample_;
  Vector parameters_;
  Point here_;
  double substep_ = std::numeric_limits<double>::infinity();
};

/// A step that is short against the curvature at the source and at `limit`.
double safe_step(const Sample& sample, double input_norm, const Vector& source, const Vector& limit,
                 Index depth, Index frozen);

}  // namespace warmstart::finetune
