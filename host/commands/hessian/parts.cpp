#include "host/commands/hessian/parts.hpp"

namespace warmstart {
namespace {

/// The most parameters for which the whole Hessian is saved.
constexpr std::int64_t kMostSavedParameters = 4096;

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

Json matrix_free_json(const MatrixFree& extra) {
  return {
      {"trace", {{"value", extra.trace.value}, {"stderr", to_json(extra.trace.standard_error)}}},
      {"lanczos", {{"products", extra.products}, {"converged", extra.converged}}},
      {"density", {{"nodes", flatten(extra.nodes)}, {"weights", flatten(extra.weights)}}}};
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
