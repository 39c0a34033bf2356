// What one batch's gradient at nearby weights shows: wrong products, and kinks.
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

/// With central differences along the unit vector v, whose product this is. `noise` is the length
/// of the gradient's rounding error.
Comparison compare_product(Network& network, const BatchRange& batch, const DeviceVector& v,
                           const DeviceVector& product, const Jitter& jitter, double noise);

/// Searches for a kink, where the gradient jumps. Autodiff's Hessian shows nothing of it, and
/// differences of the gradient drown it in noise unless a batch has thousands.
///
/// Looks along a random line through the weights, 1% of their length each way, and leaves the
/// network there. A smooth loss takes five gradients, and no loss more than 25. A jump within the
/// rounding errors is passed over, and so is a jump in the second derivative alone.
bool gradient_jumps(Network& network, const BatchRange& batch, const Jitter& jitter,
                    double hessian_norm);

}  // namespace warmstart
