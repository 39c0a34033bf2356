// One end of the spectrum of a network's expected Hessian, to a given accuracy. Each stage solves
// on more batches than the last, from the last one's vector. docs/methods.md has the method.
#pragma once

#include "host/models/network/end_solver.hpp"
#include "host/models/network/trial.hpp"

namespace warmstart {

struct EndTask {
  double sign = -1;                   // 1 for the smallest eigenvalue, and -1 for the largest
  double relative = 0, absolute = 0;  // it is enough to meet either
  std::uint64_t seed = 0;
  std::uint64_t most_batches = 0;  // of a stage that samples
  Index most_products = 1000;      // of one search
  HessianTerm term = HessianTerm::kWhole;
  DeviceVector scale = {};  // if there is one, the matrix is diag(scale) H diag(scale)

  RitzPair start = {};  // its vector, gap and norm, if it has a vector

  /// As a share of the norm, from earlier checks of this loss. Without it the checks are made.
  std::optional<double> rounding = {};
};

struct EndFound {
  Interval interval;  // of H, whatever the sign
  RitzPair pair;
  double rounding = 0;  // as a share of the norm
  bool exact = false;   // no sampling error is left
  Stopped stopped;
};

/// Throws as try_network() does.
EndFound find_end(Network& network, EndTask task, const RunOptions& run);

}  // namespace warmstart
