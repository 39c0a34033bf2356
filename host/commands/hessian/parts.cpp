// The keys, results and files that `hessian` has for a score model and for a user's network alike.
#include "host/commands/hessian/command.hpp"
#include "host/commands/spectrum.hpp"

namespace warmstart {
namespace {

/// The most parameters for which the whole Hessian is saved.
constexpr std::int64_t kMostSavedParameters = 4096;

Json stopped_json(const Stopped& stopped, Quantity quantity) {
  return {{"reason", name_of(stopped.reason)},
          {"quantity", name_of(quantity)},
          {"error", stopped.error},
          {"target", to_json(stopped.target)},
          {"looks", stopped.looks},
          {"student", stopped.student},
          {"samples_drawn", stopped.samples_drawn},
          {"samples_needed", to_json(stopped.samples_needed)},
          {"seconds_needed", to_json(stopped.seconds_needed)}};
}

Json curvature_json(const Curvature& curvature) {
  Json eigenvalues = Json::array();
  for (const Eigenvalue& eigenvalue : curvature.eigenvalues) {
    eigenvalues.push_back({{"value", eigenvalue.value}, {"multiplicity", eigenvalue.multiplicity}});
    if (eigenvalue.residual) eigenvalues.back()["residual"] = *eigenvalue.residual;
  }
  return {{"smallest", to_json(curvature.smallest)},
          {"verdict", name_of(curvature.verdict)},
          {"eigenvalues", std::move(eigenvalues)}};
}

}  // namespace

Key stop_table() {
  return key::table("stop", {"absolute", "relative", "quantity", "sign", "seconds"});
}

Stopping read_stopping(Section& root) {
  Stopping rules;
  if (!root.has("stop")) return rules;
  Section table = root.child("stop");
  for (const auto& [key, value] : {std::pair{"absolute", &rules.absolute},
                                   {"relative", &rules.relative},
                                   {"seconds", &rules.seconds}}) {
    if (table.has(key)) *value = table.number(key, 0);
  }
  rules.quantity = table.choice("quantity", rules.quantity);
  rules.sign = table.flag("sign", false);
  return rules;
}

Json hessian_json(const HessianResult& result, const EstimateOptions& estimate, const Json& model) {
  Json json = run_json(result, estimate);
  json["seconds"] = result.seconds;
  json.update(model);
  json.update({{"parameters", result.parameters},
               {"loss", to_json(result.loss)},
               {"gradient", to_json(result.gradient_norm, "norm")},
               {"subspace_error", to_json(result.subspace_error)},
               {"rounding_floor", result.rounding_floor}});
  json.update(curvature_json(result.hessian));
  if (const auto& rest = result.modulo_symmetry) {
    json["modulo_symmetry"] = {{"modes", rest->modes},
                               {"smallest", rest->smallest ? to_json(*rest->smallest) : Json()},
                               {"verdict", name_of(rest->verdict)}};
  }
  json["largest"] = to_json(result.largest);
  add_ends(json, result.lowest, result.highest);
  if (const auto& extra = result.matrix_free) {
    json["trace"] = {{"value", extra->trace.value},
                     {"stderr", to_json(extra->trace.standard_error)}};
    json["lanczos"] = {{"products", extra->products}, {"converged", extra->converged}};
    json["density"] = {{"nodes", flatten(extra->nodes)}, {"weights", flatten(extra->weights)}};
  }
  if (result.stopped) json["stop"] = stopped_json(*result.stopped, estimate.stop.quantity);
  if (const auto& control = result.control) {
    json["control"] = {{"loss", control->loss},
                       {"gradient", control->gradient},
                       {"hessian", control->hessian},
                       {"gain", control->gain}};
  }
  if (result.squared) json["squared"] = curvature_json(*result.squared);
  if (result.cross) json["cross"] = curvature_json(*result.cross);
  if (const auto& exact = result.exact) {
    json["exact"] = {{"loss", exact->loss}, {"smallest", exact->smallest}, {"error", exact->error}};
    if (exact->eigenvalues.size() > 0) json["exact"]["largest"] = exact->eigenvalues.maxCoeff();
  }
  json["warnings"] = result.warnings;
  return json;
}

void add_hessian_files(const HessianResult& result, RunFolder& folder) {
  folder.add_vector("gradient.npy", result.gradient);
  if (result.gradient_error.size() > 0)
    folder.add_vector("gradient_stderr.npy", result.gradient_error);
  if (!result.lowest.values.empty()) {
    folder.add_matrix("lowest_vectors.npy", result.lowest.vectors);
    folder.add_matrix("highest_vectors.npy", result.highest.vectors);
  }
  if (result.exact && result.exact->eigenvalues.size() > 0)
    folder.add_vector("exact_eigenvalues.npy", result.exact->eigenvalues);
  if (const auto& extra = result.matrix_free) {
    std::string text = "eigenvalue,weight\n";
    for (Index i = 0; i < extra->nodes.size(); ++i)
      text += csv_line({extra->nodes(i), extra->weights(i)});
    return folder.add_text("density.csv", text);
  }
  if (result.parameters > kMostSavedParameters) return;
  folder.add_matrix("hessian.npy", result.dense(result.hessian));
  if (result.squared) folder.add_matrix("squared.npy", result.dense(*result.squared));
  if (result.cross) folder.add_matrix("cross.npy", result.dense(*result.cross));
}

}  // namespace warmstart
