#include "host/commands/saved_model.hpp"

#include "host/bad_input.hpp"
#include "host/commands/train/config.hpp"
#include "host/io/array.hpp"
#include "host/run/paths.hpp"
#include "host/view/report.hpp"

namespace warmstart {
namespace {

Matrix saved_matrix(const view::SavedRun& run, const std::string& name) {
  std::optional<std::string> bytes = run.file(name);
  if (!bytes) throw bad_input("{} has gone from the run's folder", name);
  const io::Array array = io::parse_npy(std::move(*bytes), name);
  return Matrix::NullaryExpr(array.rows(), array.columns(),
                             [&](Index i, Index j) { return array.at(i, j); });
}

/// Earlier releases saved some parts of a model in the settings alone.
void complete_from_settings(const view::SavedRun& run, Config& config, const char* phase_name,
                            WholeModel& whole) {
  config.began_in_format_1 = true;
  for_each_path(config.root, train_keys(),
                [&](const std::string& /*key*/, const std::string& name) {
                  if (name.starts_with("input."))
                    config.arrays[name] = std::make_shared<Matrix>(saved_matrix(run, name));
                });
  const TrainExperiment experiment = load_train_experiment(config, 1);
  const Family& family = experiment.keys->family();
  const Phase& phase = experiment.phase(phase_name);
  whole.center = experiment.offset;
  if (family.lacks_training(whole.model))
    return family.note_training(whole.model, phase.data, phase.loss, experiment.estimate.seed);
  whole.model.weights = experiment.model(0, 0, config.warnings).weights;
}

/// The folder and the prefix of a readout that is given as a saved run's file.
std::optional<std::pair<std::filesystem::path, std::string>> run_of_readout(const Config& config) {
  const std::filesystem::path file =
      config.folder / config.root["model"]["readout"].value_or(std::string());
  const std::filesystem::path folder = file.has_parent_path() ? file.parent_path() : ".";
  for (const std::string prefix : {"", "pretrained_"}) {
    if (file.filename() == prefix + "readout.npy" && files_of_run(folder).contains(file.filename()))
      return std::pair(folder, prefix);
  }
  return std::nullopt;
}

/// A key that made the first model would silently start the training again.
void refuse_second_source(const toml::table& table, const toml::table& saved,
                          const Config& config) {
  const bool has_parts = saved.contains("basis") || saved.contains("subspaces");
  for (const auto& [key, value] : table) {
    const bool is_matrix = config.arrays.contains(saved[key].value_or(std::string()));
    const bool is_part = key == "basis" || key == "means" || key == "subspaces";
    if (key != "center" && key != "weights" && (is_matrix || (has_parts && is_part)))
      throw bad_input("model.run gives model.{0}, and so does [model]; remove model.{0}",
                      key.str());
  }
}

/// Each group of keys is taken whole, unless the file has one of them.
void continue_loss(const toml::table& saved, Config& config) {
  toml::table* loss = config.root.insert("loss", toml::table()).first->second.as_table();
  const std::array<Names, 2> groups{Names{"t", "times", "log_mean", "log_deviation"},
                                    Names{"weighting", "sigma_data"}};
  for (const Names& group : groups) {
    if (loss == nullptr ||
        std::ranges::any_of(group, [&](std::string_view key) { return loss->contains(key); }))
      continue;
    for (const std::string_view key : group) {
      if (const toml::node* value = saved["loss"][key].node()) loss->insert(key, *value);
    }
  }
}

}  // namespace

std::optional<WholeModel> saved_model(const view::SavedRun& run, const std::set<std::string>& files,
                                      const std::string& prefix) {
  if (!run.result.contains("pretrain") && !run.result.contains("fewshot")) return std::nullopt;
  const bool fewshot = prefix.empty() && run.result.contains("fewshot");
  const char* phase = fewshot ? "fewshot" : "pretrain";
  Config config = parse_config(run.file(kConfigFile).value_or(""), kConfigFile);
  Section root(config.root, "", train_keys());
  const FamilyKeys& keys = keys_of(root);
  const auto read = [&](const std::string& name) { return saved_matrix(run, name); };
  SavedArrays saved{prefix,
                    files,
                    read,
                    run.result.at(phase),
                    root.child("model"),
                    root.child(fewshot ? "fewshot" : "model")};
  WholeModel whole{keys.load(saved), saved.optional("center.npy").reshaped()};
  if (!run.result.contains("files") || keys.family().lacks_training(whole.model))
    complete_from_settings(run, config, phase, whole);
  return whole;
}

toml::table model_table(const WholeModel& whole, const std::string& mark, Config& config) {
  const auto add = [&](toml::table& table, const char* key, Matrix values) {
    if (values.size() == 0) return;
    const std::string name = fmt::format("input.{}.{}.npy", mark, config.arrays.size());
    config.arrays[name] = std::make_shared<Matrix>(std::move(values));
    table.insert(key, name);
  };
  const FamilyKeys& keys = keys_of(whole.model);
  toml::table table;
  if (!is_default(keys)) table.insert("family", keys.name());
  add(table, "center", whole.center);
  keys.write_table(whole.model, table, add);
  return table;
}

void load_saved_model(Config& config, bool continues) try {
  toml::table* table = config.root["model"].as_table();
  if (table == nullptr) return;
  auto place = config.began_in_format_1 ? std::nullopt : run_of_readout(config);
  const bool named = table->contains("run");
  if (named) {
    place = {config.folder / Section(*table, "model", model_keys()).text("run"), ""};
    table->erase("run");
  }
  if (!place) return;
  const auto& [folder, prefix] = *place;
  const view::SavedRun run = view::open_run(folder);
  const std::optional<WholeModel> whole = saved_model(run, files_of_run(folder), prefix);
  if (!whole)
    throw bad_input("{} holds no model; give the folder of one run of train", folder.string());
  const std::string mark = std::to_string(std::filesystem::hash_value(folder / prefix));
  const toml::table saved = model_table(*whole, mark, config);
  if (named) refuse_second_source(*table, saved, config);
  for (const auto& entry : saved) table->insert(entry.first, entry.second);
  if (named && continues)
    continue_loss(parse_config(run.file(kConfigFile).value_or(""), kConfigFile).root, config);
} catch (const std::invalid_argument& error) {
  throw bad_input("the saved model cannot be loaded: {}", error.what());
}

}  // namespace warmstart
