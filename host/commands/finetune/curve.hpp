// Means over repeats of every number in a result, for each sample count.
#pragma once

#include "host/numerics/statistics.hpp"
#include "host/run/finished_run.hpp"

namespace warmstart {

class Curve {
 public:
  /// Takes the numbers and booleans inside the result's objects. Nulls and lists are passed over.
  void add(const Json& result);

  /// For each count, the result's own nesting with a mean and its interval in place of each number.
  [[nodiscard]] Json json() const;

  /// A row for each count and quantity.
  [[nodiscard]] std::string csv() const;

  void keep(Archive& archive) { archive.pairs("points", points_); }

 private:
  /// By dotted name.
  struct Means : nlohmann::ordered_map<std::string, RunningMean> {
    void keep(Archive& archive) { archive.pairs("means", *this); }
  };

  std::map<std::int64_t, Means> points_;
};

}  // namespace warmstart
