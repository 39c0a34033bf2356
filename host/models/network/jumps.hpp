// The search for a kink: a place where one batch's gradient jumps. Autodiff's Hessian shows nothing
// of it, and differences of the gradient drown it in noise unless a batch has thousands.
#pragma once

#include "host/models/network/trial.hpp"

namespace warmstart {

/// Looks along a random line through the weights, 1% of their length each way, and leaves the
/// network there. A smooth loss takes five gradients, and no loss more than 25. A jump within the
/// rounding errors is passed over, and so is a jump in the second derivative alone.
bool gradient_jumps(Network& network, std::uint64_t seed, std::uint64_t batch, const Jitter& jitter,
                    double hessian_norm);

}  // namespace warmstart
