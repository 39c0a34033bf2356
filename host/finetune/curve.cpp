#include "host/finetune/curve.hpp"

namespace warmstart::finetune {

Support support_of(const std::string& name,
                   const std::function<double(const std::string&)>& figure) {
  using enum Support::Range;
  Support support;
  if (name.ends_with(".gain") || name.ends_with(".scale")) support.range = kAny;
  if (name.ends_with(".accuracy")) support.range = kShare;
  if (name.ends_with(".converged") || name.ends_with(".applies")) support.range = kFlag;
  support.tail = std::fmin(figure(name + "_tail"), INFINITY);
  support.rows = std::lround(std::fmax(figure("samples"), 0));
  support.row_error = figure(name + "_stderr");
  return support;
}

void CurvePoint::add(const std::string& name, double value) {
  if (!figures_.contains(name)) names_.push_back(name);
  figures_[name].add(value);
}

std::vector<Summary> CurvePoint::summaries(Index repeats, bool same_rows) const {
  std::vector<Summary> all;
  for (const std::string& name : names_) {
    if (name.find('.') == std::string::npos || name.ends_with("_stderr") || name.ends_with("_tail"))
      continue;
    const Repeats& draws = figures_.at(name);
    Summary& summary = all.emplace_back(Summary{name, draws.count()});
    if (draws.count() < repeats) continue;
    Support support = support_of(name, [&](const std::string& other) {
      return figures_.contains(other) ? figures_.at(other).mean() : NAN;
    });
    if (!same_rows) support.row_error = NAN;
    summary.mean = draws.mean_interval(support);
    summary.error = draws.standard_error(support);
    // A few wild draws carry the rows' mean error, so the median takes their median error.
    if (std::isfinite(support.row_error)) {
      if (const auto typical = figures_.at(name + "_stderr").median_interval({}))
        support.row_error = typical->value;
    }
    summary.median = draws.median_interval(support);
  }
  return all;
}

void CurvePoint::keep(Archive& archive) {
  archive("means.keys", names_);
  for (std::size_t i = 0; i < names_.size(); ++i)
    archive("means." + std::to_string(i), figures_[names_[i]]);
}

}  // namespace warmstart::finetune
