// What the rest of the code asks of a family of score models. docs/architecture.md says how to add
// one.
#pragma once

#include <memory>

#include "host/models/score/level.hpp"
#include "host/models/score/open_loss.hpp"
#include "host/runtime/archive.hpp"
#include "host/runtime/backends.hpp"
#include "warmstart/sample.hpp"
#include "warmstart/train.hpp"

namespace warmstart {

struct Generated;

using HessianTimes = std::function<Vector(const Vector&)>;

/// A model's score at each column of a matrix. It may refer to the model.
using Score = std::function<Matrix(const Matrix&, const Level&)>;

/// Every function but holds() and the two checks takes a valid model of this family.
class Family {
 public:
  virtual ~Family() = default;

  /// Whether the model is of this family.
  [[nodiscard]] virtual bool holds(const Model& model) const = 0;

  /// Both throw std::invalid_argument. The first is for a model that stands alone, without data.
  /// The second must refuse every part of the loss and the options that the family does not honour,
  /// since results are labelled from them.
  virtual void validate(const Model& model) const = 0;
  virtual void validate(const Problem& problem, const EstimateOptions& estimate) const = 0;

  /// D.
  [[nodiscard]] virtual Index dim(const Model& model) const = 0;
  [[nodiscard]] virtual Score score(const Model& model) const = 0;

  /// Reads or writes the family's members of a model of any family, for checkpoints. A new family
  /// uses Archive::if_present.
  virtual void keep(Archive& archive, Model& model) const = 0;

  /// As the public functions, on these workers.
  [[nodiscard]] virtual HessianResult hessian(const Workers& workers, const Problem& problem,
                                              const EstimateOptions& estimate,
                                              const RunOptions& run) const = 0;
  [[nodiscard]] virtual TrainResult train(const Workers& workers, const Problem& problem,
                                          const Descent& descent, const EstimateOptions& estimate,
                                          const RunOptions& run) const = 0;

  /// v -> H v for a result of hessian(), projected on the tangent space of any constraint. Threads
  /// may share it.
  [[nodiscard]] virtual HessianTimes product(const std::shared_ptr<const HessianResult>& result,
                                             Problem problem, const EstimateOptions& estimate,
                                             int threads) const = 0;

  [[nodiscard]] virtual std::unique_ptr<OpenLoss> open_loss(const Workers& workers,
                                                            const Problem& problem,
                                                            const EstimateOptions& estimate,
                                                            int threads) const = 0;

  /// sample_model() for a valid process. By default it follows score() from `reverse.start`, or
  /// from N(0, I).
  [[nodiscard]] virtual Matrix sample(const Model& model, const Reverse& reverse,
                                      std::int64_t count, std::uint64_t seed,
                                      const RunOptions& run) const;

  /// The time at which sample() knows the model's distribution, if there is one.
  [[nodiscard]] virtual std::optional<double> starting_time(const Model& /*model*/,
                                                            const Reverse& /*asked*/) const {
    return std::nullopt;
  }

  /// The times at which the model holds, for a user who names none. `loss` is the run's own.
  [[nodiscard]] virtual std::pair<double, double> usual_times(const Model& /*model*/,
                                                              const Loss& /*loss*/,
                                                              double t_high) const {
    return {Reverse().t_low, t_high};
  }

  /// Throws std::invalid_argument if the model's score cannot follow the data through time.
  virtual void require_generative(const Model& /*model*/) const {}

  /// Adds what only this family can say of its samples. `paths` in a row share each start.
  virtual void describe(const Model& /*model*/, const Reverse& /*reverse*/, Index /*paths*/,
                        Generated& /*generated*/) const {}

  /// For a family whose models keep a record of their training, which an earlier release's lack.
  [[nodiscard]] virtual bool lacks_training(const Model& /*model*/) const { return false; }
  virtual void note_training(Model& /*model*/, const Data& /*data*/, const Loss& /*loss*/,
                             std::uint64_t /*seed*/) const {}
};

/// A family whose loss is an Objective over its parameters, and which so gets the matrix-free
/// Hessian and the open loss.
class ObjectiveFamily : public Family {
 public:
  [[nodiscard]] virtual Vector parameters(const Model& model) const = 0;
  [[nodiscard]] virtual Model with_parameters(Model model, const Vector& parameters) const = 0;

  /// It may not refer to its arguments.
  [[nodiscard]] virtual std::unique_ptr<Objective> objective(
      const Workers& workers, const Problem& problem, const EstimateOptions& estimate) const = 0;

  [[nodiscard]] HessianResult hessian(const Workers& workers, const Problem& problem,
                                      const EstimateOptions& estimate,
                                      const RunOptions& run) const override;
  [[nodiscard]] HessianTimes product(const std::shared_ptr<const HessianResult>& result,
                                     Problem problem, const EstimateOptions& estimate,
                                     int threads) const override;
  [[nodiscard]] std::unique_ptr<OpenLoss> open_loss(const Workers& workers, const Problem& problem,
                                                    const EstimateOptions& estimate,
                                                    int threads) const override;
};

using ObjectiveOn = std::function<std::unique_ptr<Objective>(const Workers&)>;

/// Family::product() for a matrix-free result, on its samples. The first call opens a back end.
HessianTimes replayed_product(const std::shared_ptr<const HessianResult>& result, Vector point,
                              int threads, ObjectiveOn objective);

/// A result that names the back end, the seed and the sampler, and has nothing else yet.
HessianResult begun_on(const Workers& workers, const EstimateOptions& estimate);

}  // namespace warmstart
