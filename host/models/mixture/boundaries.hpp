// Where a posterior turns from a centre's own mode to a rival, and how often samples get there.
#pragma once

#include "host/models/mixture/reduction.hpp"

namespace warmstart {

/// A node of a rule over t, with the loss's weight there.
struct SwitchTime {
  double probability, weight, a, c;
};

/// From the earliest on.
std::vector<SwitchTime> switch_times(const kernels::Job& job);

/// For one centre, a rival mode's logit less the own mode's is a normal number u. At time t it has
/// the mean log_odds + a^2 lead, and the variance a^2 (a^2 clean + sigma^2 noise).
struct Rival {
  Index centre, from, to;
  double weight;  // of the centre
  double distance, log_odds, lead, clean, noise;

  [[nodiscard]] double nearness() const { return lead / std::sqrt(clean + noise); }

  /// The mean of min(1, e^u)^n at this time, times the probability of the time and of the centre.
  [[nodiscard]] double moment(const SwitchTime& time, int n) const;
};

/// Those of the model's posterior, or of the teacher's.
class Boundaries {
 public:
  Boundaries(const SampledProblem& sampled, bool teacher);

  /// The nearest few for each centre.
  [[nodiscard]] std::vector<Rival> rivals() const;

  /// The gradient of u by x, at a = 1.
  [[nodiscard]] Vector across(Index from, Index to) const;

  /// The point of the boundary that is nearest the centre, at a = 1.
  [[nodiscard]] Vector boundary(const Rival& rival) const;

  /// How far another mixture's boundary, through x with this normal, is from being one of ours: the
  /// squared difference of the two u, as factors of a^4 and of a^2.
  [[nodiscard]] std::pair<double, double> mismatch(const Vector& x, const Vector& normal) const;

  const Matrix& basis;
  Matrix means;

 private:
  [[nodiscard]] Vector centre(Index j) const;

  const SampledProblem& sampled_;
  const kernels::Mixture& mixture_;
  Index slot_;  // in kernels::Control::modes
};

}  // namespace warmstart
