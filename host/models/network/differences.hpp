// One batch's products beside central differences of its gradient.
#pragma once

#include "host/models/network/trial.hpp"

namespace warmstart {

/// Ordered, so that the greatest of several findings stands for them all.
enum class Match {
  kUnclear,  // no step bears the product out, and none refutes it
  kAgrees,
  kKinks,  // the gradient changes by more than the product, in jumps
  kWrong,  // it does so smoothly
};

struct Comparison {
  Match match = Match::kUnclear;
  double gap = 0;  // if it is wrong, as a share of the product or of the true change
};

/// Along the unit vector v. `noise` is the length of the gradient's rounding error.
Comparison compare_product(Network& network, std::uint64_t key, const Vector& v,
                           const Jitter& jitter, double noise);

}  // namespace warmstart
