// The keys, results and files that `hessian` has for a score model and for a user's network alike.
#pragma once

#include "host/run/run_folder.hpp"

namespace warmstart {

Key stop_table();
Stopping read_stopping(Section& root);

Json stopped_json(const Stopped& stopped, Quantity quantity);
Json matrix_free_json(const MatrixFree& extra);
Json curvature_json(const Curvature& curvature);

void add_hessian_files(const HessianResult& result, RunFolder& folder);

}  // namespace warmstart
