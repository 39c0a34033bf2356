// The loss as a function of a flat vector, which is all that gradient descent sees.
#pragma once

#include <optional>

#include "host/diffusion/analysis.hpp"
#include "host/diffusion/rounding.hpp"

namespace warmstart {

struct Evaluation {
  double loss = 0;
  double loss_error = 0;
  Vector gradient;
  double gradient_error = 0;  // the Euclidean size of the sampling or quadrature error
  Vector moments;

  [[nodiscard]] bool finite() const { return moments.allFinite() && gradient.allFinite(); }
};

struct Extremes {
  double smallest = 0;  // of the whole Hessian
  double largest = 0;
  double slowest = 0;  // of the Hessian in a point's coordinates, without symmetry directions
  double fastest = 0;
};

/// A gradient lies in the span of the basis and the data, so descent never leaves the span that it
/// starts in, and one reduction serves a whole run. A *point* is the basis in that span, row by
/// row, then any free means divided by sqrt(means_rate).
class Objective {
 public:
  /// `reach` spans every basis that will be evaluated; empty means any.
  Objective(kernels::Backend& backend, const Problem& problem, const Matrix& reach,
            const EstimateOptions& estimate, double means_rate, int threads);

  [[nodiscard]] Vector point_of(const Model& model) const;
  [[nodiscard]] Model model_at(const Vector& point) const;

  /// point + move, put back on the constraint.
  [[nodiscard]] Vector moved(const Vector& point, const Vector& move) const;

  /// On the samples from `first` on. No Hessian work is done.
  Evaluation evaluate(const Vector& point, std::uint64_t first);

  Rounding rounding(const Vector& point, const Evaluation& at, double curvature);

  /// From a Hessian on the samples from `first` on; nothing if that overflows.
  std::optional<Extremes> extremes(const Vector& point, std::uint64_t first);

  [[nodiscard]] Matrix basis_at(const Vector& point) const;  // in the span
  [[nodiscard]] Matrix means_at(const Vector& point) const;  // as in Model
  [[nodiscard]] const Matrix& span() const { return span_; }
  [[nodiscard]] const SmallProblem& small() const { return small_; }
  [[nodiscard]] bool exact() const { return estimate_.method == Method::kExact; }
  void use_double() { small_.job.double_precision = true; }

 private:
  Moments moments_at(const Vector& point, std::uint64_t first, bool hessian);

  kernels::Backend& backend_;
  EstimateOptions estimate_;
  int threads_;
  Model start_;
  Matrix span_;
  SmallProblem small_;
  Vector scales_;  // parameters = scales_ * point
};

}  // namespace warmstart
