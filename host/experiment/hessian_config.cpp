#include "host/experiment/hessian_config.hpp"

#include <cmath>

#include "host/bad_input.hpp"
#include "host/diffusion/generate.hpp"
#include "host/diffusion/validate.hpp"
#include "host/experiment/matrix_config.hpp"
#include "kernels/backend.hpp"

namespace warmstart {
namespace {

using kernels::Purpose;

/// A matrix that the file gives outright, or how to make one once its size is known.
struct Recipe {
  enum Kind { kNone, kGiven, kFill, kRandom, kPca, kNearData } kind = kNone;
  Matrix given;
  double scale = 1;  // the value that fills, the means' spread, or the factor on the data's basis
  double noise = 0;
  Index modes = 1;

  [[nodiscard]] Index rows() const { return kind == kGiven ? given.rows() : modes; }
};

/// A size that several keys may state, and on which they must agree.
class Agreed {
 public:
  explicit Agreed(const char* name) : name_(name) {}

  void state(std::optional<Index> value, const std::string& source) {
    if (!value) return;
    if (value_ > 0 && *value != value_) {
      throw bad_input("{} is {} by {} but {} by {}; make them agree", name_, value_, source_,
                      *value, source);
    }
    if (value_ == 0) source_ = source;
    value_ = *value;
  }

  [[nodiscard]] Index known() const { return value_; }

  [[nodiscard]] Index required() const {
    if (value_ == 0) throw bad_input("no matrix gives {0}; set data.{0}", name_);
    return value_;
  }

 private:
  const char* name_;
  Index value_ = 0;
  std::string source_;
};

Loss read_loss(Section loss, bool finite_data) {
  const LossKind kind = loss.choice("kind", finite_data ? LossKind::kDenoising : LossKind::kScore);
  const toml::node& t = loss.ensure("t", Loss().t_low);
  const toml::array* range = t.as_array();
  const bool pair = range != nullptr && range->size() == 2;
  const std::optional<double> low = as_number(pair ? (*range)[0] : t);
  const std::optional<double> high = as_number(pair ? (*range)[1] : t);
  if (!low || !high) throw loss.wrong("t", "a time such as 0.5, or a range such as [0.01, 2.0]");
  return {kind, *low, *high};
}

EstimateOptions read_estimate(Section estimate) {
  EstimateOptions options;
  options.method = estimate.choice("method", options.method);
  options.precision = estimate.choice("precision", options.precision);
  if (estimate.ensure("sampler", "philox").value_or(std::string()) != "philox") {
    throw estimate.wrong("sampler", "\"philox\"");
  }
  options.samples = estimate.whole("samples", options.samples);
  options.seed = estimate.whole("seed", options.seed);
  options.terms = estimate.flag("terms", options.terms);
  options.closed_form = estimate.flag("closed_form", options.closed_form);
  return options;
}

/// Reads [data] and [model] in two passes: recipes and sizes first, matrices afterwards.
class ProblemReader {
 public:
  ProblemReader(Section& root, std::filesystem::path folder, Problem& problem)
      : folder_(std::move(folder)),
        data_(root.child("data", {"basis", "dim", "latent_dim", "means", "weights", "law", "seed",
                                  "count", "points"})),
        model_(root.child("model", {"basis", "latent_dim", "means", "weights", "symmetric", "free",
                                    "constraint"})),
        problem_(problem),
        seed_(data_.whole("seed", 0)),
        count_(data_.size("count").value_or(0)) {
    problem.data.law = data_.choice("law", Law::kForward);
    problem.model.symmetric = model_.flag("symmetric", false);
    problem.model.free = model_.choice("free", Free::kBasis);
    problem.model.constraint = model_.choice("constraint", Constraint::kNone);
  }

  [[nodiscard]] bool has_points() const { return data_.has("points"); }
  [[nodiscard]] bool finite() const { return has_points() || count_ > 0; }

  ProblemSize read_sizes() {
    dim_.state(data_.size("dim"), "data.dim");
    latent_.state(data_.size("latent_dim"), "data.latent_dim");
    latent_.state(model_.size("latent_dim"), "model.latent_dim");
    if (has_points()) {
      read_points();
    } else {
      data_.ensure("basis", "random");
      model_.ensure("basis", toml::table{});
      data_basis_ = read_basis(data_, false);
    }
    model_basis_ = read_basis(model_, true);
    if (!has_points()) data_means_ = read_means(data_);
    if (has_points() || model_.has("means")) model_means_ = read_means(model_);

    const Index data_modes = has_points() ? 0 : data_means_.rows();
    Index modes = model_means_.kind == Recipe::kNone ? data_modes : model_means_.rows();
    if (problem_.model.symmetric) modes = 2;
    problem_.data.weights = read_weights(data_, data_modes, "data");
    problem_.model.weights = read_weights(model_, modes, "model");
    if (!model_.has("weights") && modes == data_modes) {
      problem_.model.weights = problem_.data.weights;
    }
    return {dim_.required(),
            latent_.required(),
            data_modes,
            modes,
            count_,
            problem_.data.points.rows(),
            problem_.model.free == Free::kAll};
  }

  void make_matrices(std::vector<std::string>& warnings) {
    Data& data = problem_.data;
    Model& model = problem_.model;
    data.means = make_means(data_means_, Purpose::kDataMeans);
    model.means = model_means_.kind == Recipe::kNone
                      ? inherited_means()
                      : make_means(model_means_, Purpose::kModelMeans);
    data.basis = make_basis(data_basis_, Purpose::kDataBasis);
    if (count_ > 0) data.latents = draw_latents(data.means, data.weights, count_, seed_);
    model.basis = make_basis(model_basis_, Purpose::kModelBasis);
    if (model.constraint == Constraint::kOrthonormal) settle_on_constraint(warnings);
  }

 private:
  void read_points() {
    for (const char* key : {"basis", "means", "weights", "count"}) {
      if (!data_.has(key)) continue;
      throw bad_input("data.points replaces the mixture, so data.{} cannot be used; remove one",
                      key);
    }
    problem_.data.points = read_matrix(data_, "points", folder_);
    dim_.state(problem_.data.points.cols(), "the columns of data.points (one point a row)");
  }

  Recipe read_basis(Section& table, bool is_model) {
    const std::string key = table.path("basis");
    const toml::node* node = table.find("basis");
    if (holds_matrix(table, "basis", {"random", "pca"})) {
      Recipe recipe{Recipe::kGiven, read_matrix(table, "basis", folder_)};
      dim_.state(recipe.given.rows(), "the rows of " + key);
      latent_.state(recipe.given.cols(), "the columns of " + key);
      return recipe;
    }
    if (node != nullptr && node->is_number()) return {Recipe::kFill, {}, table.number("basis", 0)};
    if (node != nullptr && node->is_string()) {
      if (table.text("basis") == "random") return {Recipe::kRandom, {}};
      if (is_model && finite()) return {Recipe::kPca, {}};
    }
    if (node != nullptr && node->is_table() && is_model && !has_points()) {
      Section near = table.child("basis", {"scale", "noise"});
      return {Recipe::kNearData, {}, near.number("scale", 1), near.number("noise", 0)};
    }
    throw table.wrong("basis", is_model && has_points()
                                   ? R"(a matrix, a number, "random" or "pca")"
                                   : R"(a matrix, a number or "random" ("pca" needs finite data))");
  }

  Recipe read_means(Section& table) {
    const toml::node* node = table.find("means");
    if (holds_matrix(table, "means")) {
      Recipe recipe{Recipe::kGiven, read_matrix(table, "means", folder_)};
      // A flat list of d numbers is one mode.
      if (recipe.given.cols() == 1 && recipe.given.rows() == latent_.known()) {
        recipe.given.transposeInPlace();
      }
      latent_.state(recipe.given.cols(), "the columns of " + table.path("means"));
      return recipe;
    }
    if (node == nullptr || !node->is_table()) {
      throw table.wrong("means", "a matrix with one mode a row, or { modes = 5, spread = 2.0 }");
    }
    Section random = table.child("means", {"modes", "spread"});
    const std::optional<Index> modes = random.size("modes");
    if (!modes) throw random.wrong("modes", "the number of modes");
    const double spread = random.number("spread", 1);
    if (spread < 0) throw random.wrong("spread", "a number of 0 or more");
    return {Recipe::kRandom, {}, spread, 0, *modes};
  }

  Vector read_weights(Section& table, Index modes, const char* name) {
    if (!table.has("weights")) return {};
    const Matrix given = read_matrix(table, "weights", folder_);
    if (given.rows() > 1 && given.cols() > 1) throw table.wrong("weights", "one row or one column");
    Vector weights = given.reshaped();
    validate_weights(weights, modes, name);
    return weights;
  }

  Matrix make_means(Recipe& recipe, Purpose purpose) const {
    if (recipe.kind != Recipe::kRandom) return std::move(recipe.given);
    return recipe.scale * random_normal(recipe.modes, latent_.known(), seed_, purpose);
  }

  [[nodiscard]] Matrix inherited_means() const {
    const Matrix& means = problem_.data.means;
    if (!problem_.model.symmetric) return means;
    if (means.rows() == 1 || (means.rows() == 2 && means.row(0) == -means.row(1))) {
      return means.topRows(1);
    }
    throw bad_input(
        "model.symmetric needs one mean, and data.means is not one row or an opposite pair; set "
        "model.means to one row");
  }

  Matrix make_basis(Recipe& recipe, Purpose purpose) const {
    const Index dim = dim_.known();
    const Index latent = latent_.known();
    const Data& data = problem_.data;
    switch (recipe.kind) {
      case Recipe::kFill:
        return Matrix::Constant(dim, latent, recipe.scale);
      case Recipe::kRandom:
        return random_orthonormal(dim, latent, seed_, purpose);
      case Recipe::kNearData:
        if (recipe.noise == 0) return recipe.scale * data.basis;
        return recipe.scale * data.basis + recipe.noise / std::sqrt(static_cast<double>(dim)) *
                                               random_normal(dim, latent, seed_, purpose);
      case Recipe::kPca: {
        Matrix basis = principal_directions(
            has_points() ? data.points : outer(data.latents, data.basis), latent);
        if (basis.cols() == latent) return basis;
        throw bad_input(
            "model.basis = \"pca\" needs {} directions, and the points vary in {}; lower "
            "latent_dim or give more points",
            latent, basis.cols());
      }
      default:
        return std::move(recipe.given);
    }
  }

  /// Moves a basis onto the constraint if it was asked for only roughly, or is off by no more than
  /// a text file's rounding. validate() refuses the others.
  void settle_on_constraint(std::vector<std::string>& warnings) {
    Matrix& basis = problem_.model.basis;
    const double error = orthonormality_error(basis);
    if (error <= 1e-12 || !std::isfinite(error)) return;
    if (error > 1e-3) {
      const Vector energies = eigenvalues(inner(basis, basis));
      if (model_basis_.kind != Recipe::kNearData || energies(0) <= 1e-12 * energies.maxCoeff()) {
        return;
      }
      warnings.emplace_back(
          "model.basis was replaced by the nearest orthonormal basis, as model.constraint asks");
    }
    basis = polar_factor(basis);
  }

  std::filesystem::path folder_;
  Section data_;
  Section model_;
  Problem& problem_;
  std::uint64_t seed_;
  Index count_;
  Agreed dim_{"dim"};
  Agreed latent_{"latent_dim"};
  Recipe data_basis_, data_means_, model_basis_, model_means_;
};

}  // namespace

HessianExperiment load_hessian_experiment(Config config, int threads) {
  const kernels::SerialBlas serial;
  HessianExperiment experiment;
  Problem& problem = experiment.problem;
  Section root(config.root, "", {"data", "model", "loss", "estimate"});
  ProblemReader reader(root, config.folder, problem);
  problem.loss = read_loss(root.child("loss", {"kind", "t"}), reader.finite());
  experiment.estimate = read_estimate(root.child(
      "estimate", {"method", "precision", "sampler", "samples", "seed", "terms", "closed_form"}));
  validate_settings(problem.loss, problem.data.law, reader.has_points(), experiment.estimate);
  check_size(reader.read_sizes(), experiment.estimate, threads, false);
  reader.make_matrices(experiment.warnings);
  experiment.resolved = std::move(config);
  return experiment;
}

}  // namespace warmstart
