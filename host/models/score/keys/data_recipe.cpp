#include "host/models/score/keys/data_recipe.hpp"

#include "host/bad_input.hpp"
#include "host/config/matrix_config.hpp"
#include "host/models/score/data.hpp"

namespace warmstart {
namespace {

/// The total of the subspaces' own counts, if they have them.
std::optional<Index> count_of_parts(const MixtureRecipe& mixture, const Section& table) {
  const auto counted =
      std::ranges::count_if(mixture.parts, [](const auto& part) { return part.count.has_value(); });
  if (counted == 0) return std::nullopt;
  double total = 0;
  for (const MixtureRecipe::PartRecipe& part : mixture.parts) total += real(part.count.value_or(0));
  if (counted < std::ssize(mixture.parts) || table.has("count") || total < 1 ||
      total > kMostPoints) {
    throw bad_input(
        "the counts in {} cannot be used; give each subspace one, with 1 to 1e9 points in all, or "
        "give {} alone",
        table.path("subspaces"), table.path("count"));
  }
  return static_cast<Index>(total);
}

}  // namespace

Keys data_keys() {
  const Key count = key::called(key::whole("count"), "{} points n");
  return mixture_keys({count}) + Keys{"law", key::whole("seed"), count, key::matrix("points")};
}

DataRecipe::DataRecipe(Section table, Config& config, Dimensions& dimensions,
                       const DataRecipe* source)
    : name(table.name()),
      seed(table.whole("seed", source != nullptr ? source->seed : 0)),
      count(table.size("count").value_or(0)),
      law(table.choice("law", source != nullptr ? source->law : Law::kForward)),
      draw_purpose(source != nullptr ? kernels::Purpose::kTargetData
                                     : kernels::Purpose::kFiniteData) {
  if (table.has("points")) {
    dimensions.dim.state(table.size("dim"), table.path("dim"));
    dimensions.latent.state(table.size("latent_dim"), table.path("latent_dim"));
    for (const char* key : {"basis", "means", "weights", "count", "factors", "subspaces"}) {
      if (!table.has(key)) continue;
      throw bad_input("{} replaces the mixture, so {} cannot be used; remove one{}",
                      table.path("points"), table.path(key),
                      key == std::string_view("count")
                          ? ", and take n points by { file = ..., rows = n }"
                          : "");
    }
    centred_on_reading = !config.began_in_format_1 &&
                         toml::node_view(table.find("points"))["center"].value_or(false);
    points = read_matrix(table, "points", config);
    dimensions.dim.state(points->cols(),
                         fmt::format("the columns of {}.points (one point a row)", name));
    return;
  }
  const bool lends = source != nullptr && !source->points;
  if (lends) source_mixture = source->mixture;
  mixture = MixtureRecipe(
      table, config, dimensions,
      {.role = source != nullptr ? MixtureRecipe::Role::kTarget : MixtureRecipe::Role::kData,
       .seed = seed,
       .lender = lends ? &source_mixture : nullptr});
  count = count_of_parts(mixture, table).value_or(count);
}

void DataRecipe::refuse_second_centre(const char* key) const {
  if (centred_on_reading)
    throw bad_input(
        "{0}.points.center and {1} would both move these points; remove {0}.points.center", name,
        key);
}

Data DataRecipe::make(const Dimensions& dimensions, std::uint64_t start) const {
  Data data;
  data.law = law;
  if (points) {
    data.points = *points;
    return data;
  }
  assemble(mixture.make(dimensions, source_mixture.make(dimensions, {}, {}, 0), {}, 0),
           mixture.listed, data);
  validate_weights(data.weights, data.means.rows(), name.c_str());
  const std::uint64_t own_seed = seed_of_start(seed, start);
  if (!mixture.parts[0].count) {
    if (count > 0) data.latents = draw_latents(data, count, own_seed, draw_purpose);
    return data;
  }
  data.latents.setZero(count, data.means.cols());
  Index row = 0;
  for (std::size_t j = 0; const Part& part : parts_of(data)) {
    Data alone;
    assemble({piece_of(data, part)}, false, alone);
    if (alone.weights.isZero(0)) alone.weights = Vector();
    const Index rows = mixture.parts[j].count.value_or(0);
    data.latents.block(row, part.column, rows, part.width) =
        draw_latents(alone, rows, seed_of_subspace(own_seed, j++), draw_purpose);
    row += rows;
  }
  return data;
}

Data centred(Data data, const Vector& center) {
  if (center.size() == 0) return data;
  if (data.points.size() == 0)
    throw bad_input("model.center is subtracted from points, and the data is a mixture; remove it");
  data.points.rowwise() -= center.transpose();
  return data;
}

ProblemSize data_size(const Dimensions& dimensions, const DataRecipe* data) {
  const MixtureRecipe none;
  const MixtureRecipe& truth = data != nullptr ? data->mixture : none;
  const Index dim = dimensions.dim.required(data != nullptr ? data->name : "model");
  const Index latent = truth.latent(dimensions);
  ProblemSize size{.dim = dim,
                   .latent = std::max<Index>(latent, 1),
                   .data_modes = data != nullptr ? truth.modes() : 1,
                   .model_modes = 1,
                   .latents = data != nullptr && !data->points ? data->count : 0,
                   .points = data != nullptr && data->points ? data->points->rows() : 0,
                   .free_basis = false};
  if (!truth.simple()) size.general = {.data_latent = latent, .widest = truth.widest(dimensions)};
  return size;
}

}  // namespace warmstart
