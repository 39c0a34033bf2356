// The mixture as a function of one vector, which is all that descent and Lanczos see.
#pragma once

#include "host/estimate/spectrum.hpp"
#include "host/models/mixture/analysis.hpp"
#include "host/models/mixture/estimator/estimator.hpp"
#include "warmstart/objective.hpp"

namespace warmstart {

/// A point has the model's free parameters, with the basis in the coordinates of a span and the
/// means divided by sqrt(means_rate).
class MixtureObjective final : public Objective {
 public:
  /// An empty `span` keeps the problem's own coordinates. Quadrature takes `threads`.
  MixtureObjective(Workers workers, const Problem& problem, Matrix span,
                   const EstimateOptions& estimate, double means_rate = 1, int threads = 1);

  [[nodiscard]] std::vector<Block> blocks() const override;
  FirstOrder evaluate(const Vector& point, const Draws& draws) override;
  Products products(const Vector& point, const Draws& draws) override;
  std::optional<Matrix> whole_hessian(const Vector& point, const Draws& draws) override;
  [[nodiscard]] Vector moved(const Vector& point, const Vector& move) const override;
  Matrix normals(const Vector& point) override;
  Matrix symmetries(const Vector& point) override;
  Rounding rounding(const Vector& point, const FirstOrder& at, double hessian_norm) override;
  [[nodiscard]] Precision precision() const override;
  void set_precision(Precision precision) override;

  /// Also gives each batch's gradient as a column, if there are batches.
  FirstOrder evaluate(const Vector& point, const Draws& draws, Matrix& by_batch);

  /// Chooses at this point, and it then serves every point. Nothing if the options leave no choice.
  std::optional<Estimator> choose_estimator(const Vector& point, Use use);

  /// The core and the spare block, by the parameters.
  Blocks hessian_blocks(const Vector& point, const Draws& draws);

  /// The smallest eigenvalue of the Hessian in full coordinates, beside any symmetries, and the
  /// largest, unless it overflows.
  std::optional<std::pair<double, double>> extremes(const Vector& point, const Draws& draws);

  [[nodiscard]] Vector point_of(Model model) const;
  [[nodiscard]] Model model_at(const Vector& point) const;
  [[nodiscard]] Model small_model_at(const Vector& point) const;  // with its basis in the span
  [[nodiscard]] Matrix basis_at(const Vector& point) const;       // likewise
  [[nodiscard]] const Vector& scales() const { return scales_; }
  [[nodiscard]] const Matrix& span() const { return span_; }
  [[nodiscard]] const SampledProblem& sampled() const { return sampled_; }

 private:
  SampledProblem& sampled_at(const Vector& point);
  SampledProblem& sampled_at(const Vector& point, const Draws& draws, bool hessian);
  Moments moments_at(const Vector& point, const Draws& draws, bool hessian);

  Workers workers_;
  EstimateOptions estimate_;
  bool exact_;
  int threads_;
  Model start_;  // with its basis in the span
  Matrix frozen_basis_;
  Matrix span_;
  SampledProblem sampled_;
  Vector scales_;  // parameters = scales_ * point
};

/// A gradient lies in the span of the basis and the data, so descent never leaves the span that it
/// starts in, and one reduction serves a whole run. `reach` spans every basis that will be
/// evaluated; empty means any. Throws std::invalid_argument if the memory is too small.
MixtureObjective objective_within(const Matrix& reach, const Workers& workers,
                                  const Problem& problem, const EstimateOptions& estimate,
                                  double means_rate = 1, int threads = 1);

}  // namespace warmstart
