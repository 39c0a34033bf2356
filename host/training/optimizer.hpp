// From a gradient to a move: plain descent, momentum and Adam, and weight decay.
#pragma once

#include "host/runtime/archive.hpp"
#include "host/training/context.hpp"

namespace warmstart {

inline constexpr double kAdamStepSize = 1e-3;

/// What an optimizer remembers of earlier gradients. It starts empty.
struct Inertia {
  Vector velocity;  // Adam's first moment too
  Vector squares;

  void keep(Archive& archive);
};

struct Move {
  Vector by;
  Inertia after;
};

/// The move of step number `step`, counted from 1.
Move next_move(const DescentContext& context, Inertia inertia, std::int64_t step,
               const Vector& point, const Vector& gradient, double step_size);

/// How many times its step size a steady gradient moves the point, for all but Adam.
double steady_gain(const Optimizer& optimizer);

/// The step size times the curvature from which the steps grow. Adam has none.
double stability_limit(const Optimizer& optimizer);

/// The factor by which the error shrinks each step along this curvature, for all but Adam.
double contraction(const Optimizer& optimizer, double step_size, double curvature);

/// An objective plus weight_decay |parameters|^2 / 2. Descent and momentum minimise this; Adam
/// keeps its decay apart from the gradient.
class DecayedObjective final : public Objective {
 public:
  DecayedObjective(Objective& plain, const DescentGuide& guide, double weight_decay, Index size);

  [[nodiscard]] double penalty(const Vector& point) const;

  FirstOrder evaluate(const Vector& point, const Draws& draws) override;
  Products products(const Vector& point, const Draws& draws) override;
  std::optional<Matrix> whole_hessian(const Vector& point, const Draws& draws) override;

  [[nodiscard]] std::vector<Block> blocks() const override { return plain_.blocks(); }
  [[nodiscard]] Vector moved(const Vector& point, const Vector& move) const override {
    return plain_.moved(point, move);
  }
  Matrix normals(const Vector& point) override { return plain_.normals(point); }
  Matrix symmetries(const Vector& point) override;
  Rounding rounding(const Vector& point, const FirstOrder& at, double hessian_norm) override;
  [[nodiscard]] Precision precision() const override { return plain_.precision(); }
  void set_precision(Precision precision) override { plain_.set_precision(precision); }

 private:
  Objective& plain_;
  const DescentGuide& guide_;
  Vector curvatures_;  // of the penalty, along each entry of a point
};

}  // namespace warmstart
