#include "host/models/features/keys/keys.hpp"

#include "host/bad_input.hpp"
#include "host/config/matrix_config.hpp"
#include "host/models/features/family.hpp"
#include "host/models/features/model.hpp"
#include "host/models/features/train.hpp"
#include "host/models/score/frames.hpp"
#include "host/models/score/integrand.hpp"
#include "host/numerics/random.hpp"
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

/// The root mean square of an entry of a clean point.
double entry_size(const Data& data) {
  if (data.points.size() > 0) return data.points.stableNorm() / std::sqrt(real(data.points.size()));
  if (data.means.size() == 0) return 0;
  const Vector weights = normalized_weights(data.weights, data.means.rows());
  double square = weights.dot(outer(data.means, data.basis).rowwise().squaredNorm());
  for_each_mode(parts_of(data), [&](Index k, const Part& part) {
    square +=
        weights(k) * times(data.basis.middleCols(part.column, part.width), factor_of(data, k, part))
                         .squaredNorm();
  });
  return std::sqrt(square / real(data.basis.rows()));
}

/// A readout means nothing beside other features than those that it was trained on.
void require_whole_model(const Section& root, const Section& table) {
  for (const char* key : {"projection", "activation", "embedding"}) {
    if (table.has(key) || (key == std::string_view("embedding") && !times_vary(root))) continue;
    throw bad_input(
        "model.readout is given without the model.{} that it was trained with; give that too, or "
        "load the whole model with model.run",
        key);
  }
}

/// Random features as [model] asks for them.
class FeatureRecipe final : public ModelRecipe {
 public:
  FeatureRecipe(Section& root, Config& config, Dimensions& dimensions, std::uint64_t seed);

  /// A random projection is scaled to the data.
  [[nodiscard]] Model make(const Dimensions& dimensions, const Data& data, std::uint64_t start,
                           Warnings& warnings) const override;

  ProblemSize checked_size(const Dimensions& dimensions, const DataRecipe* data) const override {
    const ProblemSize size = ModelRecipe::checked_size(dimensions, data);
    check_feature_size(width_, size.dim, false);
    return size;
  }

  void check_estimate(const ProblemSize& /*size*/, const EstimateOptions& estimate,
                      int /*threads*/) const override {
    validate_feature_settings(estimate);
  }

  [[nodiscard]] std::function<void(Model&)> read_phase(const PhaseReading& phase) const override {
    const ProblemSize size = ModelRecipe::checked_size(phase.dimensions, &phase.data);
    for (const char* key : {"frozen_subspaces", "anchor", "rank"}) {
      if (phase.table.has(key))
        throw bad_input("{} is for mixtures and unions; remove it", phase.table.path(key));
    }
    check_feature_training(width_, size.dim, size.points > 0, phase.descent, phase.estimate,
                           phase.table.name());
    return {};
  }

  bool can_generate(Config& config) const override {
    if (!config.began_in_format_1) require_generative(has_embedding());
    if (!has_embedding())
      warn(config.warnings, "features of one time cannot generate, so [sample] is left out");
    return has_embedding();
  }

 private:
  [[nodiscard]] bool has_embedding() const { return embedding_.kind != Recipe::kNone; }

  Index width_ = 0;
  std::uint64_t seed_;
  bool scales_projection_;
  Features known_;  // all but the three matrices below
  Recipe projection_, readout_, embedding_;
};

FeatureRecipe::FeatureRecipe(Section& root, Config& config, Dimensions& dimensions,
                             std::uint64_t seed)
    : seed_(seed), scales_projection_(!config.began_in_format_1) {
  Section table = root.child("model");
  if (holds_matrix(table, "readout") && !config.began_in_format_1) require_whole_model(root, table);
  known_.activation = table.choice("activation", Activation::kRelu);
  if (table.has("t")) std::tie(known_.t_low, known_.t_high) = read_times(table);
  if (table.has("noisy_data")) known_.noisy_data = *read_matrix(table, "noisy_data", config);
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
  if (holds_matrix(table, "embedding")) {
    SharedSize columns("the size of the time's embedding");
    columns.state(kEmbeddingColumns, "definition");
    embedding_ = read("embedding", features, columns);
  } else if (table.has("embedding") || times_vary(root)) {
    if (!table.ensure("embedding", "random").is_string())
      throw table.wrong("embedding", R"(a matrix of width x 8, "random" or "none")");
    if (table.text("embedding") == "random") embedding_.kind = Recipe::kRandom;
  }
  width_ = features.known() > 0 ? features.known() : table.size("width", 512);
}

Model FeatureRecipe::make(const Dimensions& dimensions, const Data& data, std::uint64_t start,
                          Warnings& /*warnings*/) const {
  const Index dim = dimensions.dim.known();
  const auto matrix = [&](const Recipe& recipe, Index columns, double variance,
                          kernels::Purpose purpose) -> Matrix {
    if (recipe.given) return *recipe.given;
    return std::sqrt(variance) *
           random_normal(width_, columns, seed_of_start(seed_, start), purpose);
  };
  // e(t) has a squared length of 4, so both terms of a feature's input have a variance near 1.
  // Noise has entries of size 1, so smaller data need no scaling; nor do data of about that size.
  const double scale =
      scales_projection_ && !projection_.given ? std::max(1.0, entry_size(data) / 2) : 1;
  Model model;
  Features& features = model.features.emplace(known_);
  features.projection =
      matrix(projection_, dim, 1 / (scale * scale * real(dim)), kernels::Purpose::kProjection);
  features.readout =
      readout_.given ? *readout_.given : Matrix::Constant(dim, width_, readout_.scale);
  if (has_embedding())
    features.embedding = matrix(embedding_, kEmbeddingColumns, 0.25, kernels::Purpose::kEmbedding);
  return model;
}

class FeatureKeys final : public FamilyKeys {
 public:
  [[nodiscard]] std::string_view name() const override { return "features"; }
  [[nodiscard]] const Family& family() const override { return feature_family(); }

  [[nodiscard]] Keys model_keys() const override {
    return {key::called(key::whole("width"), "width m"),
            key::called("activation", "activation"),
            key::matrix("projection", {}, {"random"}),
            key::matrix("readout"),
            key::matrix("embedding", {}, {"random", "none"}),
            "t",
            key::matrix("noisy_data")};
  }

  std::unique_ptr<ModelRecipe> read(Section& root, Config& config, Dimensions& dimensions,
                                    const DataRecipe* data) const override {
    return std::make_unique<FeatureRecipe>(root, config, dimensions,
                                           data != nullptr ? data->seed : 0);
  }

  /// Features keep one sampler through all their looks, so a rule ends with Sobol's points.
  [[nodiscard]] std::uint64_t usual_samples(std::uint64_t of_command, bool training,
                                            bool has_rule) const override {
    if (training) return kAutoSamples;
    return has_rule ? std::min(of_command, kMostSobolSamples) : kFeatureSamples;
  }

  void write_table(const Model& model, toml::table& table, const AddMatrix& add) const override {
    const Features& features = model.features.value();
    table.insert("activation", name_of(features.activation));
    add(table, "projection", features.projection);
    add(table, "readout", features.readout);
    add(table, "embedding", features.embedding);
    table.insert("embedding", "none");
    add(table, "noisy_data", features.noisy_data);
    if (features.t_high > 0) table.insert("t", toml::array{features.t_low, features.t_high});
  }

  [[nodiscard]] std::vector<std::string> file_names(const std::string& prefix) const override {
    std::vector<std::string> names{prefix + "readout.npy", prefix + "noisy_data.npy"};
    if (prefix.empty()) names.insert(names.end(), {"projection.npy", "embedding.npy"});
    return names;
  }

  void save(const Model& model, const std::string& prefix, const SaveArray& add) const override {
    const Features& features = model.features.value();
    add(prefix + "readout.npy", features.readout, {});
    if (features.noisy_data.size() > 0) add(prefix + "noisy_data.npy", features.noisy_data, {});
    if (!prefix.empty()) return;
    add("projection.npy", features.projection, {});
    if (features.embedding.size() > 0) add("embedding.npy", features.embedding, {});
  }

  [[nodiscard]] Model load(SavedArrays& run) const override {
    Model model;
    Features& features = model.features.emplace(
        Features{.projection = run.required("projection.npy"),
                 .readout = run.required(run.prefix + "readout.npy"),
                 .activation = run.model.choice("activation", Activation::kRelu),
                 .embedding = run.optional("embedding.npy"),
                 .noisy_data = run.optional(run.prefix + "noisy_data.npy")});
    if (run.phase.contains("t"))
      std::tie(features.t_low, features.t_high) = run.phase["t"].get<std::pair<double, double>>();
    return model;
  }

  /// `upper_bulk` has the ends of the D highest eigenvalues of m E[phi phi'], in which form papers
  /// show them.
  void add_to_hessian(const Model& model, const HessianResult& result, Json& json) const override {
    const Matrix& projection = model.features.value().projection;
    const Index width = projection.rows();
    json["problem"]["width"] = width;
    if (result.matrix_free) return;
    const std::vector<Eigenvalue>& values = result.hessian.eigenvalues;
    json["upper_bulk"] = {
        {"from", values[std::max<Index>(width - projection.cols(), 0)].value * real(width) / 2},
        {"to", values.back().value * real(width) / 2}};
  }

  void add_to_phase(const TrainResult& result, Json& json) const override {
    if (result.samples > 0) json["samples"] = result.samples;
    if (const auto& features = result.model.features; features && features->t_high > 0)
      json["t"] = {features->t_low, features->t_high};
    if (!result.held_out) return;
    const Onsets onsets = onsets_of(result.history);
    json["generalization_step"] = to_json(onsets.generalization);
    json["memorization_step"] = to_json(onsets.memorization);
  }
  [[nodiscard]] Names summarised_over_starts() const override {
    return {"generalization_step", "memorization_step"};
  }
};

}  // namespace

const FamilyKeys& feature_keys() {
  static const FeatureKeys keys;
  return keys;
}

}  // namespace warmstart
