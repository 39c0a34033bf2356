// `hessian`: the loss, the gradient and the spectrum at one point.
#pragma once

#include "host/commands/problem_config.hpp"
#include "host/view/view.hpp"

namespace warmstart {

Command hessian_command();

PointExperiment load_hessian_experiment(Config& config, int threads);

// For a score model and for a user's network alike.
Key stop_table();
Stopping read_stopping(Section& root);

/// `model` has the members that only a score model, or only a network, has.
Json hessian_json(const HessianResult& result, const EstimateOptions& estimate, const Json& model);

void add_hessian_files(const HessianResult& result, RunFolder& folder);

namespace view {

const View& hessian_view();

/// These three serve `landscape` too. The fields are the smallest eigenvalue and the verdict.
Fields verdict_fields();
std::string verdict_sentence(const Json& curvature, const char* where);
void verdict_sweep(const Json& points, const Keys& keys, const Fields& fields, Page& page,
                   const std::string& kind = "");

}  // namespace view
}  // namespace warmstart
