// The tables of data and of the model. They are read in two passes, recipes and sizes first.
#pragma once

#include "host/commands/feature_recipe.hpp"
#include "host/models/mixture/validate.hpp"
#include "host/models/score/keys/mixture_recipe.hpp"

namespace warmstart {

/// The keys of [data], to which [source] and [target] add.
Keys data_keys();
Keys model_keys();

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

struct ModelRecipe {
  /// Reads [model]. `data` gives its defaults; without data, the table must stand alone.
  ModelRecipe(Section& root, Config& config, Dimensions& dimensions, const DataRecipe* data);

  /// `start` gives each start its own random values.
  Model make(const Dimensions& dimensions, const Data& data, std::uint64_t start,
             std::vector<std::string>& warnings) const;

  Model settings;  // without its matrices
  MixtureRecipe mixture;
  std::optional<FeatureRecipe> features;  // in its place
  Vector center;  // the mean that was taken from the points before training; may be empty
};

/// Either may be null. With features, the size is that of the data alone.
ProblemSize size_of(const Dimensions& dimensions, const DataRecipe* data, const ModelRecipe* model,
                    std::optional<FreeBlocks> free = {});

/// The limits, for work that forms no Hessian.
ProblemSize checked_size(const Dimensions& dimensions, const DataRecipe* data,
                         const ModelRecipe* model);

/// With `center`, unless that is empty, subtracted from its points.
Data centred(Data data, const Vector& center);

/// A word, or a list of blocks. The default is stored.
FreeBlocks read_free(Section& table, const FreeBlocks& otherwise);

/// Stores these as the table's `free`, unless it has one.
void ensure_free(toml::table& table, const FreeBlocks& free);

/// Warns of each of these keys that the table has, since they belong to another family.
void warn_of_other_family(const Section& table, Config& config, const Keys& keys,
                          const char* family);

}  // namespace warmstart
