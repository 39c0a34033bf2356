#include "host/models/mixture/keys/keys.hpp"

#include "host/models/mixture/family.hpp"
#include "host/models/mixture/keys/recipe.hpp"

namespace warmstart {
namespace {

/// Each file's name is the prefix, its key and the suffix.
void save_piece(const Piece& piece, const std::string& prefix, const std::string& suffix,
                const SaveArray& add) {
  const auto name = [&](const char* key) { return prefix + key + suffix + ".npy"; };
  add(name("basis"), piece.basis, {});
  add(name("means"), piece.means, {});
  if (piece.weights.size() > 0) add(name("weights"), piece.weights, {piece.weights.size()});
  if (piece.factors.empty()) return;
  const Matrix& first = piece.factors[0];
  add(name("factors"),
      unflatten(flatten(piece.factors).data(), std::ssize(piece.factors), first.size()),
      {std::ssize(piece.factors), first.rows(), first.cols()});
}

Piece load_piece(const SavedArrays& run, const std::string& suffix) {
  const auto name = [&](const char* key) { return run.prefix + key + suffix + ".npy"; };
  Piece piece{run.required(name("basis")),
              run.required(name("means")),
              run.optional(name("weights")).reshaped(),
              {}};
  const Matrix factors = run.optional(name("factors"));
  const Index d = piece.basis.cols();
  for (const auto row : factors.rowwise())
    piece.factors.push_back(unflatten(Vector(row).data(), d, row.size() / d));
  return piece;
}

class MixtureKeys final : public FamilyKeys {
 public:
  [[nodiscard]] std::string_view name() const override { return "mixture"; }
  [[nodiscard]] const Family& family() const override { return mixture_family(); }

  [[nodiscard]] Keys model_keys() const override {
    using key::called;
    return mixture_keys({}) + Keys{called("symmetric", "symmetric model"),
                                   called("free", "free parameters"),
                                   called("constraint", "constraint")};
  }
  [[nodiscard]] Keys phase_keys() const override { return {Key("free"), Key("means_rate")}; }
  [[nodiscard]] Keys training_estimate_keys() const override { return {Key("fresh")}; }

  std::unique_ptr<ModelRecipe> read(Section& root, Config& config, Dimensions& dimensions,
                                    const DataRecipe* data) const override {
    return read_mixture(root.child("model"), config, dimensions, data);
  }

  void write_table(const Model& model, toml::table& table, const AddMatrix& add) const override {
    const auto add_keys = [&](toml::table& own, const Piece& piece) {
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
        add_keys(subspaces.emplace_back<toml::table>(), piece_of(model, part));
      table.insert("subspaces", std::move(subspaces));
    } else {
      add_keys(table, {model.basis, model.means, model.weights, model.factors});
    }
    if (model.symmetric) table.insert("symmetric", true);
    table.insert("constraint", name_of(model.constraint));
    ensure_free(table, model.free);
  }

  [[nodiscard]] std::vector<std::string> file_names(const std::string& prefix) const override {
    std::vector<std::string> names;
    for (const char* key : {"basis", "means", "weights", "factors"}) {
      names.push_back(prefix + key + ".npy");
      for (Index j = 0; j < kMostLatent; ++j)
        names.push_back(fmt::format("{}{}_{}.npy", prefix, key, j));
    }
    return names;
  }

  void save(const Model& model, const std::string& prefix, const SaveArray& add) const override {
    const std::vector<Part> parts = parts_of(model);
    if (parts.size() == 1)
      return save_piece({model.basis, model.means, model.weights, model.factors}, prefix, "", add);
    add(prefix + "basis.npy", model.basis, {});
    for (std::size_t j = 0; j < parts.size(); ++j)
      save_piece(piece_of(model, parts[j]), prefix, fmt::format("_{}", j), add);
  }

  /// Pretraining frees the basis and the means of any model, so only the later phase says what
  /// this one has free.
  [[nodiscard]] Model load(SavedArrays& run) const override {
    std::vector<Piece> pieces;
    while (run.files.contains(fmt::format("basis_{}.npy", pieces.size())))
      pieces.push_back(load_piece(run, fmt::format("_{}", pieces.size())));
    const bool listed = !pieces.empty();
    if (!listed) pieces.push_back(load_piece(run, ""));
    Model model;
    assemble(std::move(pieces), listed, model);
    model.symmetric = run.model.flag("symmetric", false);
    model.constraint = run.model.choice("constraint", Constraint::kNone);
    model.free = read_free(run.last_phase, {.basis = true});
    return model;
  }

  void add_to_hessian(const Model& model, const HessianResult& /*result*/,
                      Json& json) const override {
    Json& sizes = json["problem"];
    sizes["latent_dim"] = model.basis.cols();
    sizes["modes"] = model.symmetric ? 2 : model.means.rows();
    if (model.subspaces.size() > 1) sizes["subspaces"] = model.subspaces.size();
  }
};

}  // namespace

const FamilyKeys& mixture_model_keys() {
  static const MixtureKeys keys;
  return keys;
}

}  // namespace warmstart
