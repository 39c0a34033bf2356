// A trained model on its way from one run into another: from the files, and as a [model] table.
#pragma once

#include <set>

#include "host/view/view.hpp"

namespace warmstart {

struct WholeModel {
  Model model;
  Vector center;  // may be empty
};

/// The model that a `train` run with these files ended with, or with the prefix "pretrained_" the
/// one between its phases. Absent if the run has none.
std::optional<WholeModel> saved_model(const view::SavedRun& run, const std::set<std::string>& files,
                                      const std::string& prefix = "");

/// It leaves nothing to defaults. Its matrices join `config.arrays`, under names that hold `mark`.
toml::table model_table(const WholeModel& whole, const std::string& mark, Config& config);

/// Gives [model] the keys that it lacks from the run in model.run, or from the run that its readout
/// belongs to. If `continues`, [loss] likewise gets the times and the weighting of model.run.
void load_saved_model(Config& config, bool continues = false);

}  // namespace warmstart
