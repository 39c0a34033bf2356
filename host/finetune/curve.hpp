// A learning curve: the mean and the median of every figure over the repeats, at each count.
#pragma once

#include "host/estimate/repeats.hpp"
#include "host/runtime/archive.hpp"

namespace warmstart::finetune {

/// What is known about the figure of a dotted name. `figure` gives the others of its draw by name,
/// and NaN for any that it lacks.
Support support_of(const std::string& name,
                   const std::function<double(const std::string&)>& figure);

struct Summary {
  std::string name;
  std::int64_t draws;
  std::optional<Interval> mean = {}, median = {};  // absent unless every repeat has the figure
  double error = NAN;                              // of the mean
};

/// The draws at one count.
class CurvePoint {
 public:
  void add(const std::string& name, double value);

  /// With `same_rows`, the repeats share their held-out rows, and so the error of those.
  [[nodiscard]] std::vector<Summary> summaries(Index repeats, bool same_rows) const;

  void keep(Archive& archive);

 private:
  std::vector<std::string> names_;  // in the order of their first draws
  std::map<std::string, Repeats> figures_;
};

}  // namespace warmstart::finetune
