#include "host/models/network/device_space.hpp"

#include <algorithm>

namespace warmstart {

/// Thirteen vectors and the few beside them stay within 80 bytes a parameter in float32. A small
/// network gets more, which saves products where the spectrum's end is crowded.
DeviceSpace::DeviceSpace(Network& network, DeviceOperator apply, DeviceVector excluded,
                         std::function<DeviceVector()> source)
    : network_(network),
      apply_(std::move(apply)),
      excluded_(std::move(excluded)),
      source_(std::move(source)),
      basis_(std::clamp<Index>(4'000'000 / network.size, 13, 97)) {}

DeviceVector DeviceSpace::allowed(const DeviceVector& v) const {
  return excluded_ ? network_.combine({1, -excluded_.dot(v)}, {v, excluded_}) : v;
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
