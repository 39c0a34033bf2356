// The keys, results and files that `hessian` has for a score model and for a user's network alike.
#pragma once

#include "host/run/run_folder.hpp"

namespace warmstart {

Key stop_table();
Stopping read_stopping(Section& root);

/// `model` has the members that only a score model, or only a network, has.
Json hessian_json(const HessianResult& result, const EstimateOptions& estimate, const Json& model);

void add_hessian_files(const HessianResult& result, RunFolder& folder);

}  // namespace warmstart
