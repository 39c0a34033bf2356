#include "host/models/score/keys/recipe.hpp"

#include <cmath>
#include <numbers>

#include "host/bad_input.hpp"
#include "host/config/matrix_config.hpp"
#include "host/models/score/size.hpp"
#include "host/numerics/random.hpp"
#include "warmstart/objective.hpp"

namespace warmstart {
namespace {

std::optional<Recipe> read_near(Section& table, const char* key, bool allowed, const char* others) {
  if (!table.has(key, "scale") && !table.has(key, "noise")) return std::nullopt;
  if (!allowed)
    throw table.wrong(
        key, fmt::format("{}; {{ scale, noise }} is for a model whose data are a mixture", others));
  Section rule = table.child(key, "noise");
  return Recipe{.kind = Recipe::kNearData,
                .scale = rule.number("scale", 1),
                .noise = rule.nonnegative("noise", 0)};
}

Recipe read_turned(Section& table, bool near) {
  if (!near) {
    throw table.wrong("basis",
                      R"(a matrix or "random"; { angle } turns a [source] that is a mixture)");
  }
  Section rule = table.child("basis");
  const double angle = rule.number("angle", 0);
  if (angle < 0 || angle > 90) throw rule.wrong("angle", "degrees from 0 to 90");
  if (rule.has("noise") && rule.number("noise", 0) != 0)
    throw bad_input("{} would change {}; remove one", rule.path("noise"), rule.path("angle"));
  return {.kind = Recipe::kNearData, .scale = rule.number("scale", 1), .angle = angle};
}

/// Each principal direction turns towards a random one of its own, and keeps its length.
Matrix turned(const Matrix& basis, const Recipe& recipe, std::uint64_t seed) {
  const Index dim = basis.rows();
  const Index d = basis.cols();
  if (dim < 2 * d) {
    throw bad_input(
        "a basis of latent_dim = {} has no room to turn by an angle in dim = {}; give a dim of {} "
        "or more",
        d, dim, 2 * d);
  }
  const Svd parts = svd(basis);
  const Matrix away =
      orthonormalize(beside(parts.u, random_normal(dim, d, seed, recipe.purpose))).rightCols(d);
  const double radians = recipe.angle * std::numbers::pi / 180;
  return std::cos(radians) * basis +
         std::sin(radians) * away * (parts.v * parts.values.asDiagonal() * parts.v.transpose());
}

Recipe given_factors(Section& table, Config& config, SharedSize& latent, Index modes) {
  const Stack stack = read_stack(table, "factors", config);
  const Index rows = stack.rows->rows();
  const Index each = stack.rows_each > 0 ? stack.rows_each : rows / modes;
  const Index columns = stack.rows->cols();
  if (rows != modes * each || (latent.known() > 0 && each != latent.known()) ||
      columns > kMostLatent) {
    throw bad_input(
        "{} is {} x {}; give a number, or {} x {} x r for the modes, latent_dim and a rank r up to "
        "{}",
        table.path("factors"),
        stack.rows_each > 0 ? fmt::format("{} x {}", rows / each, each) : std::to_string(rows),
        columns, modes, latent.known() > 0 ? std::to_string(latent.known()) : "d", kMostLatent);
  }
  latent.state(each, "the rows of each of " + table.path("factors"));
  if (each == columns && *stack.rows == Matrix::Identity(each, each).replicate(modes, 1)) return {};
  return {.kind = Recipe::kGiven, .given = stack.rows, .rows = columns};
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

Keys subspace_keys() {
  using key::called;
  const Keys near{called("scale", "scale of the {}"), called("noise", "noise in the {}")};
  const Key spread = called("spread", "spread of the {}");
  return {
      key::matrix("basis", {near + Keys{called("angle", "angle of the {}")}}, {"random", "pca"}),
      called(key::whole("dim"), "dimension D"),
      called(key::whole("latent_dim"), "latent dimension d"),
      key::matrix("means", {{called(key::whole("modes"), "number K of the {}"), spread}, near}),
      key::matrix("weights"),
      key::matrix("factors", {{called(key::whole("rank"), "rank of the {}"), spread}, near})};
}

Recipe read_basis(Section& table, Config& config, bool pca, bool near) {
  const toml::node* node = table.find("basis");
  if (holds_matrix(table, "basis")) return {Recipe::kGiven, read_matrix(table, "basis", config)};
  if (node != nullptr && node->is_number())
    return {.kind = Recipe::kFill, .scale = table.number("basis", 0)};
  if (node != nullptr && node->is_string()) {
    if (table.text("basis") == "random") return {.kind = Recipe::kRandom};
    if (pca) return {.kind = Recipe::kPca};
  }
  if (table.has("basis", "angle")) return read_turned(table, near);
  if (node != nullptr && node->is_table() && near) {
    Section rule = table.child("basis");
    return {.kind = Recipe::kNearData,
            .scale = rule.number("scale", 1),
            .noise = rule.number("noise", 0)};
  }
  throw table.wrong("basis", pca ? R"(a matrix, a number, "random" or "pca")"
                                 : R"(a matrix, a number or "random" ("pca" needs finite data))");
}

Recipe read_means(Section& table, Config& config, SharedSize& latent, bool near) {
  if (const auto recipe = read_near(table, "means", near, "a matrix or { modes, spread }"))
    return *recipe;
  if (holds_matrix(table, "means")) {
    std::shared_ptr<const Matrix> given = read_matrix(table, "means", config);
    if (given->cols() == 1 && given->rows() == latent.known()) {
      given = std::make_shared<Matrix>(given->transpose());  // a flat list of d numbers is one mode
    }
    latent.state(given->cols(), "the columns of " + table.path("means"));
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

Recipe read_factors(Section& table, Config& config, SharedSize& latent, Index modes, bool near) {
  constexpr const char* kForms = "a number, a matrix for each mode, or { rank, spread }";
  if (const auto recipe = read_near(table, "factors", near, kForms)) return *recipe;
  if (holds_matrix(table, "factors")) return given_factors(table, config, latent, modes);
  if (table.find("factors")->is_number()) {
    const double scale = table.number("factors", 1);
    return {.kind = scale == 1 ? Recipe::kNone : Recipe::kFill, .scale = scale};
  }
  if (!table.find("factors")->is_table()) throw table.wrong("factors", kForms);
  Section random = table.child("factors");
  const Index rank = random.size("rank").value_or(0);
  if (rank < 1 || rank > kMostLatent)
    throw random.wrong("rank", fmt::format("1 to {}", kMostLatent));
  return {.kind = Recipe::kRandom, .scale = random.nonnegative("spread", 1), .rows = rank};
}

Matrix make_basis(const Recipe& recipe, Index dim, Index latent, const Matrix& near,
                  std::uint64_t start) {
  switch (recipe.kind) {
    case Recipe::kFill:
      return Matrix::Constant(dim, latent, recipe.scale);
    case Recipe::kRandom:
      return random_orthonormal(dim, latent, seed_of_start(recipe.seed, start), recipe.purpose);
    case Recipe::kNearData:
      if (recipe.angle > 0)
        return recipe.scale * turned(near, recipe, seed_of_start(recipe.seed, start));
      if (recipe.noise == 0) return recipe.scale * near;
      return recipe.scale * near +
             recipe.noise / std::sqrt(static_cast<double>(dim)) *
                 random_normal(dim, latent, seed_of_start(recipe.seed, start), recipe.purpose);
    default:
      return *recipe.given;
  }
}

Matrix make_means(const Recipe& recipe, Index latent, const Matrix& near, std::uint64_t start) {
  if (recipe.kind == Recipe::kGiven) return *recipe.given;
  if (recipe.kind == Recipe::kRandom)
    return recipe.scale *
           random_normal(recipe.rows, latent, seed_of_start(recipe.seed, start), recipe.purpose);
  Matrix means = recipe.scale * near;
  if (recipe.noise > 0)
    means += recipe.noise *
             random_normal(near.rows(), latent, seed_of_start(recipe.seed, start), recipe.purpose);
  return means;
}

std::vector<Matrix> make_factors(const Recipe& recipe, Index modes, Index latent,
                                 const std::vector<Matrix>& near, std::uint64_t start) {
  std::vector<Matrix> factors;
  for (Index k = 0; recipe.kind != Recipe::kNone && k < modes; ++k) {
    const auto normals = [&](Index columns) {
      return random_normal(latent, columns, seed_of_start(recipe.seed, start), recipe.purpose,
                           k * latent);
    };
    if (recipe.kind == Recipe::kGiven) {
      factors.emplace_back(recipe.given->middleRows(k * latent, latent));
    } else if (recipe.kind == Recipe::kRandom) {
      factors.emplace_back(recipe.scale / std::sqrt(real(recipe.rows)) * normals(recipe.rows));
    } else {
      const bool own = recipe.kind == Recipe::kFill || near.empty();
      const Matrix base = own ? Matrix::Identity(latent, latent) : near[k];
      factors.emplace_back(recipe.scale * base + recipe.noise * normals(base.cols()));
    }
  }
  return factors;
}

std::uint64_t seed_of_start(std::uint64_t seed, std::uint64_t start) {
  return start == 0 ? seed : Draws{.seed = seed, .first = start}.key();
}

std::uint64_t seed_of_subspace(std::uint64_t seed, std::uint64_t number) {
  return seed_of_start(seed, number << 40);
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

}  // namespace warmstart
