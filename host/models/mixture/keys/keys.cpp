#include "host/models/mixture/keys/keys.hpp"

#include <cmath>

#include "host/models/mixture/family.hpp"
#include "host/models/mixture/measures.hpp"
#include "host/models/mixture/train.hpp"
#include "host/models/mixture/tuning.hpp"
#include "host/models/score/data.hpp"

namespace warmstart {
namespace {

constexpr std::array<std::pair<const char*, bool FreeBlocks::*>, 4> kBlocks{
    {{"basis", &FreeBlocks::basis},
     {"means", &FreeBlocks::means},
     {"factors", &FreeBlocks::factors},
     {"weights", &FreeBlocks::weights}}};

/// Stores these as the table's `free`, unless it has one.
void ensure_free(toml::table& table, const FreeBlocks& free) {
  toml::array list;
  for (const auto& [name, block] : kBlocks) {
    if (free.*block) list.push_back(name);
  }
  const bool all = list.size() == 2 && free.basis && free.means;
  if (all || list.size() == 1) table.insert("free", all ? "all" : list[0].value_or(""));
  table.insert("free", list);
}

/// A word, or a list of blocks. The default is stored.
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

/// Moves a basis onto the constraint if it was asked for only roughly, or is off by no more than a
/// text file's rounding. validate() refuses the others.
void settle_on_constraint(Matrix& basis, bool rough, Warnings& warnings) {
  constexpr double kExactly = 1e-12;
  constexpr double kAsTextRounds = 1e-3;
  const double error = orthonormality_error(basis);
  if (error <= kExactly || !std::isfinite(error)) return;
  if (error > kAsTextRounds) {
    const Vector energies = eigenvalues(inner(basis, basis));
    if (!rough || energies(0) <= kExactly * energies.maxCoeff()) return;
    warn(warnings,
         "model.basis was replaced by the nearest orthonormal basis, as model.constraint asks");
  }
  basis = polar_factor(basis);
}

/// A mixture as [model] asks for it.
class MixtureModelRecipe final : public ModelRecipe {
 public:
  MixtureModelRecipe(Section table, Config& config, Dimensions& dimensions,
                     const DataRecipe* data) {
    settings_.symmetric = table.flag("symmetric", false);
    settings_.free = read_free(table, {.basis = true});
    settings_.constraint = table.choice("constraint", Constraint::kNone);
    mixture_ = MixtureRecipe(table, config, dimensions,
                             {.role = MixtureRecipe::Role::kModel,
                              .seed = data != nullptr ? data->seed : 0,
                              .lender = data != nullptr && !data->points ? &data->mixture : nullptr,
                              .pca = data != nullptr && data->finite(),
                              .symmetric = settings_.symmetric});
    if (!mixture_.simple()) validate_general(settings_.symmetric, {});
  }

  [[nodiscard]] Model make(const Dimensions& dimensions, const Data& data, std::uint64_t start,
                           Warnings& warnings) const override {
    Model model = settings_;
    std::vector<Piece> lent;
    for (const Part& part : data.means.size() > 0 ? parts_of(data) : std::vector<Part>())
      lent.push_back(piece_of(data, part));
    const bool pca = std::ranges::any_of(
        mixture_.parts, [](const auto& part) { return part.basis.kind == Recipe::kPca; });
    std::vector<Piece> pieces =
        mixture_.make(dimensions, lent, pca ? training_points(data) : Matrix(), start);
    for (std::size_t j = 0; model.constraint == Constraint::kOrthonormal && j < pieces.size(); ++j)
      settle_on_constraint(pieces[j].basis, mixture_.parts[j].basis.kind == Recipe::kNearData,
                           warnings);
    assemble(std::move(pieces), mixture_.listed, model);
    return model;
  }

  ProblemSize checked_size(const Dimensions& dimensions, const DataRecipe* data) const override {
    return checked_with(dimensions, data, settings_.free);
  }

  void check_estimate(const ProblemSize& size, const EstimateOptions& estimate,
                      int threads) const override {
    if (size.general) validate_general(settings_.symmetric, estimate);
    check_size(size, estimate, threads, false);
  }

  /// Pretraining frees the basis and the means, with whatever else the model has free.
  [[nodiscard]] std::function<void(Model&)> read_phase(const PhaseReading& phase) const override {
    FreeBlocks free = settings_.free;
    if (phase.pretraining) free.basis = free.means = true;
    free = read_free(phase.table, free);
    phase.descent.means_rate = phase.table.number("means_rate", 1);
    phase.descent.fresh_samples = phase.estimate_table.flag("fresh", true);
    const ProblemSize size = checked_with(phase.dimensions, &phase.data, free);
    if (size.general) validate_general(settings_.symmetric, phase.estimate);
    check_training(size, phase.descent, phase.estimate, phase.threads, phase.table.name());
    read_tuning(phase, free);
    return [free](Model& model) { model.free = free; };
  }

  void check_data(const Data& data, const Loss& loss,
                  const EstimateOptions& estimate) const override {
    require_true_score(data, loss, settings_.symmetric, estimate);
  }

 private:
  void read_tuning(const PhaseReading& phase, const FreeBlocks& free) const {
    Section& table = phase.table;
    Descent& descent = phase.descent;
    if (const toml::node* list = table.find("frozen_subspaces");
        list != nullptr && !(list->is_array() && list->as_array()->empty()))
      std::ranges::copy(table.sizes("frozen_subspaces", 0),
                        std::back_inserter(descent.frozen_subspaces));
    if (table.has("anchor")) descent.anchor = table.number("anchor", 0);
    descent.rank = table.size("rank").value_or(0);
    std::vector<Index> widths;
    widths.reserve(mixture_.parts.size());
    for (const MixtureRecipe::PartRecipe& part : mixture_.parts)
      widths.push_back(mixture_.width(part, phase.dimensions));
    Model settings = settings_;
    settings.free = free;
    check_tuning(descent, widths, phase.dimensions.dim.known(), settings, table.name());
  }

  [[nodiscard]] ProblemSize checked_with(const Dimensions& dimensions, const DataRecipe* data,
                                         const FreeBlocks& free) const {
    ProblemSize size = data_size(dimensions, data);
    const Index data_latent = data != nullptr ? data->mixture.latent(dimensions) : 0;
    size.latent = mixture_.latent(dimensions);
    size.model_modes = mixture_.modes();
    size.free_means = free.means;
    size.free_basis = free.basis;
    if (size.general || !mixture_.simple() || free.factors || free.weights ||
        (data_latent != 0 && data_latent != size.latent)) {
      const Index widest = mixture_.widest(dimensions);
      Index columns = 0;
      for (const MixtureRecipe::PartRecipe& part : mixture_.parts)
        columns = std::max(
            columns, part.factors.rows > 0 ? part.factors.rows : mixture_.width(part, dimensions));
      size.general = {
          .data_latent = data_latent,
          .widest = std::max(widest, data != nullptr ? data->mixture.widest(dimensions) : 0)};
      if (widest <= kMostLatent && size.model_modes <= kMostModes)
        size.general->mode_parameters = mode_parameters(free, size.model_modes, widest, columns);
    }
    check_limits(size);
    return size;
  }

  Model settings_;  // without its matrices
  MixtureRecipe mixture_;
};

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
  [[nodiscard]] Keys phase_keys() const override {
    return {"free", "means_rate", key::whole("frozen_subspaces"), "anchor", key::whole("rank")};
  }
  [[nodiscard]] Keys training_estimate_keys() const override { return {Key("fresh")}; }

  std::unique_ptr<ModelRecipe> read(Section& root, Config& config, Dimensions& dimensions,
                                    const DataRecipe* data) const override {
    return std::make_unique<MixtureModelRecipe>(root.child("model"), config, dimensions, data);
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

  void order_as(const Data& data, TrainResult& result) const override {
    warmstart::order_as(data, result);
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
