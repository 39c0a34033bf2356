// The subspaces of a table of data or of the model: one, a list of them, or a number of like ones.
#pragma once

#include "host/models/score/keys/recipe.hpp"

namespace warmstart {

/// subspace_keys(), and `subspaces`, whose tables may also have `more`.
Keys mixture_keys(const Keys& more);

class MixtureRecipe {
 public:
  enum class Role { kData, kTarget, kModel };

  struct Setting {
    Role role;
    std::uint64_t seed;
    const MixtureRecipe* lender = nullptr;  // a target's source or a model's data, if a mixture
    bool pca = false;                       // whether there are points to take a basis from
    bool symmetric = false;
  };

  struct PartRecipe {
    Recipe basis, means, factors;
    Vector weights;
    Index modes = 0;
    Index latent = 0;                 // 0 for Dimensions::latent
    std::optional<Index> count = {};  // its points in a finite draw
    bool shared = false;              // it is the lender's own
  };

  /// Of no subspace, for points.
  MixtureRecipe() = default;
  MixtureRecipe(Section& table, Config& config, Dimensions& dimensions, const Setting& setting);

  /// `lent` are the lender's, and `points` are for "pca".
  [[nodiscard]] std::vector<Piece> make(const Dimensions& dimensions,
                                        const std::vector<Piece>& lent, const Matrix& points,
                                        std::uint64_t start) const;

  [[nodiscard]] Index width(const PartRecipe& part, const Dimensions& dimensions) const;
  [[nodiscard]] Index latent(const Dimensions& dimensions) const;  // of all parts together
  [[nodiscard]] Index widest(const Dimensions& dimensions) const;
  [[nodiscard]] Index modes() const;
  [[nodiscard]] bool simple() const;

  std::vector<PartRecipe> parts;
  bool listed = false;  // it or its lender has `subspaces`, so its latent is its own

 private:
  PartRecipe read_part(Section& table, Config& config, Dimensions& dimensions,
                       const Setting& setting, bool repeated, std::optional<Index> usual_width);
  void read_repeated(Section& table, Config& config, Dimensions& dimensions,
                     const Setting& setting);
  void weigh_by_counts();
  void lend_weights(const MixtureRecipe& lender);

  std::string name_;  // of the table that should state the sizes
  Role role_ = Role::kData;
  bool symmetric_ = false;
};

/// Gives Data or a Model these subspaces.
template <class Mixture>
void assemble(std::vector<Piece> pieces, bool listed, Mixture& mixture) {
  auto [whole, subspaces] = joined(std::move(pieces));
  mixture.basis = std::move(whole.basis);
  mixture.means = std::move(whole.means);
  mixture.weights = std::move(whole.weights);
  mixture.factors = std::move(whole.factors);
  if (listed) mixture.subspaces = std::move(subspaces);
}

}  // namespace warmstart
