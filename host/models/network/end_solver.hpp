// One end of the spectrum of a fixed matrix on a network's device. Values are those of sign * H,
// whose lowest eigenvalue is wanted.
#pragma once

#include "host/models/network/device_space.hpp"

namespace warmstart {

struct RitzPair {
  DeviceVector vector;  // of length 1
  double value = 0;
  double residual = 0;
  double gap = 0;                    // to the next eigenvalue, as far as it has shown itself
  double norm = 0;                   // of H, from below
  std::optional<double> limit = {};  // nothing lies below it, but for one random start in 50
};

struct EndSolver {
  Network& network;
  DeviceOperator apply;
  double sign;

  /// How near to the eigenvalue a pair's value and its limit must be.
  std::function<double(const RitzPair&)> tolerance;
  std::function<DeviceVector()> random_vector;
  Index most_products;  // of one search

  /// Whether the matrix has no sampling error, so that the pair will surely need a limit.
  std::function<bool()> is_exact = [] { return true; };

  /// Unless it is, this gets the next few Ritz pairs of each search for a limit, with their rank.
  std::function<void(Index, const DeviceVector&, double)> on_neighbour = {};

  /// From a random start. The pair has a limit, unless the products run out.
  [[nodiscard]] RitzPair solve() const;

  /// From a pair of a nearby matrix. The result may have no limit, since such a start may hold
  /// nothing of the lowest eigenvector.
  [[nodiscard]] RitzPair refine(const RitzPair& nearby) const;

  /// Gives a refined pair its limit, by a search beside its vector. If that meets something too
  /// low, it solves afresh.
  [[nodiscard]] RitzPair confirm(RitzPair pair) const;
};

}  // namespace warmstart
