#include "host/commands/problem_config.hpp"

#include <cmath>

#include "host/bad_input.hpp"
#include "host/models/mixture/generate.hpp"
#include "host/models/mixture/integrand.hpp"
#include "host/models/mixture/times.hpp"
#include "host/run/matrix_config.hpp"
#include "warmstart/objective.hpp"

namespace warmstart {
namespace {

using kernels::Purpose;

/// What data and models have in common.
Keys shape_keys() {
  using key::called;
  const Keys near{called("scale", "scale of the {}"), called("noise", "noise in the {}")};
  const Keys random{called(key::whole("modes"), "number K of the {}"),
                    called("spread", "spread of the {}")};
  return {key::matrix("basis", {near}, {"random", "pca"}), called(key::whole("dim"), "dimension D"),
          called(key::whole("latent_dim"), "latent dimension d"),
          key::matrix("means", {random, near}), key::matrix("weights")};
}

/// `others` are the forms that this table allows beside matrices, numbers and "random".
Recipe read_basis(Section& table, Config& config, Dimensions& dimensions,
                  const std::vector<Recipe::Kind>& others) {
  const auto allows = [&](Recipe::Kind kind) { return std::ranges::count(others, kind) > 0; };
  const toml::node* node = table.find("basis");
  if (holds_matrix(table, "basis")) {
    Recipe recipe{Recipe::kGiven, read_matrix(table, "basis", config)};
    dimensions.dim.state(recipe.given->rows(), "the rows of " + table.path("basis"));
    dimensions.latent.state(recipe.given->cols(), "the columns of " + table.path("basis"));
    return recipe;
  }
  if (node != nullptr && node->is_number())
    return {.kind = Recipe::kFill, .scale = table.number("basis", 0)};
  if (node != nullptr && node->is_string()) {
    if (table.text("basis") == "random") return {.kind = Recipe::kRandom};
    if (allows(Recipe::kPca)) return {.kind = Recipe::kPca};
  }
  if (node != nullptr && node->is_table() && allows(Recipe::kNearData)) {
    Section near = table.child("basis");
    return {.kind = Recipe::kNearData,
            .scale = near.number("scale", 1),
            .noise = near.number("noise", 0)};
  }
  throw table.wrong("basis", allows(Recipe::kPca)
                                 ? R"(a matrix, a number, "random" or "pca")"
                                 : R"(a matrix, a number or "random" ("pca" needs finite data))");
}

/// `near` allows means that are made from those of a known mixture.
Recipe read_means(Section& table, Config& config, Dimensions& dimensions, bool near = false) {
  if (table.has("means", "scale") || table.has("means", "noise")) {
    if (!near)
      throw table.wrong("means",
                        "a matrix or { modes, spread }; { scale, noise } is for a model whose data "
                        "are a mixture");
    Section rule = table.child("means", "noise");
    return {.kind = Recipe::kNearData,
            .scale = rule.number("scale", 1),
            .noise = rule.nonnegative("noise", 0)};
  }
  if (holds_matrix(table, "means")) {
    std::shared_ptr<const Matrix> given = read_matrix(table, "means", config);
    if (given->cols() == 1 && given->rows() == dimensions.latent.known()) {
      given = std::make_shared<Matrix>(given->transpose());  // a flat list of d numbers is one mode
    }
    dimensions.latent.state(given->cols(), "the columns of " + table.path("means"));
    return {.kind = Recipe::kGiven, .given = given, .rows = given->rows()};
  }
  if (!table.has("means") || !table.find("means")->is_table()) {
    throw table.wrong("means", "a matrix with one mode a row, or { modes = 5, spread = 2.0 }");
  }
  Section random = table.child("means");
  const std::optional<Index> modes = random.size("modes");
  if (!modes) throw random.wrong("modes", "the number of modes");
  return {.kind = Recipe::kRandom, .scale = random.nonnegative("spread", 1), .rows = *modes};
}

Recipe seeded(Recipe recipe, std::uint64_t seed, Purpose purpose) {
  recipe.seed = seed;
  recipe.purpose = purpose;
  return recipe;
}

Vector read_weights(Section& table, Config& config, Index modes) {
  if (!table.has("weights")) return {};
  Vector weights = read_vector(table, "weights", config);
  validate_weights(weights, modes, table.name().c_str());
  return weights;
}

Matrix make_means(const Recipe& recipe, const Dimensions& dimensions, std::uint64_t start) {
  if (recipe.kind == Recipe::kGiven) return *recipe.given;
  return recipe.scale *
         random_normal(recipe.rows, dimensions.latent.known(), recipe.seed + start, recipe.purpose);
}

Matrix make_basis(const Recipe& recipe, const Dimensions& dimensions, const Data& data,
                  std::uint64_t start) {
  const Index dim = dimensions.dim.known();
  const Index latent = dimensions.latent.known();
  switch (recipe.kind) {
    case Recipe::kFill:
      return Matrix::Constant(dim, latent, recipe.scale);
    case Recipe::kRandom:
      return random_orthonormal(dim, latent, recipe.seed + start, recipe.purpose);
    case Recipe::kNearData:
      if (recipe.noise == 0) return recipe.scale * data.basis;
      return recipe.scale * data.basis +
             recipe.noise / std::sqrt(static_cast<double>(dim)) *
                 random_normal(dim, latent, recipe.seed + start, recipe.purpose);
    case Recipe::kPca: {
      Matrix basis = principal_directions(
          data.points.size() > 0 ? data.points : outer(data.latents, data.basis), latent);
      if (basis.cols() == latent) return basis;
      throw bad_input(
          "model.basis = \"pca\" needs {} directions, and the points vary in {}; lower "
          "latent_dim or give more points",
          latent, basis.cols());
    }
    default:
      return *recipe.given;
  }
}

bool inherits(const Recipe& means) {
  return means.kind == Recipe::kNone || means.kind == Recipe::kNearData;
}

/// Unlike seed + start, this gives the starts of two seeds nothing in common.
std::uint64_t seed_of_start(std::uint64_t seed, std::uint64_t start) {
  return start == 0 ? seed : Draws{.seed = seed, .first = start}.key();
}

Matrix inherited_means(const Matrix& means, bool symmetric) {
  if (!symmetric) return means;
  if (means.rows() == 1 || (means.rows() == 2 && means.row(0) == -means.row(1))) {
    return means.topRows(1);
  }
  throw bad_input(
      "model.symmetric needs one mean, and the data's are not one row or an opposite pair; set "
      "model.means to one row");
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

}  // namespace

void SharedSize::state(std::optional<Index> value, const std::string& source) {
  if (!value) return;
  if (value_ > 0 && *value != value_) {
    throw bad_input("{} is {} by {} but {} by {}; make them agree", name_, value_, source_, *value,
                    source);
  }
  if (value_ == 0) source_ = source;
  value_ = *value;
}

Index SharedSize::required(const std::string& table) const {
  if (value_ == 0) throw bad_input("no matrix gives {0}; set {1}.{0}", name_, table);
  return value_;
}

Keys data_keys() {
  return shape_keys() + Keys{"law", key::whole("seed"),
                             key::called(key::whole("count"), "{} points n"),
                             key::matrix("points")};
}

Keys model_tables(const Keys& more_estimate_keys) {
  using key::called;
  const Keys estimate{called("method", "method"),
                      called("precision", "precision"),
                      called("sampler", "sampler"),
                      called("control", "control variate"),
                      called(key::whole("samples"), "samples N"),
                      called(key::whole("seed"), "seed of the samples")};
  return {key::table("model", shape_keys() + Keys{called("symmetric", "symmetric model"),
                                                  called("free", "free parameters"),
                                                  called("constraint", "constraint"),
                                                  key::matrix("center")}),
          key::table("loss",
                     {called("kind", "kind of loss"), called("t", "time t"),
                      called("weighting", "weighting"), called("sigma_data", "σ of the data"),
                      called("times", "law of the times"), called("log_mean", "mean of ln(σ/a)"),
                      called("log_deviation", "deviation of ln(σ/a)")}),
          key::table("estimate", estimate + more_estimate_keys)};
}

Keys point_tables() {
  return Keys{key::table("data", data_keys())} + model_tables({"terms", "closed_form"});
}

DataRecipe::DataRecipe(Section table, Config& config, Dimensions& dimensions,
                       const DataRecipe* source)
    : name(table.name()),
      seed(table.whole("seed", source != nullptr ? source->seed : 0)),
      count(table.size("count").value_or(0)),
      law(table.choice("law", source != nullptr ? source->law : Law::kForward)),
      draw_purpose(source != nullptr ? Purpose::kTargetData : Purpose::kFiniteData) {
  dimensions.dim.state(table.size("dim"), table.path("dim"));
  dimensions.latent.state(table.size("latent_dim"), table.path("latent_dim"));
  if (table.has("points")) {
    for (const char* key : {"basis", "means", "weights", "count"}) {
      if (!table.has(key)) continue;
      throw bad_input("{} replaces the mixture, so {} cannot be used; remove one",
                      table.path("points"), table.path(key));
    }
    points = read_matrix(table, "points", config);
    dimensions.dim.state(points->cols(),
                         fmt::format("the columns of {}.points (one point a row)", name));
    return;
  }
  table.ensure("basis", "random");
  const bool lends = source != nullptr && !source->points;
  if (lends) source_basis = source->basis;
  basis = seeded(read_basis(table, config, dimensions, {lends ? Recipe::kNearData : Recipe::kNone}),
                 seed, source != nullptr ? Purpose::kTargetBasis : Purpose::kDataBasis);
  means = lends && !table.has("means")
              ? source->means
              : seeded(read_means(table, config, dimensions), seed,
                       source != nullptr ? Purpose::kTargetMeans : Purpose::kDataMeans);
  weights = read_weights(table, config, means.rows);
  if (lends && weights.size() == 0 && means.rows == source->means.rows) weights = source->weights;
}

Data DataRecipe::make(const Dimensions& dimensions, std::uint64_t start) const {
  Data data;
  data.law = law;
  if (points) {
    data.points = *points;
    return data;
  }
  if (basis.kind == Recipe::kNearData) {
    data.basis = make_basis(source_basis, dimensions, data, 0);
    const bool orthonormal = orthonormality_error(data.basis) < 1e-10;
    Recipe unscaled = basis;
    unscaled.scale = 1;
    const Matrix near = make_basis(unscaled, dimensions, data, 0);
    data.basis = basis.scale * (orthonormal ? polar_factor(near) : near);
  } else {
    data.basis = make_basis(basis, dimensions, data, 0);
  }
  data.means = make_means(means, dimensions, 0);
  data.weights = weights;
  if (count > 0)
    data.latents =
        draw_latents(data.means, weights, count, seed_of_start(seed, start), draw_purpose);
  return data;
}

ModelRecipe::ModelRecipe(Section& root, Config& config, Dimensions& dimensions,
                         const DataRecipe* data) {
  Section table = root.child("model");
  settings.symmetric = table.flag("symmetric", false);
  settings.free = read_free(table, Free::kBasis);
  settings.constraint = table.choice("constraint", Constraint::kNone);
  dimensions.dim.state(table.size("dim"), "model.dim");
  dimensions.latent.state(table.size("latent_dim"), "model.latent_dim");

  if (table.has("center")) {
    center = read_vector(table, "center", config);
    dimensions.dim.state(center.size(), "the length of model.center");
  }

  const bool mixture = data != nullptr && !data->points;
  const std::uint64_t seed = data != nullptr ? data->seed : 0;
  std::vector<Recipe::Kind> others;
  if (data != nullptr && data->finite()) others.push_back(Recipe::kPca);
  if (mixture) {
    others.push_back(Recipe::kNearData);
    table.ensure("basis", toml::table{});
  }
  basis = seeded(read_basis(table, config, dimensions, others), seed, Purpose::kModelBasis);
  if (!mixture || table.has("means")) {
    means = seeded(read_means(table, config, dimensions, mixture), seed, Purpose::kModelMeans);
  }
  modes = mixture && inherits(means) ? data->means.rows : means.rows;
  if (settings.symmetric) modes = 2;
  settings.weights = read_weights(table, config, modes);
  if (mixture && !table.has("weights") && modes == data->means.rows)
    settings.weights = data->weights;
}

Model ModelRecipe::make(const Dimensions& dimensions, const Data& data, std::uint64_t start,
                        std::vector<std::string>& warnings) const {
  Model model = settings;
  model.means = inherits(means) ? means.scale * inherited_means(data.means, model.symmetric)
                                : make_means(means, dimensions, start);
  if (means.noise > 0) {
    model.means += means.noise * random_normal(model.means.rows(), model.means.cols(),
                                               seed_of_start(means.seed, start), means.purpose);
  }
  model.basis = make_basis(basis, dimensions, data, start);
  if (model.constraint == Constraint::kOrthonormal) {
    settle_on_constraint(model.basis, basis.kind == Recipe::kNearData, warnings);
  }
  return model;
}

ProblemSize size_of(const Dimensions& dimensions, const DataRecipe& data,
                    const ModelRecipe& model) {
  return {.dim = dimensions.dim.required(data.name),
          .latent = dimensions.latent.required(data.name),
          .data_modes = data.means.rows,
          .model_modes = model.modes,
          .latents = data.count,
          .points = data.points ? data.points->rows() : 0,
          .free_means = model.settings.free != Free::kBasis};
}

Data centred(Data data, const Vector& center) {
  if (center.size() == 0) return data;
  if (data.points.size() == 0)
    throw bad_input("model.center is subtracted from points, and the data is a mixture; remove it");
  data.points.rowwise() -= center.transpose();
  return data;
}

Free read_free(Section& table, Free otherwise) {
  const toml::array* list = table.ensure("free", name_of(otherwise)).as_array();
  if (list == nullptr) return table.choice("free", otherwise);
  const auto count = [&](const char* block) {
    return std::ranges::count_if(
        *list, [&](const toml::node& entry) { return entry.value_or(std::string()) == block; });
  };
  if (list->empty() || count("basis") + count("means") != std::ssize(*list))
    throw table.wrong("free", R"(["basis"], ["means"] or ["basis", "means"])");
  if (count("basis") == 0) return Free::kMeans;
  return count("means") == 0 ? Free::kBasis : Free::kAll;
}

std::pair<double, double> read_times(const Section& table) {
  const toml::node& t = *table.find("t");
  const toml::array* range = t.as_array();
  const bool pair = range != nullptr && range->size() == 2;
  const std::optional<double> low = as_number(pair ? (*range)[0] : t);
  const std::optional<double> high = as_number(pair ? (*range)[1] : t);
  if (!low || !high)
    throw table.wrong(
        "t",
        "a time such as 0.5, or a range such as [0.01, 2.0]; a list of times goes in loss.times");
  return {*low, *high};
}

Loss read_loss(Section& root, Config& config, bool finite_data) {
  Section table = root.child("loss");
  Loss loss{finite_data ? LossKind::kDenoising : LossKind::kScore};
  if (table.has("kind")) loss.kind = table.choice("kind", loss.kind);
  if (table.has("weighting")) loss.weighting = table.choice("weighting", loss.weighting);
  if (loss.weighting == Weighting::kEdm || table.has("sigma_data"))
    loss.sigma_data = table.number("sigma_data", loss.sigma_data);
  if (const toml::array* list = table.has("times") ? table.find("times")->as_array() : nullptr) {
    loss.times = Times::kListed;
    const std::vector<double> times =
        list->empty() ? std::vector<double>() : table.numbers("times");
    loss.listed = Vector::Map(times.data(), std::ssize(times));
    if (table.has("t"))
      config.warnings.emplace_back("loss.t has no effect beside a list of loss.times");
    table.erase("t");
  } else {
    if (table.has("times")) loss.times = table.choice("times", loss.times);
    table.ensure("t", loss.t_low);
    std::tie(loss.t_low, loss.t_high) = read_times(table);
  }
  for (const auto& [key, value] :
       {std::pair{"log_mean", &loss.log_mean}, {"log_deviation", &loss.log_deviation}}) {
    if (loss.times == Times::kLogNormal || table.has(key)) *value = table.number(key, *value);
    if (loss.times != Times::kLogNormal && table.has(key))
      config.warnings.push_back(
          fmt::format(R"(loss.{} has no effect without loss.times = "log-normal")", key));
  }
  if (loss.weighting != Weighting::kEdm && table.has("sigma_data"))
    config.warnings.emplace_back(R"(loss.sigma_data has no effect without loss.weighting = "edm")");
  validate_times(loss);
  std::tie(loss.t_low, loss.t_high) = time_range(loss);
  return loss;
}

EstimateOptions read_estimate(Section& root, std::uint64_t samples) {
  Section table = root.child("estimate");
  EstimateOptions options;
  options.method = table.choice("method", options.method);
  options.precision = table.choice("precision", options.precision);
  options.sampler = table.choice("sampler", options.sampler);
  options.samples = table.whole("samples", options.sampler == Sampler::kSobol
                                               ? std::min(samples, kMostSobolSamples)
                                               : samples);
  options.seed = table.whole("seed", options.seed);
  options.control = table.has("control") && table.flag("control", false);
  options.closed_form = false;
  return options;
}

PointExperiment read_point(Section& root, Config& config, std::uint64_t samples, int threads,
                           const Stopping& stop) {
  const kernels::SerialBlas serial;
  PointExperiment experiment{{}, read_estimate(root, samples), {}};
  experiment.estimate.stop = stop;
  Problem& problem = experiment.problem;
  Dimensions dimensions;
  const DataRecipe data(root.child("data"), config, dimensions);
  const ModelRecipe model(root, config, dimensions, &data);
  problem.loss = read_loss(root, config, data.finite());
  root.child("loss").ensure("kind", name_of(problem.loss.kind));
  validate_settings(problem.loss, data.law, data.points != nullptr, experiment.estimate);
  check_size(size_of(dimensions, data, model), experiment.estimate, threads, false);
  problem.data = centred(data.make(dimensions), model.center);
  problem.model = model.make(dimensions, problem.data, 0, experiment.warnings);
  return experiment;
}

Json run_json(const std::string& backend, const std::string& device, Method method,
              Precision precision, const EstimateOptions& estimate) {
  const bool exact = method == Method::kExact;
  Json json = result_header();
  json.update({{"backend", backend},
               {"device", device},
               {"method", name_of(method)},
               {"precision", name_of(precision)},
               {"sampler", exact ? Json() : Json(name_of(estimate.sampler))},
               {"seed", estimate.seed},
               {"samples", exact ? 0 : estimate.samples}});
  if (estimate.control && !exact) json["controlled"] = true;
  return json;
}

}  // namespace warmstart
