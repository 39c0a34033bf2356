#include "host/commands/feature_recipe.hpp"

#include "host/numerics/random.hpp"
#include "host/run/matrix_config.hpp"
#include "kernels/mixture.hpp"

namespace warmstart {
namespace {

constexpr Index kEmbeddingColumns = kernels::FeatureShape::kEmbedding;

bool times_vary(const Section& root) {
  const toml::node_view loss(root.find("loss"));
  const toml::array* times = loss[loss["times"].is_array() ? "times" : "t"].as_array();
  return times != nullptr && std::ranges::any_of(*times, [&](const toml::node& t) {
           return as_number(t) != as_number(times->front());
         });
}

}  // namespace

Keys feature_keys() {
  return {key::called(key::whole("width"), "width m"), key::called("activation", "activation"),
          key::matrix("projection", {}, {"random"}), key::matrix("readout"),
          key::matrix("embedding", {}, {"random", "none"})};
}

bool has_features(const Section& root) {
  return toml::node_view(root.find("model"))["family"].value_or(std::string()) == "features";
}

FeatureRecipe::FeatureRecipe(Section& root, Config& config, Dimensions& dimensions,
                             std::uint64_t seed)
    : seed_(seed), activation_(root.child("model").choice("activation", Activation::kRelu)) {
  Section table = root.child("model");
  SharedSize features("model.width");
  features.state(table.size("width"), "itself");
  const auto read = [&](const char* key, SharedSize& rows, SharedSize& columns) {
    Recipe recipe{Recipe::kGiven, read_matrix(table, key, config)};
    rows.state(recipe.given->rows(), "the rows of " + table.path(key));
    columns.state(recipe.given->cols(), "the columns of " + table.path(key));
    return recipe;
  };

  if (holds_matrix(table, "projection")) {
    projection_ = read("projection", features, dimensions.dim);
  } else if (!table.ensure("projection", "random").is_string()) {
    throw table.wrong("projection", R"(a matrix of width x dim, or "random")");
  }
  readout_ = holds_matrix(table, "readout")
                 ? read("readout", dimensions.dim, features)
                 : Recipe{.kind = Recipe::kFill, .scale = table.number("readout", 0)};
  if (readout_.given && !projection_.given) {
    config.warnings.emplace_back(
        "model.projection is drawn at random, though the readout is given; give the projection "
        "that it was trained with");
  }
  if (projection_.given && readout_.given && !table.has("embedding") && times_vary(root)) {
    config.warnings.emplace_back(
        R"(model.embedding is drawn at random, though the projection and the readout are given; give the embedding that they were trained with, or "none")");
  }
  if (holds_matrix(table, "embedding")) {
    SharedSize columns("the size of the time's embedding");
    columns.state(kEmbeddingColumns, "definition");
    embedding_ = read("embedding", features, columns);
  } else if (table.has("embedding") || times_vary(root)) {
    if (!table.ensure("embedding", "random").is_string())
      throw table.wrong("embedding", R"(a matrix of width x 8, "random" or "none")");
    if (table.text("embedding") == "random") embedding_.kind = Recipe::kRandom;
  }
  width = features.known() > 0 ? features.known() : table.size("width", 512);
}

Features FeatureRecipe::make(Index dim, std::uint64_t start) const {
  const auto matrix = [&](const Recipe& recipe, Index columns, double variance,
                          kernels::Purpose purpose) -> Matrix {
    if (recipe.given) return *recipe.given;
    return std::sqrt(variance) *
           random_normal(width, columns, seed_of_start(seed_, start), purpose);
  };
  // e(t) has a squared length of 4, so both terms of a feature's input have a variance near 1.
  return {
      .projection =
          matrix(projection_, dim, 1 / static_cast<double>(dim), kernels::Purpose::kProjection),
      .readout = readout_.given ? *readout_.given : Matrix::Constant(dim, width, readout_.scale),
      .activation = activation_,
      .embedding = embedding_.kind == Recipe::kNone
                       ? Matrix()
                       : matrix(embedding_, kEmbeddingColumns, 0.25, kernels::Purpose::kEmbedding)};
}

}  // namespace warmstart
