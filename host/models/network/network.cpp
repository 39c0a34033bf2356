#include "host/models/network/network.hpp"

#include <cfloat>
#include <cmath>

#include "host/bad_input.hpp"
#include "host/estimate/batches.hpp"

namespace warmstart {

double DeviceVector::dot(const DeviceVector& other) const { return network->inner(*this, other); }

double DeviceVector::norm() const {
  constexpr double kLeastSoundSquare = 1e-20;
  const double square = dot(*this);
  if (std::isnan(square) || (square > kLeastSoundSquare && std::isfinite(square)))
    return std::sqrt(square);
  const double most = network->maxima(*this).maxCoeff();
  if (!std::isfinite(most)) return most;
  if (most < (network->in_float64() ? DBL_MIN : FLT_MIN)) return 0;
  const DeviceVector scaled = (1 / most) * *this;
  return most * std::sqrt(scaled.dot(scaled));
}

DeviceVector DeviceVector::normalized() const { return (1 / norm()) * *this; }

DeviceVector operator+(const DeviceVector& a, const DeviceVector& b) {
  return a.network->combine({1, 1}, {a, b});
}

DeviceVector operator-(const DeviceVector& a, const DeviceVector& b) {
  return a.network->combine({1, -1}, {a, b});
}

DeviceVector operator*(double factor, const DeviceVector& v) {
  return v.network->combine({factor}, {v});
}

Vector Pass::quotients_in(Index groups) const {
  const double total = rows.sum();
  const double overall = rows.dot(quotients) / total;
  const Vector offsets = rows.array() * (quotients.array() - overall);
  Vector found(groups);
  for (Index g = 0; g < groups; ++g) {
    const kernels::Range group =
        even_share({0, static_cast<std::uint64_t>(rows.size())}, groups, g);
    found(g) = offsets.segment(group.first, group.count).sum();
  }
  return overall + static_cast<double>(groups) / total * found.array();
}

bool Network::in_float64() const { return epsilon <= DBL_EPSILON; }

DeviceVector Network::random_vector(std::uint64_t seed, std::uint64_t index, bool normal) {
  return draw(Draws{.seed = ~seed, .first = index}.key(), normal);
}

void Network::require(HessianTerm term) const {
  if (term == HessianTerm::kWhole || has_outputs) return;
  throw bad_input(
      "the Hessian's terms need the network's outputs; give from_torch or from_jax the function "
      "`outputs`, and a loss of what it returns");
}

}  // namespace warmstart
