// The loss as a function of all the free parameters, for an optimiser that is not ours.
#pragma once

#include "host/models/mixture/objective.hpp"

namespace warmstart {

/// Points are ordered as a gradient is. On fixed draws the loss is one function of the point, and
/// the gradient is its derivative, wherever the basis goes.
///
/// For a mixture, that costs only d dimensions more than a descent's reduction. Write V = Q C + E,
/// where Q spans the first basis and the data and E is at right angles to Q. The expected loss sees
/// E only through E'E, so the samples are drawn for the small basis (C; S), where S is the
/// symmetric root of E'E.
class OpenLoss {
 public:
  /// Throws std::invalid_argument for bad input, as the other members do.
  OpenLoss(const Workers& workers, const Problem& problem, const EstimateOptions& estimate,
           int threads);

  [[nodiscard]] const Vector& start() const { return start_; }
  [[nodiscard]] Model model_at(const Vector& point) const;

  std::pair<double, Vector> loss_and_gradient(const Vector& point, const Draws& draws);

  /// The Hessian times v. Further products at the same point and draws cost less.
  Vector product(const Vector& point, const Vector& v, const Draws& draws);

 private:
  struct Split {
    Vector small;  // the point of `objective_`
    Svd outside;   // of E, with no columns if that is within rounding of zero
  };

  void check(const Vector& values, const char* name) const;
  void check(const Draws& draws) const;
  [[nodiscard]] Split split(const Vector& point) const;
  std::function<Vector(const Vector&)> products(const Vector& point, const Draws& draws);

  Model model_;
  EstimateOptions estimate_;
  Vector start_;
  Matrix span_;  // Q; empty if the points of `objective_` are whole ones
  std::unique_ptr<Objective> objective_;
  MixtureObjective* mixture_ = nullptr;  // the same, unless the model has features

  std::tuple<Vector, std::uint64_t, std::uint64_t> prepared_;  // the point, seed and count of:
  std::function<Vector(const Vector&)> product_;
};

}  // namespace warmstart
