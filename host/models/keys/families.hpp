// The table [model], whose `family` says who reads the rest of it.
#pragma once

#include "host/models/score/keys/family_keys.hpp"

namespace warmstart {

/// The first is the default.
const std::vector<const FamilyKeys*>& families_with_keys();
inline bool is_default(const FamilyKeys& keys) { return &keys == families_with_keys()[0]; }

const FamilyKeys& keys_of(const Model& model);

/// The family that a file names.
const FamilyKeys& keys_of(const Section& root);

/// Those that any family has in one table.
using KeysOfTable = Keys (FamilyKeys::*)() const;
Keys keys_of_all(KeysOfTable table);

/// Warns of each key in the table that only another family takes.
void warn_of_other_families(const FamilyKeys& own, const Section& table, KeysOfTable keys,
                            Config& config);

Keys model_keys();

/// `data` gives its defaults; if that is null, the table must stand alone.
std::shared_ptr<const ModelRecipe> read_model(Section& root, Config& config, Dimensions& dimensions,
                                              const DataRecipe* data);

}  // namespace warmstart
