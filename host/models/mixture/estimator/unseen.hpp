// What a run may have missed. The batches' scatter shows only the samples that were drawn, and says
// nothing of a rare mode, an early time or a switch between distant modes that they never met. So a
// probe visits those places on purpose, and finds how much each would add and how seldom it comes.
#pragma once

#include "host/estimate/missed.hpp"
#include "host/models/mixture/estimator/probe.hpp"

namespace warmstart {

/// The whole Hessian H = 2 (N + M), or one of N and M.
enum class Term { kWhole, kSquared, kCross };

class Unseen {
 public:
  /// For the mean of so many samples, under the job's own estimator.
  Unseen(const SampledProblem& sampled, std::uint64_t samples);

  void set_samples(std::uint64_t samples) { samples_ = static_cast<double>(samples); }

  [[nodiscard]] Missed loss() const;

  /// Of the length of this gradient, which is over the core's parameters.
  [[nodiscard]] Missed slope(const Vector& gradient) const;

  /// Along a unit vector over those parameters, or one of the spare block.
  [[nodiscard]] Missed curvature(const Vector& direction, bool spare = false,
                                 Term term = Term::kWhole) const;

 private:
  /// Of some points: at the model, and at a step to either side of it.
  using Residuals = std::array<Matrix, 3>;
  using Value = std::function<Vector(const Residuals&)>;

  [[nodiscard]] std::vector<Model> to_both_sides(const Vector& direction, bool spare) const;
  [[nodiscard]] Missed missed(std::vector<Model> models, double beta, const Value& value) const;

  SampledProblem sampled_;  // with a spare row, if it has a spare block
  bool padded_;
  double samples_;
  double step_;  // of the differences
  std::vector<Places> places_;
};

}  // namespace warmstart
