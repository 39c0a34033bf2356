// What sampling may have done to a stage's eigenvalue. Values are those of sign * H, whose lowest
// eigenvalue is wanted. A unit is one independent sample: a batch, or a whole pass.
#pragma once

#include "host/numerics/linalg.hpp"
#include "warmstart/interval.hpp"

namespace warmstart {

/// Another direction, whose noise may hide that it is the lowest in truth.
struct Rival {
  double value;
  double deviation;  // of one unit's quotient
  double rarity;     // of one batch's
};

double deviation_of(const Vector& quotients);

struct StageNoise {
  std::uint64_t unit = 1;  // in batches
  double rarity = 0;
  double solved = 0;                   // the lowest eigenvalue on the stage's own units
  Vector fresh = {};                   // its vector's quotient on each of the other units
  std::vector<Rival> neighbours = {};  // the next eigenvectors
  std::vector<Rival> outliers = {};    // those of the heaviest batches

  /// How many fresh units go with a stage of `count`.
  [[nodiscard]] std::uint64_t fresh_count(std::uint64_t count) const;

  [[nodiscard]] double student() const;

  /// The interval's width, if both values were the same.
  [[nodiscard]] double margins(std::uint64_t count) const;

  /// `limit` is the solver's lower bound on `solved`.
  [[nodiscard]] Interval interval(std::uint64_t count, std::optional<double> limit) const;

  /// The units with which a stage would most likely be no wider than `width`.
  [[nodiscard]] double forecast(std::uint64_t count, double width) const;

 private:
  [[nodiscard]] double errors_of(std::uint64_t units, double skewed) const;
  [[nodiscard]] double outer_margin(std::uint64_t count) const;
};

}  // namespace warmstart
