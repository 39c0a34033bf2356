#include "host/models/score/keys/mixture_recipe.hpp"

#include "host/bad_input.hpp"
#include "host/config/matrix_config.hpp"
#include "host/models/score/validate.hpp"

namespace warmstart {
namespace {

using kernels::Purpose;
using Role = MixtureRecipe::Role;

void seed_part(MixtureRecipe::PartRecipe& part, Role role, std::uint64_t seed) {
  constexpr std::array<std::array<Purpose, 3>, 3> kPurposes{
      {{Purpose::kDataBasis, Purpose::kDataMeans, Purpose::kDataFactors},
       {Purpose::kTargetBasis, Purpose::kTargetMeans, Purpose::kTargetFactors},
       {Purpose::kModelBasis, Purpose::kModelMeans, Purpose::kModelFactors}}};
  for (int i = 0; Recipe * recipe : {&part.basis, &part.means, &part.factors}) {
    recipe->seed = seed;
    recipe->purpose = kPurposes[static_cast<int>(role)][i++];
  }
}

/// A multiple of another mixture's factors, which is none if that leaves the identity.
Recipe lent_factors(Recipe own, const Recipe& lent) {
  own.rows = lent.rows;
  return lent.kind == Recipe::kNone && own.scale == 1 && own.noise == 0 ? Recipe() : own;
}

/// The one row that a symmetric model takes from its data.
Matrix inherited_means(const Matrix& means) {
  if (means.rows() == 1 || (means.rows() == 2 && means.row(0) == -means.row(1))) {
    return means.topRows(1);
  }
  throw bad_input(
      "model.symmetric needs one mean, and the data's are not one row or an opposite pair; set "
      "model.means to one row");
}

/// A target's basis near its source's stays orthonormal if that is.
Matrix basis_near_source(Recipe recipe, const Matrix& source) {
  const double scale = std::exchange(recipe.scale, 1);
  const Matrix near = make_basis(recipe, source.rows(), source.cols(), source, 0);
  return scale * (orthonormality_error(source) < kExactlyOrthonormal ? polar_factor(near) : near);
}

Matrix principal_basis(const Matrix& points, Index latent) {
  Matrix basis = principal_directions(points, latent);
  if (basis.cols() == latent) return basis;
  throw bad_input(
      "model.basis = \"pca\" needs {} directions, and the points vary in {}; lower "
      "latent_dim or give more points",
      latent, basis.cols());
}

}  // namespace

Keys mixture_keys(const Keys& more) {
  Key subspaces("subspaces");
  subspaces.forms = {subspace_keys() + more,
                     {key::called(key::whole("count"), "number of {}"),
                      key::called(key::whole("shared"), "{} shared")}};
  return subspace_keys() + Keys{subspaces};
}

MixtureRecipe::MixtureRecipe(Section& table, Config& config, Dimensions& dimensions,
                             const Setting& setting)
    : listed(table.has("subspaces") || (setting.lender != nullptr && setting.lender->listed)),
      name_(setting.lender != nullptr && !listed ? setting.lender->name_ : table.name()),
      role_(setting.role),
      symmetric_(setting.symmetric) {
  const bool own_latent = table.has("latent_dim") || holds_matrix(table, "means");
  if (table.has("subspaces") && !table.find("subspaces")->is_table()) {
    if (!table.find("subspaces")->is_array())
      throw table.wrong("subspaces", "a list of tables, or { count = 2 }");
    for (const char* key : {"basis", "means", "factors", "weights"}) {
      if (!table.has(key)) continue;
      throw bad_input("{} is a list, so {} cannot be used; move it into each of the tables",
                      table.path("subspaces"), table.path(key));
    }
    dimensions.dim.state(table.size("dim"), table.path("dim"));
    for (Section& entry : table.children("subspaces"))
      parts.push_back(
          read_part(entry, config, dimensions, setting, false, table.size("latent_dim")));
  } else if (table.has("subspaces") || (listed && !own_latent)) {
    read_repeated(table, config, dimensions, setting);
  } else {
    parts.push_back(read_part(table, config, dimensions, setting, false, {}));
  }
  const bool weighted =
      std::ranges::any_of(parts, [](const PartRecipe& part) { return part.weights.size() > 0; });
  if (setting.lender != nullptr) lend_weights(*setting.lender);
  if (!weighted) weigh_by_counts();
}

/// So that the mixture, which is the held-out data, has the shares of the points.
void MixtureRecipe::weigh_by_counts() {
  for (PartRecipe& part : parts) {
    if (!part.count) continue;
    if (part.weights.isZero(0)) part.weights = Vector::Ones(part.modes);
    part.weights *= real(*part.count) / part.weights.sum();
  }
}

/// Subspace j takes what its table leaves out from the lender's subspace j, counted round again if
/// the lender has fewer. A `repeated` table serves several, and its basis and weights are cut
/// later.
MixtureRecipe::PartRecipe MixtureRecipe::read_part(Section& table, Config& config,
                                                   Dimensions& dimensions, const Setting& setting,
                                                   bool repeated,
                                                   std::optional<Index> usual_width) {
  const MixtureRecipe* lender = setting.lender;
  const PartRecipe* partner =
      lender != nullptr ? &lender->parts[parts.size() % lender->parts.size()] : nullptr;
  const bool borrows = partner != nullptr && role_ == Role::kModel;
  SharedSize own("latent_dim");
  SharedSize& latent = listed ? own : dimensions.latent;
  dimensions.dim.state(table.size("dim"), table.path("dim"));
  latent.state(table.size("latent_dim"), table.path("latent_dim"));

  PartRecipe part;
  const auto take_basis = [&](bool near) {
    if (near) table.ensure("basis", toml::table{});
    if (role_ != Role::kModel || listed) table.ensure("basis", "random");
    part.basis = read_basis(table, config, setting.pca, partner != nullptr);
    if (!part.basis.given) return;
    dimensions.dim.state(part.basis.given->rows(), "the rows of " + table.path("basis"));
    if (!repeated) latent.state(part.basis.given->cols(), "the columns of " + table.path("basis"));
  };
  const bool basis_first = !listed || table.has("basis");
  if (basis_first) take_basis(borrows);

  part.means = partner != nullptr && !table.has("means")
                   ? Recipe{.kind = Recipe::kNearData}
                   : read_means(table, config, latent, borrows);
  const bool lent_means = part.means.kind == Recipe::kNearData;
  part.modes = symmetric_ ? 2 : (lent_means ? partner->modes : part.means.rows);
  if (table.has("factors")) part.factors = read_factors(table, config, latent, part.modes, borrows);
  if (!table.has("factors") && lent_means) part.factors.kind = Recipe::kNearData;
  if (part.factors.kind == Recipe::kNearData) {
    if (partner->factors.kind != Recipe::kNone) {
      validate_general(symmetric_, {});
      if (part.modes != partner->modes)
        throw table.wrong("factors", "factors of its own, since its modes are not the data's");
    }
    part.factors = lent_factors(part.factors, partner->factors);
  }
  if (!repeated && table.has("weights")) {
    part.weights = read_vector(table, "weights", config);
    validate_weights(part.weights, part.modes, table.name().c_str(),
                     table.name() == name_ || !listed);
  }
  if (table.name() != name_ && listed && table.has("count"))
    part.count =
        static_cast<Index>(std::min<std::uint64_t>(table.whole("count", 0), 2 * kMostPoints));

  if (listed) {
    if (latent.known() == 0) latent.state(usual_width, name_ + ".latent_dim");
    const Index lent = partner != nullptr ? lender->width(*partner, dimensions) : 0;
    if (latent.known() == 0 && lent > 0) latent.state(lent, "");
    if (!basis_first) take_basis(borrows && latent.known() == lent);
    part.latent = latent.required(table.name());
    for (const auto& [key, recipe] :
         {std::pair{"basis", &part.basis}, {"means", &part.means}, {"factors", &part.factors}}) {
      if (recipe->kind != Recipe::kNearData || part.latent == lent) continue;
      throw bad_input(
          "{} would come from a subspace of {} with latent_dim = {}, and this one has {}; give it "
          "outright",
          table.path(key), lender->name_, lent, part.latent);
    }
  }
  seed_part(part, role_, seed_of_subspace(setting.seed, parts.size()));
  return part;
}

void MixtureRecipe::read_repeated(Section& table, Config& config, Dimensions& dimensions,
                                  const Setting& setting) {
  const Index lent = setting.lender != nullptr ? std::ssize(setting.lender->parts) : 0;
  Index count = lent;
  std::uint64_t shared = 0;
  if (table.has("subspaces")) {
    Section rule = table.child("subspaces", "shared");
    count = rule.size("count").value_or(lent);
    if (count < 1 || count > kMostLatent)
      throw rule.wrong("count", fmt::format("1 to {} subspaces", kMostLatent));
    if (rule.has("shared")) shared = rule.whole("shared", 0);
    if (shared > static_cast<std::uint64_t>(role_ == Role::kTarget ? std::min(count, lent) : 0))
      throw rule.wrong("shared",
                       "it in [target] alone, and no more subspaces than that and [source] have");
  }
  std::optional<Index> even_share;
  if (lent == 0 && holds_matrix(table, "basis"))
    even_share = std::max<Index>(read_matrix(table, "basis", config)->cols() / count, 1);
  while (std::ssize(parts) < count) {
    PartRecipe part = read_part(table, config, dimensions, setting, true, even_share);
    if (parts.size() < shared) {
      part = setting.lender->parts[parts.size()];
      part.latent = setting.lender->width(part, dimensions);
      part.count.reset();
      part.shared = true;
    }
    parts.push_back(std::move(part));
  }

  const std::shared_ptr<const Matrix> basis =
      parts.back().shared ? nullptr : parts.back().basis.given;
  if (basis && basis->cols() != latent(dimensions)) {
    throw bad_input(
        "{} has {} columns; give the {} of its {} subspaces side by side, or list them in {}",
        table.path("basis"), basis->cols(), latent(dimensions), count, table.path("subspaces"));
  }
  Vector weights = table.has("weights") ? read_vector(table, "weights", config) : Vector();
  if (weights.size() * count == modes()) weights = weights.replicate(count, 1).eval();
  validate_weights(weights, modes(), table.name().c_str());
  Part at{};
  for (PartRecipe& part : parts) {
    at = {at.column + at.width, part.latent, at.row + at.modes, part.modes};
    if (basis) part.basis.given = std::make_shared<Matrix>(basis->middleCols(at.column, at.width));
    if (weights.size() > 0) part.weights = weights.segment(at.row, at.modes);
  }
}

/// Only all together, since weights mean nothing but beside each other.
void MixtureRecipe::lend_weights(const MixtureRecipe& lender) {
  const auto alike = [](const PartRecipe& own, const PartRecipe& lent) {
    return own.modes == lent.modes && (own.shared || own.weights.size() == 0);
  };
  const bool given = std::ranges::any_of(
      parts, [](const PartRecipe& part) { return !part.shared && part.weights.size() > 0; });
  if (given || !std::ranges::equal(parts, lender.parts, alike)) return;
  for (std::size_t j = 0; j < parts.size(); ++j) {
    if (!parts[j].shared) parts[j].weights = lender.parts[j].weights;
  }
}

std::vector<Piece> MixtureRecipe::make(const Dimensions& dimensions, const std::vector<Piece>& lent,
                                       const Matrix& points, std::uint64_t start) const {
  std::vector<Piece> pieces;
  const Piece nothing;
  Index columns = 0;
  for (const PartRecipe& part : parts) {
    const Piece& near = lent.empty() ? nothing : lent[pieces.size() % lent.size()];
    const Index d = width(part, dimensions);
    columns += d;
    Piece& piece = pieces.emplace_back(part.shared ? near : nothing);
    piece.weights = part.weights;
    if (part.shared) continue;
    const bool paired = part.means.kind == Recipe::kNearData && symmetric_;
    piece.means =
        make_means(part.means, d, paired ? inherited_means(near.means) : near.means, start);
    piece.factors = make_factors(part.factors, piece.means.rows(), d, near.factors, start);
    if (part.basis.kind == Recipe::kPca) {
      piece.basis = principal_basis(points, columns).rightCols(d);
    } else if (part.basis.kind == Recipe::kNearData && role_ == Role::kTarget) {
      piece.basis = basis_near_source(part.basis, near.basis);
    } else {
      piece.basis = make_basis(part.basis, dimensions.dim.known(), d, near.basis, start);
    }
  }
  return pieces;
}

Index MixtureRecipe::width(const PartRecipe& part, const Dimensions& dimensions) const {
  return part.latent > 0 ? part.latent : dimensions.latent.required(name_);
}

Index MixtureRecipe::latent(const Dimensions& dimensions) const {
  Index sum = 0;
  for (const PartRecipe& part : parts) sum += width(part, dimensions);
  return sum;
}

Index MixtureRecipe::widest(const Dimensions& dimensions) const {
  Index most = 0;
  for (const PartRecipe& part : parts) most = std::max(most, width(part, dimensions));
  return most;
}

Index MixtureRecipe::modes() const {
  Index sum = 0;
  for (const PartRecipe& part : parts) sum += part.modes;
  return sum;
}

bool MixtureRecipe::simple() const {
  return parts.empty() || (parts.size() == 1 && parts[0].factors.kind == Recipe::kNone);
}

}  // namespace warmstart
