// What the parts of a descent share: the model, its samples and its advice.
#pragma once

#include "host/numerics/linalg.hpp"
#include "warmstart/objective.hpp"

namespace warmstart {

/// The steps use the stream from its start. Measurements take their samples from here on, the same
/// ones each time, so that their curves are smooth.
inline constexpr std::uint64_t kUnseen = 1ULL << 63;

/// The history's held-out and excess losses choose the best step, so they take other samples than
/// the results.
inline constexpr std::uint64_t kChoosing = 3ULL << 62;

/// The largest Hessian that is formed without being asked for.
inline constexpr Index kCheapHessian = 1024;

struct BestStep {
  std::int64_t step = 0;
  double merit = INFINITY;
  Vector point = {};
};

/// What a model of ours can tell a descent beyond its Objective. The defaults suit any model.
class DescentGuide {
 public:
  /// Sizes that no start changes. A loss far below `loss` is as good as zero, and a millionth of
  /// `gradient` caps the automatic tolerance.
  struct Scale {
    double loss = 0;
    double gradient = 1;
  };

  virtual ~DescentGuide() = default;

  /// Tunes the estimates to this point, by the point alone. Returns whether they may have changed.
  virtual bool adapt(const Vector& /*point*/) { return false; }

  virtual Scale scale(const Draws& /*draws*/) { return {}; }

  /// A step is at most half this long.
  [[nodiscard]] virtual double length(const Vector& point) const {
    return std::max(point.norm(), 1.0);
  }

  /// Adds the model's own columns to the history's next row.
  virtual void measure(const Vector& /*point*/, const Draws& /*unseen*/, bool /*last*/,
                       HistoryRow& /*row*/) {}

  /// Whether the user wants the descent to end at this row.
  virtual bool interrupts(const Vector& /*point*/, const HistoryRow& /*row*/) { return false; }

  /// The part of the objective that the reported losses leave out.
  [[nodiscard]] virtual double penalty(const Vector& /*point*/) const { return 0; }

  /// The figure that is least at the best step. NaN if steps cannot be compared.
  [[nodiscard]] virtual double merit(const HistoryRow& /*row*/) const { return NAN; }

  /// Returns the last point's loss, and measures whatever else the model reports at the end.
  virtual Measured finish(Objective& objective, const Vector& point, const Draws& unseen);

  /// Why the point may be a saddle that its Hessian does not show, if it may.
  [[nodiscard]] virtual std::string hidden_saddle(const Vector& /*point*/) const { return ""; }

  /// The model's parameters are `scales` times a point, and steps in them are `scales` squared
  /// times as long as usual. Empty stands for ones.
  Vector scales;

  /// 1 for each parameter that weight decay acts on, and 0 where a constraint would undo it. If
  /// empty, the objective's normals are projected away.
  Vector decays;

  /// The descent keeps this up to date. Its point is empty if the step is not known.
  BestStep best;
  bool ends_at_best = false;

  bool exact = false;        // the errors are those of quadrature, and not noise
  bool has_plateaus = true;  // the loss may be nearly flat far from a minimum
  std::string overflow_remedy = "start elsewhere";
  std::string saddle_remedy = "start from a random point";
};

/// A FirstOrder with the Euclidean size of its gradient's error.
struct Evaluation : FirstOrder {
  double error_norm = 0;
};

struct DescentContext {
  Objective& objective;
  DescentGuide& guide;
  const DescentOptions& descent;
  const EstimateOptions& estimate;
  std::function<void(double)> progress;  // within one pass over the samples

  [[nodiscard]] bool noisy() const { return descent.fresh_samples && !guide.exact; }

  /// One step's worth of samples, from `first` on.
  [[nodiscard]] Draws draws(std::uint64_t first) const {
    return {.seed = estimate.seed, .first = first, .count = estimate.samples, .progress = progress};
  }

  /// Not finite at a point that is not, where the model is not asked.
  [[nodiscard]] Evaluation evaluate(const Vector& point, std::uint64_t first) const {
    Evaluation at;
    at.loss = NAN;
    if (point.allFinite()) at = {objective.evaluate(point, draws(first))};
    at.error_norm = at.gradient_error.norm();
    return at;
  }
};

/// The loss and its errors on these draws.
Measured measured_loss(Objective& objective, const Vector& point, const Draws& draws);

}  // namespace warmstart
