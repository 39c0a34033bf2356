// Laws that draw the times and the centres where the variance is.
#pragma once

#include <span>

#include "host/numerics/linalg.hpp"
#include "kernels/mixture.hpp"

namespace warmstart {

/// A job's times, cut evenly in ln t.
class Strata {
 public:
  explicit Strata(const kernels::Job& job);

  [[nodiscard]] Index size() const { return std::ssize(edges_) - 1; }

  /// Whether other laws than the job's own can be drawn. Every function that gives cells needs it.
  [[nodiscard]] bool can_draw() const;

  /// Cells that draw one stratum alone. The mean of their samples is its part of the whole mean.
  [[nodiscard]] std::vector<kernels::TimeCell> alone(Index stratum) const;

  /// Cells that draw each stratum about in proportion to `wanted`, and starve none. `control` has
  /// each stratum's factor on the control.
  [[nodiscard]] std::vector<kernels::TimeCell> cells(const Vector& wanted,
                                                     const Vector& control) const;

  /// The probabilities with which cells() draws the strata, but for rounding.
  [[nodiscard]] Vector probabilities(const Vector& wanted) const;

  /// Each stratum's part in the mean of w(t) (1 + c)^power, as a share.
  [[nodiscard]] Vector shares(int power) const;

 private:
  /// A time that stands for the stratum, and the stratum's probability under the job's own law.
  [[nodiscard]] double middle(Index stratum) const;
  [[nodiscard]] double mass(Index stratum) const;

  [[nodiscard]] std::span<const double> listed_in(Index stratum) const;
  [[nodiscard]] Index fewest_cells(Index stratum) const;
  void append(Index stratum, Index count, Index total, double control,
              std::vector<kernels::TimeCell>& cells) const;

  kernels::Job job_;           // its times alone, with any list sorted
  std::vector<double> edges_;  // the outer two leave out the far tails of a log-normal law
};

/// One a column.
inline Eigen::Map<const Matrix> centres_of(const kernels::Job& job) {
  const Index width = job.shape.centre_width();
  return {job.centres->values.data(), width, std::ssize(job.centres->values) / width};
}

/// Each centre's own probability.
Vector centre_weights(const kernels::Job& job);

/// Probabilities that favour the rare and the distant centres. Empty if none is.
std::vector<double> centre_draws(const kernels::Job& job);

}  // namespace warmstart
