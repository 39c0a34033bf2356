#include "host/models/mixture/keys/recipe.hpp"

#include <cmath>

#include "host/models/mixture/train.hpp"
#include "host/models/score/data.hpp"

namespace warmstart {
namespace {

constexpr std::array<std::pair<const char*, bool FreeBlocks::*>, 4> kBlocks{
    {{"basis", &FreeBlocks::basis},
     {"means", &FreeBlocks::means},
     {"factors", &FreeBlocks::factors},
     {"weights", &FreeBlocks::weights}}};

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

class MixtureModelRecipe final : public ModelRecipe {
 public:
  MixtureModelRecipe(Section& table, Config& config, Dimensions& dimensions,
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
    return [free](Model& model) { model.free = free; };
  }

  void check_data(const Data& data, const Loss& loss,
                  const EstimateOptions& estimate) const override {
    require_true_score(data, loss, settings_.symmetric, estimate);
  }

 private:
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

}  // namespace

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

std::unique_ptr<ModelRecipe> read_mixture(Section table, Config& config, Dimensions& dimensions,
                                          const DataRecipe* data) {
  return std::make_unique<MixtureModelRecipe>(table, config, dimensions, data);
}

}  // namespace warmstart
