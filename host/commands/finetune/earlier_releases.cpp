// What lets the settings and checkpoints of earlier releases open.
#include "host/commands/finetune/config.hpp"
#include "host/config/json.hpp"

namespace warmstart {
namespace {

/// As Archive saves optional numbers, and optional structs of them.
void save_members(Archive& archive, const std::string& name, const Json& json) {
  bool present = !json.is_null();
  archive(name + "?", present);
  if (double value = number(json); json.is_number()) archive(name, value);
  if (!json.is_object()) return;
  for (const auto& item : json.items())
    save_members(archive, name + "." + item.key(), item.value());
}

/// They chose no cutoff, and measured risks on training rows or on Gaussian inputs.
bool had_other_figures(const FinetuneFile& file) {
  const finetune::Experiment& experiment = file.experiment;
  if (!file.cutoffs.empty() || experiment.shares_rows) return true;
  if (!experiment.task.samples_risk()) return false;
  if (experiment.kind != finetune::NetworkKind::kRelu) return true;
  const Index spare = experiment.task.rows->rows() - experiment.counts.back();
  return !experiment.held_out.given &&
         (experiment.held_out.count == 0 || spare < finetune::kFewestSpareRows);
}

}  // namespace

bool from_earlier_release(const Config& config) {
  // Saved settings spell out every default that their release had.
  const auto has = [&](const char* key) { return static_cast<bool>(config.root.at_path(key)); };
  const std::array defaults{"task.normalize", "task.noise",         "task.seed",
                            "pretrain.count", "pretrain.step_size", "descent.step_size",
                            "estimate.seed",  "estimate.precision"};
  return !has("pretrain.inputs") &&
         (config.began_in_format_1 || std::ranges::all_of(defaults, has));
}

bool upgrade_checkpoint(const FinetuneFile& file, Checkpoints& checkpoints) {
  const bool sound = !had_other_figures(file);
  Entries entries = sound ? checkpoints.snapshot() : Entries();
  // A ReLU repeat that was under way held its results as JSON.
  Archive archive = Archive::into(entries);
  for (const auto& [key, bytes] : entries) {
    if (key.ends_with(".scratch.cbor") || key.ends_with(".outcome.result.cbor") ||
        key.ends_with(".pretraining.cbor"))
      save_members(archive, key.substr(0, key.rfind('.')), Json::from_cbor(bytes));
  }
  checkpoints.restore(std::move(entries));
  return sound;
}

}  // namespace warmstart
