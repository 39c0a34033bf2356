#include "host/models/network/device_space.hpp"

namespace warmstart {

DeviceSpace::DeviceSpace(Network& network, DeviceOperator apply, std::vector<DeviceVector> excluded,
                         std::function<DeviceVector()> source, Index capacity)
    : network_(network),
      apply_(std::move(apply)),
      excluded_(std::move(excluded)),
      source_(std::move(source)),
      basis_(capacity) {}

DeviceVector DeviceSpace::allowed(const DeviceVector& v) const {
  DeviceVector left = v;
  for (const DeviceVector& other : excluded_)
    left = network_.combine({1, -other.dot(v)}, {left, other});
  return left;
}

Matrix DeviceSpace::vectors(const Matrix& weights) const {
  Matrix found(network_.size, weights.cols());
  for (Index j = 0; j < found.cols(); ++j)
    found.col(j) = network_.download(vector(weights.col(j))).normalized();
  return found;
}

DeviceVector DeviceSpace::vector(const Vector& weights) const {
  std::vector<double> factors;
  std::vector<DeviceVector> vectors;
  for (Index i = 0; i < weights.size(); ++i) {
    if (weights(i) == 0 && !(vectors.empty() && i + 1 == weights.size())) continue;
    factors.push_back(weights(i));
    vectors.push_back(basis_[i]);
  }
  return factors == std::vector{1.0} ? vectors[0] : network_.combine(factors, vectors);
}

double DeviceSpace::multiply(Index k) {
  basis_[k + 1] = apply_(basis_[k]);
  return basis_[k].dot(basis_[k + 1]);
}

Vector DeviceSpace::combine(const Vector& weights, Index products) {
  const Index k = weights.size() - 1;
  basis_[k] = vector(weights);
  if (products > 0) basis_[k] = allowed(basis_[k]);
  Vector found(products);
  for (Index i = 0; i < products; ++i) found(i) = basis_[k + 1 - products + i].dot(basis_[k]);
  return found;
}

/// By Gaussian elimination, so that only one vector beyond the basis is ever held.
void DeviceSpace::turn(const Matrix& weights) {
  Matrix left = weights;
  std::vector<Index> places(weights.cols());
  for (Index j = 0; j < weights.cols(); ++j) {
    Vector free = left.col(j).cwiseAbs();
    for (Index i = 0; i < j; ++i) free(places[i]) = 0;
    free.maxCoeff(&places[j]);
    const Vector column = left.col(j);
    basis_[places[j]] = vector(column);
    // The later columns, in terms of the basis with that one vector replaced.
    for (Index later = j + 1; later < weights.cols(); ++later) {
      const double share = left(places[j], later) / column(places[j]);
      left.col(later) -= share * column;
      left(places[j], later) = share;
    }
  }
  std::vector<DeviceVector> turned(basis_.size());
  for (Index j = 0; j < weights.cols(); ++j) turned[j] = basis_[places[j]];
  basis_ = std::move(turned);
}

}  // namespace warmstart
