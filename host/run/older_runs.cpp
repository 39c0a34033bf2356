#include "host/run/older_runs.hpp"

#include "host/render/page.hpp"
#include "host/run/run_folder.hpp"
#include "host/runtime/machine.hpp"

namespace warmstart {
namespace {

/// What a result's command writes beside the result, the settings and the report.
std::set<std::string> command_files(const Json& result, const toml::table& settings) {
  if (is_sweep(result)) return {"sweep.csv"};
  if (has_value(result, "tables")) return {"pairs.csv"};
  std::set<std::string> names;
  const auto has = [&](const char* name) { return has_value(result, name); };
  const auto add_if = [&](bool written, std::initializer_list<const char*> files) {
    if (written) names.insert(files.begin(), files.end());
  };
  if (has("eigenvalues")) {
    const bool whole = !has("lanczos") && required(result, "parameters") <= 4096;
    add_if(true, {"gradient.npy"});
    add_if(has("gradient.stderr"), {"gradient_stderr.npy"});
    add_if(has("lanczos"), {"density.csv"});
    add_if(whole, {"hessian.npy"});
    add_if(whole && has("squared"), {"squared.npy", "cross.npy"});
  }
  add_if(has("radius"), {"directions.npy"});
  add_if(has("radius.worst"), {"worst_direction.npy"});
  add_if(has("scan"), {"landscape.csv"});
  add_if(has("network"), {"history.csv"});
  add_if(has("curve"), {"curve.csv"});
  add_if(has("kernel"), {"outputs.npy", "weights.npy", "signs.npy", "ntk.npy", "ntk_final.npy"});
  if (has("network")) return names;

  add_if(has("pretrain") || has("fewshot"), {"basis.npy", "means.npy", "history.csv"});
  add_if(has("pretrain") && has("fewshot"), {"pretrained_basis.npy", "pretrained_means.npy"});
  const bool samples = has("mean_square") || has("pretrain.generated") || has("fewshot.generated");
  add_if(samples, {"samples.npy"});
  add_if(samples && settings["sample"]["image"], {"samples.png"});
  return names;
}

}  // namespace

std::string command_of(const Json& result) {
  if (has_value(result, "command")) return text(result, "command");
  for (const Json& point : optional(result, "points")) {
    if (gave_result(point)) return command_of(point);
  }
  for (const auto& [member, command] : {std::pair{"claims", "claims"},
                                        {"eigenvalues", "hessian"},
                                        {"verdict", "landscape"},
                                        {"mean_square", "sample"},
                                        {"repeats", "finetune"},
                                        {"pretrain", "train"},
                                        {"fewshot", "train"}}) {
    if (has_value(result, member)) return command;
  }
  return "";
}

std::set<std::string> files_of_older_run(const std::filesystem::path& folder, const Json& result) {
  std::string written;
  toml::table settings;
  try {
    written = io::read_file(folder / kConfigFile, available_memory());
    settings = parse_config(written, kConfigFile).root;
  } catch (const std::invalid_argument&) {
    // The run then counts as having no inputs and no picture.
  }
  std::set<std::string> names = command_files(result, settings);
  names.insert({kResultFile, render::kPageFile});
  if (!has_value(result, "claims")) names.insert(kConfigFile);
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    const std::string name = file.path().filename();
    if (name.starts_with("input.") && written.find("'" + name + "'") != std::string::npos)
      names.insert(name);
  }
  return names;
}

void pin_estimator_of_format_1(const Command& command, Config& config) {
  toml::table& root = config.root;
  config.began_in_format_1 = true;
  if (config.network || find_key(command.keys, "estimate.sampler") == nullptr) return;
  toml::table* estimate = root.insert("estimate", toml::table()).first->second.as_table();
  if (estimate == nullptr) return;
  estimate->insert("sampler", "philox");
  estimate->insert("control", false);
  estimate->insert("importance", false);
  const auto given = [&](std::string_view name) {
    const toml::table* sweep = root["sweep"].as_table();
    return root.at_path(name) ||
           (sweep != nullptr && std::any_of(sweep->begin(), sweep->end(), [&](const auto& axis) {
              return axis.first.str().starts_with(name);
            }));
  };
  if (given("stop")) return;
  if (root["model"]["family"] == "features") {
    estimate->insert("samples", 200'000);
  } else if (command.name == "hessian") {
    estimate->insert("samples", 10'000'000);
  }
}

}  // namespace warmstart
