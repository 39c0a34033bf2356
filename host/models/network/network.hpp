// A user's network in a framework such as JAX or PyTorch, which differentiates it a batch at a
// time.
#pragma once

#include "warmstart/objective.hpp"

namespace warmstart {

/// A key picks a batch and all its noise. Gradients and products add up in one running sum, which
/// stays on the network's device until it is taken.
class Network {
 public:
  virtual ~Network() = default;

  /// Puts other weights in place of the picked ones.
  virtual void move(const Vector& point) = 0;

  /// Sets the vector v of the next products.
  virtual void aim(const Vector& v) = 0;

  /// Returns the batch's loss.
  virtual double add_gradient(std::uint64_t key) = 0;

  /// Returns the batch's loss, and v'Hv on it if `quotient` asks for that.
  virtual std::pair<double, double> add_product(std::uint64_t key, bool quotient) = 0;

  /// Returns the running sum times `factor`, and clears it.
  virtual Vector take(double factor) = 0;

  /// Whether these batches are seen to give the network the same inputs, whatever its own noise.
  virtual bool same_inputs(const std::vector<std::uint64_t>& keys) = 0;

  std::string framework;
  std::string device;
  double epsilon = 0;  // of the coarsest parameter's type
  std::vector<Block> blocks;
  Vector point;  // the user's weights

  /// Keys of batch `index` of a seed's stream.
  static std::uint64_t key(std::uint64_t seed, std::uint64_t index) {
    return Draws{.seed = seed, .first = index}.key();
  }

  /// These two are of one batch, with an empty running sum.
  std::pair<double, Vector> gradient(std::uint64_t key) {
    const double loss = add_gradient(key);
    return {loss, take(1)};
  }

  Vector product(std::uint64_t key, const Vector& v) {
    aim(v);
    add_product(key, false);
    return take(1);
  }
};

}  // namespace warmstart
