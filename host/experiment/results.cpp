#include "host/experiment/results.hpp"

#include <unistd.h>

#include <array>
#include <map>
#include <nlohmann/json.hpp>

#include "host/bad_input.hpp"
#include "host/io/array.hpp"
#include "host/io/files.hpp"
#include "kernels/backend.hpp"

namespace warmstart {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr const char* kResultFile = "result.json";

/// Every file that a run may write, in the order in which they appear.
constexpr std::array kRunFiles = {"input.data.basis.npy",
                                  "input.data.means.npy",
                                  "input.data.weights.npy",
                                  "input.data.points.npy",
                                  "input.model.basis.npy",
                                  "input.model.means.npy",
                                  "input.model.weights.npy",
                                  "config.toml",
                                  "gradient.npy",
                                  "gradient_stderr.npy",
                                  "hessian.npy",
                                  "squared.npy",
                                  "cross.npy",
                                  kResultFile};

Json or_null(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

Json to_json(const Interval& interval) {
  return {
      {"value", interval.value}, {"low", or_null(interval.low)}, {"high", or_null(interval.high)}};
}

Json to_json(const Measured& measured, const char* name) {
  return {{name, measured.value},
          {"stderr", or_null(measured.standard_error)},
          {"rounding", measured.rounding}};
}

Json to_json(const Curvature& curvature) {
  Json eigenvalues = Json::array();
  for (const Eigenvalue& eigenvalue : curvature.eigenvalues) {
    eigenvalues.push_back({{"value", eigenvalue.value}, {"multiplicity", eigenvalue.multiplicity}});
  }
  return {{"smallest", to_json(curvature.smallest)},
          {"verdict", name_of(curvature.verdict)},
          {"eigenvalues", std::move(eigenvalues)}};
}

/// Files that are written in full and wait to replace an earlier run's.
class Outputs {
 public:
  explicit Outputs(fs::path folder) : folder_(std::move(folder)) {}

  void add(const std::string& name, const std::function<void(std::ostream&)>& write) {
    files_.try_emplace(name, folder_ / name, write);
  }

  template <class Dense>
  void add_array(const std::string& name, const Dense& values) {
    std::vector<std::int64_t> shape{values.rows()};
    if (!Dense::IsVectorAtCompileTime) shape.push_back(values.cols());
    add(name, [&](std::ostream& out) {
      io::write_npy(out, {values.data(), static_cast<std::size_t>(values.size())}, shape);
    });
  }

  /// The result goes first and comes last, so a folder that has one is never a mix of two runs.
  void commit() {
    fs::remove(folder_ / kResultFile);
    for (const char* name : kRunFiles) {
      if (const auto file = files_.find(name); file != files_.end()) {
        file->second.commit();
      } else {
        fs::remove(folder_ / name);
      }
    }
  }

 private:
  fs::path folder_;
  std::map<std::string, io::PendingFile> files_;
};

/// Copies each matrix that came from a file into the run, which then repeats wherever it is moved.
toml::table with_own_inputs(const HessianExperiment& experiment, Outputs& outputs) {
  toml::table config = experiment.resolved.root;
  const auto copy = [&](const char* table, const char* key, const auto& values) {
    const auto node = config[table][key];
    const bool path = node.is_string() && node != "random" && node != "pca";
    if (!path && !node["file"]) return;
    const std::string name = fmt::format("input.{}.{}.npy", table, key);
    outputs.add_array(name, values);
    config[table].as_table()->insert_or_assign(key, name);
  };
  const Problem& problem = experiment.problem;
  copy("data", "basis", problem.data.basis);
  copy("data", "means", problem.data.means);
  copy("data", "weights", problem.data.weights);
  copy("data", "points", problem.data.points);
  copy("model", "basis", problem.model.basis);
  copy("model", "means", problem.model.means);
  copy("model", "weights", problem.model.weights);
  return config;
}

}  // namespace

std::string result_json(const HessianResult& result) {
  Json json = {{"format", kResultFormat},
               {"version", version()},
               {"backend", result.backend},
               {"device", result.device},
               {"method", name_of(result.method)},
               {"precision", name_of(result.precision)},
               {"sampler", result.method == Method::kExact ? Json() : Json("philox")},
               {"seed", result.seed},
               {"samples", result.samples},
               {"seconds", result.seconds},
               {"parameters", result.parameters},
               {"loss", to_json(result.loss, "value")},
               {"gradient", to_json(result.gradient_norm, "norm")},
               {"subspace_error", or_null(result.subspace_error)},
               {"rounding_floor", result.rounding_floor}};
  json.update(to_json(result.hessian));
  if (const auto& rest = result.modulo_symmetry) {
    json["modulo_symmetry"] = {{"modes", rest->modes},
                               {"smallest", rest->smallest ? to_json(*rest->smallest) : Json()},
                               {"verdict", name_of(rest->verdict)}};
  }
  if (result.squared) json["squared"] = to_json(*result.squared);
  if (result.cross) json["cross"] = to_json(*result.cross);
  if (const auto& exact = result.exact) {
    json["exact"] = {{"loss", exact->loss}, {"smallest", exact->smallest}, {"error", exact->error}};
  }
  json["warnings"] = result.warnings;
  return json.dump(2) + "\n";
}

void check_output_folder(const fs::path& folder, bool force) {
  std::error_code ignored;
  fs::path existing = fs::absolute(folder, ignored);
  while (existing.has_relative_path() && !fs::exists(existing, ignored)) {
    existing = existing.parent_path();
  }
  if (!fs::is_directory(existing, ignored) || access(existing.c_str(), W_OK | X_OK) != 0) {
    throw bad_input("--out {}: {} is not a folder that can be written; choose another",
                    folder.string(), existing.string());
  }
  for (const char* name : kRunFiles) {
    if (force || !fs::exists(folder / name, ignored)) continue;
    throw bad_input(
        "--out {} already holds {}; choose another folder, or add --force to replace it",
        folder.string(), name);
  }
}

void save_run(const fs::path& folder, const HessianExperiment& experiment,
              const HessianResult& result) {
  const kernels::SerialBlas serial;
  fs::create_directories(folder);
  Outputs outputs(folder);
  const toml::table config = with_own_inputs(experiment, outputs);
  outputs.add("config.toml", [&](std::ostream& out) { out << config << '\n'; });
  outputs.add(kResultFile, [&](std::ostream& out) { out << result_json(result); });
  outputs.add_array("gradient.npy", result.gradient);
  if (result.gradient_error.size() > 0) {
    outputs.add_array("gradient_stderr.npy", result.gradient_error);
  }
  if (result.parameters <= kMostSavedParameters) {
    outputs.add_array("hessian.npy", result.dense(result.hessian));
    if (result.squared) outputs.add_array("squared.npy", result.dense(*result.squared));
    if (result.cross) outputs.add_array("cross.npy", result.dense(*result.cross));
  }
  outputs.commit();
}

}  // namespace warmstart
