// The loss as a function of a flat vector, which is all that gradient descent sees.
#pragma once

#include <optional>

#include "host/models/mixture/analysis.hpp"
#include "host/models/mixture/rounding.hpp"

namespace warmstart {

/// The steps use the stream from its start. Measurements take their samples from here on, the same
/// ones each time, so that their curves are smooth.
inline constexpr std::uint64_t kUnseen = 1ULL << 63;

/// The largest Hessian that is formed without being asked for.
inline constexpr Index kCheapHessian = 1024;

struct Evaluation {
  double loss = 0;
  double loss_error = 0;
  Vector gradient;
  double gradient_error = 0;        // the Euclidean size of the sampling or quadrature error
  double means_gradient_error = 0;  // the part of that in the means, for a sampling error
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
  Objective(const Workers& workers, const Problem& problem, const Matrix& reach,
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

  /// The Hessian's eigenpairs in a point's coordinates, without the directions that descent cannot
  /// take. Nothing if that Hessian is not cheap, or overflows.
  std::optional<Eigenpairs> descent_modes(const Vector& point, std::uint64_t first);

  /// Looks for it in those directions, and confirms what it finds on other samples.
  bool has_negative_curvature(const Vector& point);

  /// Called with the share done, now and then in each pass over the samples. It may throw.
  std::function<void(double)> on_progress;

  [[nodiscard]] Matrix basis_at(const Vector& point) const;  // in the span
  [[nodiscard]] Matrix means_at(const Vector& point) const;  // as in Model
  [[nodiscard]] const Matrix& span() const { return span_; }
  [[nodiscard]] const SampledProblem& small() const { return small_; }
  [[nodiscard]] bool exact() const { return estimate_.method == Method::kExact; }
  void use_double() { small_.job.double_precision = true; }

 private:
  Moments moments_at(const Vector& point, std::uint64_t first, bool hessian);
  [[nodiscard]] kernels::Progress reporter() const;

  /// An orthonormal basis, in a point's coordinates, of the directions that descent can take.
  [[nodiscard]] Matrix moving_directions() const;

  Workers workers_;
  EstimateOptions estimate_;
  int threads_;
  Model start_;
  Matrix span_;
  SampledProblem small_;
  Vector scales_;  // parameters = scales_ * point
};

}  // namespace warmstart
