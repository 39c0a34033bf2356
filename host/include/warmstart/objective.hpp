// Your own model: descent, and the ends of its Hessian's spectrum. docs/cpp.md explains it.
#pragma once

#include "warmstart/estimate.hpp"
#include "warmstart/history.hpp"

namespace warmstart {

/// Samples first, ..., first + count - 1 of a seed's stream. The same draws must give the same
/// samples at every point, and draws that do not overlap must be independent.
struct Draws {
  std::uint64_t seed = 0;
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  std::function<void(double)> progress = {};  ///< if set, call it with the share done; it may throw

  /// A seed for a random generator, which depends on every bit of `seed` and `first`.
  [[nodiscard]] std::uint64_t key() const;
};

/// Consecutive parameters of one kind. Descent judges the noise of each block on its own.
struct Block {
  std::string name;
  Eigen::Index size = 0;
};

/// Means over the draws, and their standard errors.
struct FirstOrder {
  double loss = 0;
  double loss_error = 0;
  Vector gradient = {};
  Vector gradient_error = {};  ///< of each entry; empty if the samples are too few
  Vector moments = {};         ///< anything else that the model's rounding() needs

  [[nodiscard]] bool finite() const;
};

struct HessianProduct {
  Vector mean;       ///< Hv over all the draws
  Vector quotients;  ///< v'Hv in each of 16 independent batches of them
};

/// How far the arithmetic may have moved each result. More samples do not shrink these errors.
struct Rounding {
  double loss = 0;
  double gradient = 0;  ///< in the Euclidean norm
  double hessian = 0;   ///< in the spectral norm, so of every eigenvalue
};

/// An expected loss as a function of one vector of parameters, the point. It is called from one
/// thread. BatchObjective is the shorter way to write one.
class Objective {
 public:
  using Products = std::function<HessianProduct(const Vector&)>;

  virtual ~Objective() = default;

  [[nodiscard]] virtual std::vector<Block> blocks() const = 0;
  virtual FirstOrder evaluate(const Vector& point, const Draws& draws) = 0;

  /// Multiplies vectors by the Hessian, each time on the same draws.
  virtual Products products(const Vector& point, const Draws& draws) = 0;

  /// The Hessian of at most 1,024 parameters, by default from products. Absent if out of reach.
  virtual std::optional<Matrix> whole_hessian(const Vector& point, const Draws& draws);

  /// For a model with a constraint: point + move put back on it, and orthonormal columns that span
  /// the moves that it forbids.
  [[nodiscard]] virtual Vector moved(const Vector& point, const Vector& move) const;
  virtual Matrix normals(const Vector& point);

  /// Orthonormal columns, at right angles to the normals, along which the loss cannot change.
  virtual Matrix symmetries(const Vector& point);

  /// By default, that of well-conditioned sums in float64. `hessian_norm` is 0 while unknown.
  virtual Rounding rounding(const Vector& point, const FirstOrder& at, double hessian_norm);

  /// For a model that can work in both. Precision::kAuto moves it to float64 if rounding matters.
  [[nodiscard]] virtual Precision precision() const { return Precision::kDouble; }
  virtual void set_precision(Precision /*precision*/) {}
};

/// An Objective from the means over one batch. It cuts the draws into 16 batches, whose scatter
/// gives the errors.
class BatchObjective : public Objective {
 public:
  /// Returns the mean loss, and sets `gradient`, which comes as zeros of the point's size.
  virtual double batch_loss(const Vector& point, const Draws& batch, Vector& gradient) = 0;

  /// The mean loss's Hessian times v.
  virtual Vector batch_product(const Vector& point, const Vector& v, const Draws& batch) = 0;

  FirstOrder evaluate(const Vector& point, const Draws& draws) override;
  Products products(const Vector& point, const Draws& draws) override;
};

/// The loss, the gradient and both ends of the spectrum, by the matrix-free method. It follows
/// `estimate.stop`. Throws std::invalid_argument for bad input, std::runtime_error if the model
/// gives a value that is not finite, and whatever the model throws.
HessianResult hessian(Objective& objective, const Vector& point, const EstimateOptions& estimate,
                      const RunOptions& run = {});

/// As in Descent.
struct DescentOptions {
  std::int64_t steps = 1000;
  std::optional<double> step_size = {};
  std::optional<double> tolerance = {};
  bool fresh_samples = true;
  bool predict_rate = true;
  Optimizer optimizer = {};
};

/// As in TrainResult.
struct DescentResult {
  Vector point;
  Stop stop = Stop::kSteps;
  std::string divergence;
  double tolerance = 0;
  Measured loss;
  Rate rate;
  std::vector<HistoryRow> history;
  std::vector<std::string> warnings;
  double seconds = 0;

  [[nodiscard]] bool converged() const { return stop < Stop::kSteps; }
  [[nodiscard]] std::int64_t steps() const { return history.back().step; }
};

/// Gradient descent, with `estimate.samples` a step. Throws as hessian() does; divergence is a
/// result, not an exception.
DescentResult descend(Objective& objective, const Vector& start, const DescentOptions& descent,
                      const EstimateOptions& estimate, const RunOptions& run = {});

}  // namespace warmstart
