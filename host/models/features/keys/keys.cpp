#include "host/models/features/keys/keys.hpp"

#include "host/models/features/family.hpp"
#include "host/models/features/keys/recipe.hpp"
#include "host/models/features/model.hpp"
#include "host/models/features/train.hpp"
#include "host/models/score/integrand.hpp"

namespace warmstart {
namespace {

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
    return read_features(root, config, dimensions, data != nullptr ? data->seed : 0);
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
    const HistoryRow& best = std::ranges::min(result.history, {}, &HistoryRow::held_out);
    json["best"] = {{"step", best.step},
                    {"held_out", to_json(best.held_out)},
                    {"excess", to_json(best.excess)}};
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
