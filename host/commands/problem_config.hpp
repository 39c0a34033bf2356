// The tables that several commands share. Data and model are read in two passes, recipes and sizes
// first, so that a bad file fails before any large matrix is made.
#pragma once

#include "host/models/mixture/validate.hpp"
#include "host/run/config.hpp"
#include "host/run/json.hpp"
#include "kernels/random.hpp"

namespace warmstart {

/// The default of estimate.samples for one gradient.
inline constexpr std::uint64_t kSamplesPerStep = 10'000;

/// A size that several keys may state, and on which they must agree.
class SharedSize {
 public:
  explicit SharedSize(const char* name) : name_(name) {}

  void state(std::optional<Index> value, const std::string& source);
  [[nodiscard]] Index known() const { return value_; }
  [[nodiscard]] Index required(const std::string& table) const;

 private:
  const char* name_;
  Index value_ = 0;
  std::string source_;
};

struct Dimensions {
  SharedSize dim{"dim"};
  SharedSize latent{"latent_dim"};
};

/// A matrix that the file gives outright, or how to make one once its size is known.
struct Recipe {
  enum Kind { kNone, kGiven, kFill, kRandom, kPca, kNearData } kind = kNone;
  std::shared_ptr<const Matrix> given = {};
  double scale = 1;  // the value that fills, the means' spread, or the factor on the data's
  double noise = 0;
  Index rows = 0;  // of means
  kernels::Purpose purpose = kernels::Purpose::kSamples;
  std::uint64_t seed = 0;
};

/// The keys of [data], to which [source] and [target] add.
Keys data_keys();

/// [model], [loss] and [estimate], to which a command adds.
Keys model_tables(const Keys& more_estimate_keys);

/// Those, and [data]: what read_point() takes.
Keys point_tables();

struct DataRecipe {
  /// `source` lends a target its latent and its law.
  DataRecipe(Section table, Config& config, Dimensions& dimensions,
             const DataRecipe* source = nullptr);

  [[nodiscard]] bool finite() const { return points || count > 0; }

  /// Each start has the same mixture, and a finite draw of its own.
  [[nodiscard]] Data make(const Dimensions& dimensions, std::uint64_t start = 0) const;

  std::string name;
  std::uint64_t seed;
  Index count;
  Law law;
  kernels::Purpose draw_purpose;
  Recipe basis, means;
  Recipe source_basis;  // for a target whose basis is near it
  Vector weights;
  std::shared_ptr<const Matrix> points;
};

struct ModelRecipe {
  /// Reads [model]. `data` gives its defaults; without data, the table must stand alone.
  ModelRecipe(Section& root, Config& config, Dimensions& dimensions, const DataRecipe* data);

  /// `start` is added to the seed of the random values.
  Model make(const Dimensions& dimensions, const Data& data, std::uint64_t start,
             std::vector<std::string>& warnings) const;

  Model settings;  // without basis and means
  Recipe basis, means;
  Vector center;  // the mean that was taken from the points before training; may be empty
  Index modes = 0;
};

ProblemSize size_of(const Dimensions& dimensions, const DataRecipe& data, const ModelRecipe& model);

/// With `center`, unless that is empty, subtracted from its points.
Data centred(Data data, const Vector& center);

/// A word, or a list of blocks.
Free read_free(Section& table, Free otherwise);

/// A time, or a range as its two ends.
std::pair<double, double> read_times(const Section& table);

/// [loss]. The default kind depends on the data, and is not stored.
Loss read_loss(Section& root, Config& config, bool finite_data);

/// [estimate], with a default for its samples.
EstimateOptions read_estimate(Section& root, std::uint64_t samples);

/// [data], [model], [loss] and [estimate]: a point and how to measure there.
struct PointExperiment {
  Problem problem;
  EstimateOptions estimate;
  std::vector<std::string> warnings;  // about what the file asked for
};

PointExperiment read_point(Section& root, Config& config, std::uint64_t samples, int threads,
                           const Stopping& stop = {});

/// "backend", "device", "method", "precision", "sampler", "seed" and "samples".
Json run_json(const std::string& backend, const std::string& device, Method method,
              Precision precision, const EstimateOptions& estimate);

}  // namespace warmstart
