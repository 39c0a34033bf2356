// The matrix-free estimate for a user's network. One sample is one of the user's batches.
#pragma once

#include "host/models/network/network.hpp"

namespace warmstart {

struct NetworkHessian {
  HessianResult result;
  std::function<Vector(const Vector&)> product;  // on the last look's batches
  bool autodiff_only = false;                    // its eigenvalues may not be the expected loss's
  bool whole_data = false;                       // it rests on one pass, without sampling error
  std::vector<HessianResult> terms = {};  // if asked for: the Gauss-Newton term, and the rest
};

/// Throws as hessian() does for an Objective, and as try_network() does. A loss that uses none
/// of the parameters is bad input too.
NetworkHessian network_hessian(const std::shared_ptr<Network>& network, EstimateOptions estimate,
                               const RunOptions& run);

}  // namespace warmstart
