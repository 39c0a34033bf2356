// What a page or a summary shows of a learning curve: means, or medians where a mean has no bound.
#pragma once

#include "host/config/json.hpp"

namespace warmstart::view {

struct Centres {
  /// Medians are taken if any of the named figures has a mean without an upper end at any of the
  /// curve's points.
  Centres(const Json& curve, const std::vector<std::string>& names);

  /// A point of that curve, with just the centre's `value`, `low` and `high` for each figure.
  [[nodiscard]] Json of(Json point) const;

  [[nodiscard]] const char* word() const { return medians ? "median" : "mean"; }

  bool medians = false;
};

/// The names of a measure, such as "risk", in the three runs of a result.
std::vector<std::string> in_every_run(const std::string& measure);

}  // namespace warmstart::view
