// EndSearch over vectors on a network's device.
#pragma once

#include "host/estimate/end_search.hpp"
#include "host/models/network/network.hpp"

namespace warmstart {

using DeviceOperator = std::function<DeviceVector(const DeviceVector&)>;

class DeviceSpace final : public VectorSpace {
 public:
  /// The vectors stay at right angles to the orthonormal ones in `excluded`. `source` gives the
  /// start, and any later random vector.
  DeviceSpace(Network& network, DeviceOperator apply, std::vector<DeviceVector> excluded,
              std::function<DeviceVector()> source, Index capacity);

  [[nodiscard]] Index dimension() const override { return network_.size - std::ssize(excluded_); }
  [[nodiscard]] Index capacity() const override { return std::ssize(basis_); }
  void draw(Index k) override { basis_[k] = allowed(source_()); }
  double multiply(Index k) override;
  Vector combine(const Vector& weights, Index products) override;
  void turn(const Matrix& weights) override;
  [[nodiscard]] Matrix vectors(const Matrix& weights) const override;

  [[nodiscard]] DeviceVector vector(const Vector& weights) const;

 private:
  [[nodiscard]] DeviceVector allowed(const DeviceVector& v) const;

  Network& network_;
  DeviceOperator apply_;
  std::vector<DeviceVector> excluded_;
  std::function<DeviceVector()> source_;
  std::vector<DeviceVector> basis_;
};

}  // namespace warmstart
