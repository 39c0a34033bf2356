#include "host/models/keys/families.hpp"

#include "host/config/matrix_config.hpp"
#include "host/models/families.hpp"
#include "host/models/features/keys/keys.hpp"
#include "host/models/mixture/keys/keys.hpp"

namespace warmstart {
namespace {

enum class FamilyNumber {};
Names names_of(FamilyNumber /*tag*/) {
  Names names;
  for (const FamilyKeys* family : families_with_keys()) names.push_back(family->name());
  return names;
}

bool has_key(const Keys& keys, const Key& key) {
  return std::ranges::count(keys, key.name, &Key::name) > 0;
}

}  // namespace

const std::vector<const FamilyKeys*>& families_with_keys() {
  static const std::vector all{&mixture_model_keys(), &feature_keys()};
  return all;
}

const FamilyKeys& keys_of(const Model& model) {
  return **std::ranges::find(families_with_keys(), &family_of(model),
                             [](const FamilyKeys* keys) { return &keys->family(); });
}

/// An unknown name is refused when the table is read.
const FamilyKeys& keys_of(const Section& root) {
  const std::vector<const FamilyKeys*>& all = families_with_keys();
  const auto named = std::ranges::find(
      all, toml::node_view(root.find("model"))["family"].value_or(std::string_view()),
      &FamilyKeys::name);
  return named != all.end() ? **named : *all[0];
}

Keys keys_of_all(KeysOfTable table) {
  Keys keys;
  for (const FamilyKeys* family : families_with_keys()) {
    for (const Key& key : (family->*table)()) {
      if (!has_key(keys, key)) keys.push_back(key);
    }
  }
  return keys;
}

void warn_of_other_families(const FamilyKeys& own, const Section& table, KeysOfTable keys,
                            Config& config) {
  const Keys taken = (own.*keys)() + Keys{"dim"};
  for (const FamilyKeys* other : families_with_keys()) {
    for (const Key& key : (other->*keys)()) {
      if (table.has(key.name) && !has_key(taken, key))
        warn(config.warnings, R"({} has no effect without model.family = "{}")",
             table.path(key.name), other->name());
    }
  }
}

Keys model_keys() {
  return keys_of_all(&FamilyKeys::model_keys) + Keys{key::matrix("center"),
                                                     key::called("family", "family"),
                                                     key::called(key::file("run"), "saved model")};
}

std::shared_ptr<const ModelRecipe> read_model(Section& root, Config& config, Dimensions& dimensions,
                                              const DataRecipe* data) {
  Section table = root.child("model");
  dimensions.dim.state(table.size("dim"), "model.dim");
  Vector center;
  if (table.has("center")) {
    center = read_vector(table, "center", config);
    dimensions.dim.state(center.size(), "the length of model.center");
    if (data != nullptr) data->refuse_second_centre("model.center");
  }
  const FamilyKeys& family =
      *families_with_keys()[static_cast<int>(table.choice("family", FamilyNumber()))];
  warn_of_other_families(family, table, &FamilyKeys::model_keys, config);
  std::unique_ptr<ModelRecipe> recipe = family.read(root, config, dimensions, data);
  recipe->center = std::move(center);
  return recipe;
}

}  // namespace warmstart
