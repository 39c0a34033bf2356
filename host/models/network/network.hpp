// A user's network in a framework such as JAX or PyTorch, which differentiates it and holds its
// vectors.
#pragma once

#include <memory>

#include "host/numerics/linalg.hpp"
#include "warmstart/objective.hpp"

namespace warmstart {

class Network;

/// A vector over the picked parameters, on the network's device. It never changes, so a copy costs
/// nothing.
struct DeviceVector {
  Network* network = nullptr;
  std::shared_ptr<void> held = {};

  explicit operator bool() const { return held != nullptr; }

  [[nodiscard]] double dot(const DeviceVector& other) const;

  /// Right even where the squares would overflow or vanish.
  [[nodiscard]] double norm() const;
  [[nodiscard]] DeviceVector normalized() const;
};

inline double length_of(const DeviceVector& v) { return v.norm(); }

DeviceVector operator+(const DeviceVector& a, const DeviceVector& b);
DeviceVector operator-(const DeviceVector& a, const DeviceVector& b);
DeviceVector operator*(double factor, const DeviceVector& v);

/// Consecutive batches of a seed's stream. A place in it picks a batch and all its noise.
struct BatchRange {
  std::uint64_t seed = 0;
  std::uint64_t first = 0;
  std::uint64_t count = 1;
};

/// The Hessian is the sum of the other two.
enum class HessianTerm { kWhole, kGaussNewton, kRest };

/// A gradient or a product Hv over some batches, each of which weighs as much as it has rows.
struct Pass {
  DeviceVector mean;
  Vector rows, losses;        // of each batch
  Vector quotients, lengths;  // v'Hv and |Hv| on each, if they were asked for

  [[nodiscard]] double loss() const { return rows.dot(losses) / rows.sum(); }

  /// The quotients of so many groups of consecutive batches. Their plain mean and its standard
  /// error are those of the whole pass, however the groups' rows differ.
  [[nodiscard]] Vector quotients_in(Index groups) const;
};

class Network {
 public:
  virtual ~Network() = default;

  virtual Pass gradient(const BatchRange& batches) = 0;

  /// `each` asks for the quotients and the lengths.
  virtual Pass product(const DeviceVector& v, const BatchRange& batches, HessianTerm term,
                       bool each) = 0;

  /// Later passes, of one batch each, are at the user's weights plus `offset`, if there is one.
  virtual void move(const DeviceVector& offset) = 0;

  /// Whether these batches are seen to give the network the same inputs, whatever its own noise.
  virtual bool same_inputs(const BatchRange& batches) = 0;

  /// Whether the data is shuffled, or a batch so far has drawn random numbers.
  virtual bool has_drawn() = 0;

  virtual DeviceVector weights() = 0;
  virtual DeviceVector upload(const Vector& values) = 0;
  virtual Vector download(const DeviceVector& v) = 0;

  /// Independent entries, which are normal or else 1 and -1.
  virtual DeviceVector draw(std::uint64_t key, bool normal) = 0;

  virtual DeviceVector combine(const std::vector<double>& factors,
                               const std::vector<DeviceVector>& vectors) = 0;
  virtual DeviceVector entrywise(const DeviceVector& a, const DeviceVector& b) = 0;
  virtual double inner(const DeviceVector& a, const DeviceVector& b) = 0;

  /// The greatest magnitude in each block.
  virtual Vector maxima(const DeviceVector& v) = 0;

  std::string framework;
  std::string device;
  double epsilon = 0;  // of the coarsest parameter's type
  std::vector<Block> blocks;
  Index size = 0;
  double length = 0;  // of the user's weights

  /// The stream is one pass over the user's data after another, each of so many batches. This is 0
  /// if the loss draws its own.
  std::uint64_t epoch = 0;
  bool in_order = false;     // the data cannot be shuffled, so only whole passes are fair samples
  bool has_outputs = false;  // which the terms need

  [[nodiscard]] bool in_float64() const;

  /// The batches of one pass. A loss that draws its own may hold all the data in one.
  [[nodiscard]] std::uint64_t whole() const { return std::max<std::uint64_t>(epoch, 1); }

  /// Vector `index` of a seed's stream of them, which is independent of its batches.
  DeviceVector random_vector(std::uint64_t seed, std::uint64_t index, bool normal = true);

  /// Throws std::invalid_argument if the network cannot give it.
  void require(HessianTerm term) const;
};

}  // namespace warmstart
