// From the tables of a `hessian` file to a problem.
#pragma once

#include "host/experiment/config.hpp"
#include "warmstart/hessian.hpp"

namespace warmstart {

struct HessianExperiment {
  Problem problem;
  EstimateOptions estimate;
  Config resolved;                    // the file with its defaults filled in
  std::vector<std::string> warnings;  // about what the file asked for
};

/// Checks every key, shape and limit before it generates any matrix. `threads` enters the estimate
/// of memory. Throws std::invalid_argument.
HessianExperiment load_hessian_experiment(Config config, int threads);

}  // namespace warmstart
