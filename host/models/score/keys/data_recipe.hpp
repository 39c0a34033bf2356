// The tables of data. They are read in two passes, recipes and sizes first.
#pragma once

#include "host/models/score/keys/mixture_recipe.hpp"
#include "host/models/score/validate.hpp"

namespace warmstart {

/// The keys of [data], to which [source] and [target] add.
Keys data_keys();

struct DataRecipe {
  /// `source` lends a target its latent and its law.
  DataRecipe(Section table, Config& config, Dimensions& dimensions,
             const DataRecipe* source = nullptr);

  [[nodiscard]] bool finite() const { return points || count > 0; }

  /// Each start has the same mixture, and a finite draw of its own.
  [[nodiscard]] Data make(const Dimensions& dimensions, std::uint64_t start = 0) const;

  /// For a run that subtracts the centre of this key from all its points.
  void refuse_second_centre(const char* key) const;

  std::string name;
  std::uint64_t seed;
  Index count;  // in all
  Law law;
  kernels::Purpose draw_purpose;
  MixtureRecipe mixture;
  MixtureRecipe source_mixture;  // of a target
  std::shared_ptr<const Matrix> points;
  bool centred_on_reading = false;
};

/// The sizes of the data alone, which may be null.
ProblemSize data_size(const Dimensions& dimensions, const DataRecipe* data);

/// With `center`, unless that is empty, subtracted from its points.
Data centred(Data data, const Vector& center);

}  // namespace warmstart
