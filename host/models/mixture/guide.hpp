// What the mixture adds to a descent: its scales, and what it measures along the way.
#pragma once

#include "host/models/mixture/objective.hpp"
#include "host/training/context.hpp"
#include "warmstart/train.hpp"

namespace warmstart {

/// Keeps every reference.
class MixtureGuide final : public DescentGuide {
 public:
  MixtureGuide(const Workers& workers, const Problem& problem, const Descent& descent,
               const EstimateOptions& estimate, MixtureObjective& objective, int threads);

  bool adapt(const Vector& point) override;
  Scale scale(const Draws& draws) override;
  [[nodiscard]] double length(const Vector& point) const override;
  void measure(const Vector& point, const Draws& unseen, bool last, HistoryRow& row) override;
  bool interrupts(const Vector& point, const HistoryRow& row) override;
  void finish(const Vector& point, const Draws& unseen, const Measured& measured) override;
  [[nodiscard]] std::string hidden_saddle(const Vector& point) const override;

  Measured loss;
  std::optional<Measured> held_out_loss;
  std::optional<Measured> excess;

 private:
  void choose_truth();

  /// The same model, as a point of another objective.
  Vector point_in(MixtureObjective& other, const Vector& point);

  /// Of the objective's last point, with an error that allows for rare samples.
  [[nodiscard]] Measured widened(const Measured& measured, const MixtureObjective& objective,
                                 const Draws& unseen) const;
  Measured final_loss(MixtureObjective& other, const Vector& point, const Draws& unseen);
  std::optional<Measured> measure_excess(const Vector& point, const Draws& unseen);
  void measure_errors(const Vector& point, bool last, HistoryRow& row);
  void measure_ends(const Vector& point, const Draws& unseen, HistoryRow& row);

  const Workers& workers_;
  const Problem& problem_;
  const Descent& descent_;
  const EstimateOptions& estimate_;
  int threads_;
  MixtureObjective& objective_;
  const SampledProblem& sampled_;
  std::optional<MixtureObjective> held_out_;
  std::optional<MixtureObjective>
      score_;                          // against the true mixture, unless one of those two is that
  MixtureObjective* truth_ = nullptr;  // whichever of the three is
  std::optional<double> means_error_;
};

}  // namespace warmstart
