#include "host/commands/model_config.hpp"

#include <cmath>

#include "host/bad_input.hpp"
#include "host/config/matrix_config.hpp"
#include "host/models/features/model.hpp"
#include "host/models/score/data.hpp"

namespace warmstart {
namespace {

enum class ModelFamily { kMixture, kFeatures };
Names names_of(ModelFamily /*tag*/) { return {"mixture", "features"}; }

constexpr std::array<std::pair<const char*, bool FreeBlocks::*>, 4> kBlocks{
    {{"basis", &FreeBlocks::basis},
     {"means", &FreeBlocks::means},
     {"factors", &FreeBlocks::factors},
     {"weights", &FreeBlocks::weights}}};

Keys mixture_model_keys() {
  using key::called;
  return mixture_keys({}) + Keys{called("symmetric", "symmetric model"),
                                 called("free", "free parameters"),
                                 called("constraint", "constraint")};
}

/// Moves a basis onto the constraint if it was asked for only roughly, or is off by no more than a
/// text file's rounding. validate() refuses the others.
void settle_on_constraint(Matrix& basis, bool rough, std::vector<std::string>& warnings) {
  const double error = orthonormality_error(basis);
  if (error <= 1e-12 || !std::isfinite(error)) return;
  if (error > 1e-3) {
    const Vector energies = eigenvalues(inner(basis, basis));
    if (!rough || energies(0) <= 1e-12 * energies.maxCoeff()) return;
    warnings.emplace_back(
        "model.basis was replaced by the nearest orthonormal basis, as model.constraint asks");
  }
  basis = polar_factor(basis);
}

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

Keys model_keys() {
  return mixture_model_keys() +
         Keys{key::matrix("center"), key::called("family", "family"),
              key::called(key::file("run"), "saved model")} +
         feature_keys();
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
      throw bad_input("{} replaces the mixture, so {} cannot be used; remove one",
                      table.path("points"), table.path(key));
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

ModelRecipe::ModelRecipe(Section& root, Config& config, Dimensions& dimensions,
                         const DataRecipe* data) {
  Section table = root.child("model");
  const std::uint64_t seed = data != nullptr ? data->seed : 0;
  dimensions.dim.state(table.size("dim"), "model.dim");
  if (table.has("center")) {
    center = read_vector(table, "center", config);
    dimensions.dim.state(center.size(), "the length of model.center");
    if (data != nullptr) data->refuse_second_centre("model.center");
  }
  if (table.has("family") &&
      table.choice("family", ModelFamily::kMixture) == ModelFamily::kFeatures) {
    Keys others = mixture_model_keys();
    std::erase_if(others, [](const Key& key) { return key.name == "dim"; });
    warn_of_other_family(table, config, others, "mixture");
    features.emplace(root, config, dimensions, seed);
    return;
  }
  warn_of_other_family(table, config, feature_keys(), "features");
  settings.symmetric = table.flag("symmetric", false);
  set_free(settings, read_free(table, {.basis = true}));
  settings.constraint = table.choice("constraint", Constraint::kNone);
  mixture = MixtureRecipe(table, config, dimensions,
                          {.role = MixtureRecipe::Role::kModel,
                           .seed = seed,
                           .lender = data != nullptr && !data->points ? &data->mixture : nullptr,
                           .pca = data != nullptr && data->finite(),
                           .symmetric = settings.symmetric});
  if (!mixture.simple()) validate_general(settings.symmetric, {});
}

Model ModelRecipe::make(const Dimensions& dimensions, const Data& data, std::uint64_t start,
                        std::vector<std::string>& warnings) const {
  Model model = settings;
  if (features) {
    model.features = features->make(dimensions.dim.known(), data, start);
    return model;
  }
  std::vector<Piece> lent;
  for (const Part& part : data.means.size() > 0 ? parts_of(data) : std::vector<Part>())
    lent.push_back(piece_of(data, part));
  const bool pca = std::ranges::any_of(
      mixture.parts, [](const auto& part) { return part.basis.kind == Recipe::kPca; });
  std::vector<Piece> pieces =
      mixture.make(dimensions, lent, pca ? training_points(data) : Matrix(), start);
  std::vector<std::string> moved;
  for (std::size_t j = 0; model.constraint == Constraint::kOrthonormal && j < pieces.size(); ++j)
    settle_on_constraint(pieces[j].basis, mixture.parts[j].basis.kind == Recipe::kNearData, moved);
  if (!moved.empty()) warnings.push_back(moved[0]);
  assemble(std::move(pieces), mixture.listed, model);
  return model;
}

ProblemSize size_of(const Dimensions& dimensions, const DataRecipe* data, const ModelRecipe* model,
                    std::optional<FreeBlocks> free) {
  const MixtureRecipe none;
  const MixtureRecipe& truth = data != nullptr ? data->mixture : none;
  const MixtureRecipe& own = model != nullptr ? model->mixture : none;
  const FreeBlocks moving =
      free.value_or(model != nullptr ? free_blocks(model->settings) : FreeBlocks());
  const Index dim = dimensions.dim.required(data != nullptr ? data->name : "model");
  const Index data_latent = truth.latent(dimensions);
  ProblemSize size{
      .dim = dim,
      .latent = own.parts.empty() ? std::max<Index>(data_latent, 1) : own.latent(dimensions),
      .data_modes = data != nullptr ? truth.modes() : 1,
      .model_modes = std::max<Index>(own.modes(), 1),
      .latents = data != nullptr && !data->points ? data->count : 0,
      .points = data != nullptr && data->points ? data->points->rows() : 0,
      .free_means = moving.means,
      .free_basis = moving.basis};
  if (truth.simple() && own.simple() && !moving.factors && !moving.weights &&
      (data_latent == 0 || data_latent == size.latent))
    return size;

  Index widest = 0;
  Index columns = 0;
  for (const MixtureRecipe::PartRecipe& part : own.parts) {
    widest = std::max(widest, own.width(part, dimensions));
    columns =
        std::max(columns, part.factors.rows > 0 ? part.factors.rows : own.width(part, dimensions));
  }
  size.general = {.data_latent = data_latent, .widest = widest};
  if (widest <= kMostLatent && size.model_modes <= kMostModes)
    size.general->mode_parameters = mode_parameters(moving, size.model_modes, widest, columns);
  for (const MixtureRecipe::PartRecipe& part : truth.parts)
    size.general->widest = std::max(size.general->widest, truth.width(part, dimensions));
  return size;
}

ProblemSize checked_size(const Dimensions& dimensions, const DataRecipe* data,
                         const ModelRecipe* model) {
  const ProblemSize size = size_of(dimensions, data, model);
  check_limits(size);
  if (model != nullptr && model->features)
    check_feature_size(model->features->width, size.dim, false);
  return size;
}

Data centred(Data data, const Vector& center) {
  if (center.size() == 0) return data;
  if (data.points.size() == 0)
    throw bad_input("model.center is subtracted from points, and the data is a mixture; remove it");
  data.points.rowwise() -= center.transpose();
  return data;
}

void ensure_free(toml::table& table, const FreeBlocks& free) {
  toml::array list;
  for (const auto& [name, block] : kBlocks) {
    if (free.*block) list.push_back(name);
  }
  const bool all = list.size() == 2 && free.basis && free.means;
  if (all || list.size() == 1) table.insert("free", all ? "all" : list[0].value_or(""));
  table.insert("free", list);
}

FreeBlocks read_free(Section& table, const FreeBlocks& otherwise) {
  toml::table usual;
  ensure_free(usual, otherwise);
  const toml::node& node = table.ensure("free", usual.at("free"));
  if (node.value_or(std::string()) == "all") return {.basis = true, .means = true};

  toml::array one;
  one.push_back(node);
  const toml::array& list = node.is_array() ? *node.as_array() : one;
  FreeBlocks free;
  std::ptrdiff_t known = 0;
  for (const auto& block : kBlocks) {
    const auto count = std::ranges::count_if(list, [&](const toml::node& entry) {
      return entry.value_or(std::string()) == block.first;
    });
    free.*block.second = count > 0;
    known += count;
  }
  if (known == 0 || known != std::ssize(list))
    throw table.wrong(
        "free",
        R"("basis" or "all" or "means", or a list of "basis", "means", "factors" and "weights")");
  return free;
}

void warn_of_other_family(const Section& table, Config& config, const Keys& keys,
                          const char* family) {
  for (const Key& key : keys) {
    if (table.has(key.name))
      config.warnings.push_back(fmt::format(R"({} has no effect without model.family = "{}")",
                                            table.path(key.name), family));
  }
}

}  // namespace warmstart
