// What the commands ask of a family of score models: its keys, its files and its part of a result.
#pragma once

#include <set>

#include "host/config/json.hpp"
#include "host/models/score/family.hpp"
#include "host/models/score/keys/data_recipe.hpp"
#include "host/warn.hpp"

namespace warmstart {

/// The default of estimate.samples for one gradient.
inline constexpr std::uint64_t kSamplesPerStep = 10'000;

/// One phase of `train`, while its table is read.
struct PhaseReading {
  Section& table;  // [pretrain] or [fewshot]
  Section& estimate_table;
  bool pretraining;
  const Dimensions& dimensions;
  const DataRecipe& data;
  const EstimateOptions& estimate;
  int threads;
  Descent& descent;  // has the keys that all families take
};

/// A model as its table asks for it. Its sizes are known before its matrices are made, and its
/// checks throw std::invalid_argument.
class ModelRecipe {
 public:
  virtual ~ModelRecipe() = default;

  /// `data` may be empty. `start` gives each start its own random values.
  [[nodiscard]] virtual Model make(const Dimensions& dimensions, const Data& data,
                                   std::uint64_t start, Warnings& warnings) const = 0;

  /// Checks the limits, for work that forms no Hessian. `data` may be null.
  // NOLINTNEXTLINE(modernize-use-nodiscard): the check alone is of use
  virtual ProblemSize checked_size(const Dimensions& dimensions, const DataRecipe* data) const {
    const ProblemSize size = data_size(dimensions, data);
    check_limits(size);
    return size;
  }

  /// Checks the settings and the memory of an estimate at one point.
  virtual void check_estimate(const ProblemSize& /*size*/, const EstimateOptions& /*estimate*/,
                              int /*threads*/) const {}

  /// Reads the family's keys of a phase, and checks the phase. What it returns, unless that is
  /// empty, changes a model for that phase.
  [[nodiscard]] virtual std::function<void(Model&)> read_phase(
      const PhaseReading& /*phase*/) const {
    return {};
  }

  /// Checks a phase's data, so that a run does not fail after its first phase.
  virtual void check_data(const Data& data, const Loss& loss,
                          const EstimateOptions& estimate) const {
    require_true_score(data, loss, false, estimate);
  }

  /// Whether [sample] can be run on the trained model.
  virtual bool can_generate(Config& /*config*/) const { return true; }

  Vector center;  // the mean that was taken from the points before training; may be empty
};

/// Takes a file's name, a matrix with its entries row by row, and its shape, which is empty unless
/// it has one axis or three.
using SaveArray = std::function<void(const std::string&, const Matrix&, const std::vector<Index>&)>;

/// A finished run of `train`, from which a model is to be loaded.
struct SavedArrays {
  std::string prefix;  // of the names of the files that differ between the phases
  const std::set<std::string>& files;
  std::function<Matrix(const std::string&)> required;  // by file name
  const Json& phase;                                   // its part of the result
  Section model, last_phase;  // its settings; the latter is [fewshot] or again [model]

  /// Empty if the run wrote no such file.
  [[nodiscard]] Matrix optional(const std::string& name) const {
    return files.contains(name) ? required(name) : Matrix();
  }
};

/// Gives a table's key a matrix, unless that is empty.
using AddMatrix = std::function<void(toml::table&, const char*, Matrix)>;

class FamilyKeys {
 public:
  virtual ~FamilyKeys() = default;

  /// As model.family has it.
  [[nodiscard]] virtual std::string_view name() const = 0;
  [[nodiscard]] virtual const Family& family() const = 0;

  /// Its own keys: of [model], of [pretrain] and [fewshot], and of [estimate] in `train`.
  [[nodiscard]] virtual Keys model_keys() const = 0;
  [[nodiscard]] virtual Keys phase_keys() const { return {}; }
  [[nodiscard]] virtual Keys training_estimate_keys() const { return {}; }

  /// Reads [model]. `data` gives its defaults; if that is null, the table must stand alone.
  virtual std::unique_ptr<ModelRecipe> read(Section& root, Config& config, Dimensions& dimensions,
                                            const DataRecipe* data) const = 0;

  /// The default of estimate.samples, given the command's own.
  [[nodiscard]] virtual std::uint64_t usual_samples(std::uint64_t of_command, bool /*training*/,
                                                    bool /*has_rule*/) const {
    return of_command;
  }

  /// The keys of [model] that give this model again, leaving nothing to defaults.
  virtual void write_table(const Model& model, toml::table& table, const AddMatrix& add) const = 0;

  /// A trained model's files. Their names begin with `prefix`, and file_names() has them all.
  [[nodiscard]] virtual std::vector<std::string> file_names(const std::string& prefix) const = 0;
  virtual void save(const Model& model, const std::string& prefix, const SaveArray& add) const = 0;
  [[nodiscard]] virtual Model load(SavedArrays& run) const = 0;

  /// Numbers a trained model's parts as its data numbers them.
  virtual void order_as(const Data& /*data*/, TrainResult& /*result*/) const {}

  /// Its own members of the result of `hessian`, whose `problem` takes the model's sizes.
  virtual void add_to_hessian(const Model& /*model*/, const HessianResult& /*result*/,
                              Json& /*json*/) const {}

  /// Its own members of a phase's result, and those of them that are summarised over starts. Only
  /// the first start's result has its model.
  virtual void add_to_phase(const TrainResult& /*result*/, Json& /*json*/) const {}
  [[nodiscard]] virtual Names summarised_over_starts() const { return {}; }
};

}  // namespace warmstart
