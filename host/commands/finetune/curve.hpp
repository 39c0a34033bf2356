// Means and medians over repeats of every number in a result, for each sample count.
#pragma once

#include "host/finetune/draws.hpp"
#include "host/run/finished_run.hpp"

namespace warmstart {

/// What a draw's result says about its figure of that dotted name.
finetune::Quantity quantity_of(const Json& result, const std::string& name);

class Curve {
 public:
  /// Takes the numbers and booleans inside the result's objects. Nulls and lists are passed over.
  void add(const Json& result);

  /// For each count, the result's own nesting with a summary in place of each number. That has
  /// values only if all the repeats have the number. With `same_rows`, they share their held-out
  /// rows.
  [[nodiscard]] Json json(Index repeats, bool same_rows) const;

  void keep(Archive& archive) { archive.pairs("points", points_); }

 private:
  /// By dotted name.
  struct Figures : nlohmann::ordered_map<std::string, finetune::Draws> {
    void keep(Archive& archive) { archive.pairs("means", *this); }
  };

  std::map<std::int64_t, Figures> points_;
};

/// A row for each count and quantity of a Curve's json().
std::string curve_csv(const Json& curve);

}  // namespace warmstart
