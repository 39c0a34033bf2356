#include "host/commands/saved_model.hpp"

#include "host/bad_input.hpp"
#include "host/commands/train/config.hpp"
#include "host/io/array.hpp"
#include "host/models/features/model.hpp"
#include "host/models/score/frames.hpp"
#include "host/run/paths.hpp"
#include "host/view/report.hpp"

namespace warmstart {
namespace {

class ModelReader {
 public:
  ModelReader(const view::SavedRun& run, const std::set<std::string>& files, std::string prefix)
      : run_(run),
        files_(files),
        prefix_(std::move(prefix)),
        phase_(prefix_.empty() && run.result.contains("fewshot") ? "fewshot" : "pretrain"),
        config_(parse_config(run.file(kConfigFile).value_or(""), kConfigFile)) {}

  WholeModel read() {
    const bool features = files_.contains("readout.npy");
    WholeModel whole{features ? read_features() : read_mixture(), matrix("center").reshaped()};
    const bool older =
        features ? whole.model.features->t_high == 0 : !run_.result.contains("files");
    if (older) complete(whole);
    return whole;
  }

 private:
  /// Empty if the run wrote no such file.
  [[nodiscard]] Matrix matrix(const std::string& stem) const {
    return files_.contains(stem + ".npy") ? required(stem + ".npy") : Matrix();
  }

  [[nodiscard]] Matrix required(const std::string& name) const {
    std::optional<std::string> bytes = run_.file(name);
    if (!bytes) throw bad_input("{} has gone from the run's folder", name);
    const io::Array array = io::parse_npy(std::move(*bytes), name);
    return Matrix::NullaryExpr(array.rows(), array.columns(),
                               [&](Index i, Index j) { return array.at(i, j); });
  }

  Section settings(const char* table) {
    return Section(config_.root, "", train_keys()).child(table);
  }

  Model read_features() {
    Model model;
    Features& features = model.features.emplace(
        Features{.projection = required("projection.npy"),
                 .readout = required(prefix_ + "readout.npy"),
                 .activation = settings("model").choice("activation", Activation::kRelu),
                 .embedding = matrix("embedding"),
                 .noisy_data = matrix(prefix_ + "noisy_data")});
    if (const Json& t = at(run_.result, phase_ + ".t"); t.is_array())
      std::tie(features.t_low, features.t_high) = t.get<std::pair<double, double>>();
    return model;
  }

  [[nodiscard]] Piece read_piece(const std::string& suffix) const {
    Piece piece{required(prefix_ + "basis" + suffix + ".npy"),
                required(prefix_ + "means" + suffix + ".npy"),
                matrix(prefix_ + "weights" + suffix).reshaped(),
                {}};
    const Matrix factors = matrix(prefix_ + "factors" + suffix);
    const Index d = piece.basis.cols();
    for (const auto row : factors.rowwise())
      piece.factors.push_back(unflatten(Vector(row).data(), d, row.size() / d));
    return piece;
  }

  /// Pretraining frees the basis and the means of any model, so only the later phase says what
  /// this one has free.
  Model read_mixture() {
    std::vector<Piece> pieces;
    while (files_.contains(fmt::format("basis_{}.npy", pieces.size())))
      pieces.push_back(read_piece(fmt::format("_{}", pieces.size())));
    const bool listed = !pieces.empty();
    if (!listed) pieces.push_back(read_piece(""));
    Model model;
    assemble(std::move(pieces), listed, model);
    Section table = settings("model");
    model.symmetric = table.flag("symmetric", false);
    model.constraint = table.choice("constraint", Constraint::kNone);
    Section last = phase_ == "fewshot" ? settings("fewshot") : table;
    set_free(model, read_free(last, {.basis = true}));
    return model;
  }

  /// Earlier releases saved some parts in the settings alone.
  void complete(WholeModel& whole) {
    config_.began_in_format_1 = true;
    for_each_path(config_.root, train_keys(),
                  [&](const std::string& /*key*/, const std::string& name) {
                    if (name.starts_with("input."))
                      config_.arrays[name] = std::make_shared<Matrix>(required(name));
                  });
    const TrainExperiment experiment = load_train_experiment(config_, 1);
    const Phase& phase = experiment.phase(phase_);
    whole.center = experiment.offset;
    if (std::optional<Features>& features = whole.model.features)
      return note_training(*features, phase.data, phase.loss, experiment.estimate.seed);
    whole.model.weights = experiment.model(0, 0, config_.warnings).weights;
  }

  const view::SavedRun& run_;
  const std::set<std::string>& files_;
  std::string prefix_;
  std::string phase_;
  Config config_;
};

/// The folder and the prefix of a readout that is given as a saved run's file.
std::optional<std::pair<std::filesystem::path, std::string>> run_of_readout(const Config& config) {
  const std::filesystem::path file =
      config.folder / config.root["model"]["readout"].value_or(std::string());
  const std::filesystem::path folder = file.has_parent_path() ? file.parent_path() : ".";
  for (const std::string prefix : {"", "pretrained_"}) {
    if (file.filename() == prefix + "readout.npy" && files_of_run(folder).contains(file.filename()))
      return std::pair(folder, prefix);
  }
  return std::nullopt;
}

}  // namespace

std::optional<WholeModel> saved_model(const view::SavedRun& run, const std::set<std::string>& files,
                                      const std::string& prefix) {
  if (!run.result.contains("pretrain") && !run.result.contains("fewshot")) return std::nullopt;
  return ModelReader(run, files, prefix).read();
}

toml::table model_table(const WholeModel& whole, const std::string& mark, Config& config) {
  const auto add = [&](toml::table& table, const char* key, Matrix values) {
    if (values.size() == 0) return;
    const std::string name = fmt::format("input.{}.{}.npy", mark, config.arrays.size());
    config.arrays[name] = std::make_shared<Matrix>(std::move(values));
    table.insert(key, name);
  };
  const Model& model = whole.model;
  toml::table table;
  add(table, "center", whole.center);
  if (const std::optional<Features>& features = model.features) {
    table.insert("family", "features");
    table.insert("activation", name_of(features->activation));
    add(table, "projection", features->projection);
    add(table, "readout", features->readout);
    add(table, "embedding", features->embedding);
    table.insert("embedding", "none");
    add(table, "noisy_data", features->noisy_data);
    if (features->t_high > 0) table.insert("t", toml::array{features->t_low, features->t_high});
    return table;
  }
  const auto add_piece = [&](toml::table& own, const Piece& piece) {
    add(own, "basis", piece.basis);
    add(own, "means", piece.means);
    // Without weights, it would take those of its next data.
    const Index modes = model.symmetric ? 2 : piece.means.rows();
    add(own, "weights", piece.weights.size() > 0 ? piece.weights : Vector::Ones(modes));
    if (!piece.factors.empty())
      add(own, "factors",
          unflatten(flatten(piece.factors).data(), modes * piece.basis.cols(),
                    piece.factors[0].cols()));
  };
  if (model.subspaces.size() > 1) {
    toml::array subspaces;
    for (const Part& part : parts_of(model))
      add_piece(subspaces.emplace_back<toml::table>(), piece_of(model, part));
    table.insert("subspaces", std::move(subspaces));
  } else {
    add_piece(table, {model.basis, model.means, model.weights, model.factors});
  }
  if (model.symmetric) table.insert("symmetric", true);
  table.insert("constraint", name_of(model.constraint));
  ensure_free(table, free_blocks(model));
  return table;
}

void load_saved_model(Config& config) try {
  toml::table* table = config.root["model"].as_table();
  if (table == nullptr) return;
  auto place = config.began_in_format_1 ? std::nullopt : run_of_readout(config);
  if (table->contains("run")) {
    place = {config.folder / Section(*table, "model", model_keys()).text("run"), ""};
    table->erase("run");
  }
  if (!place) return;
  const auto& [folder, prefix] = *place;
  const std::optional<WholeModel> whole =
      saved_model(view::open_run(folder), files_of_run(folder), prefix);
  if (!whole)
    throw bad_input("{} holds no model; give the folder of one run of train", folder.string());
  const std::string mark = std::to_string(std::filesystem::hash_value(folder / prefix));
  for (const auto& entry : model_table(*whole, mark, config))
    table->insert(entry.first, entry.second);
} catch (const std::invalid_argument& error) {
  throw bad_input("the saved model cannot be loaded: {}", error.what());
}

}  // namespace warmstart
