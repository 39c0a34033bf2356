// The loss as a function of all the free parameters, for an optimiser that is not ours.
#pragma once

#include <memory>

#include "warmstart/objective.hpp"
#include "warmstart/problem.hpp"

namespace warmstart {

/// Points are ordered as a gradient is. On fixed draws the loss is one function of the point, and
/// the gradient is its derivative. Bad input throws std::invalid_argument.
class OpenLoss {
 public:
  OpenLoss(std::unique_ptr<Objective> objective, Vector start,
           std::function<Model(const Vector&)> model_at, const EstimateOptions& estimate);
  virtual ~OpenLoss() = default;

  [[nodiscard]] const Vector& start() const { return start_; }
  [[nodiscard]] Model model_at(const Vector& point) const;

  std::pair<double, Vector> loss_and_gradient(const Vector& point, const Draws& draws);

  /// The Hessian times v. Further products at the same point and draws cost less.
  Vector product(const Vector& point, const Vector& v, const Draws& draws);

 protected:
  /// By default, the points are the objective's own.
  virtual FirstOrder evaluate(const Vector& point, const Draws& draws);
  virtual std::function<Vector(const Vector&)> products(const Vector& point, const Draws& draws);

 private:
  void check(const Vector& values, const char* name) const;
  void check(const Draws& draws) const;

  std::unique_ptr<Objective> objective_;
  Vector start_;
  std::function<Model(const Vector&)> model_at_;
  EstimateOptions estimate_;

  std::tuple<Vector, std::uint64_t, std::uint64_t> prepared_;  // the point, seed and count of:
  std::function<Vector(const Vector&)> product_;
};

}  // namespace warmstart
