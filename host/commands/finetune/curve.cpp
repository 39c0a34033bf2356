#include "host/commands/finetune/curve.hpp"

namespace warmstart {
namespace {

Json summary_json(const finetune::Draws& draws, finetune::Quantity quantity,
                  double median_row_error, Index repeats) {
  Json json = {{"value", nullptr}, {"stderr", nullptr},      {"low", nullptr},
               {"high", nullptr},  {"draws", draws.count()}, {"median", nullptr}};
  if (draws.count() < repeats) return json;
  json.update(to_json(draws.mean_interval(quantity)));
  json["stderr"] = finite_json(draws.standard_error(quantity));
  if (std::isfinite(quantity.row_error)) quantity.row_error = median_row_error;
  if (const auto median = draws.median_interval(quantity)) json["median"] = to_json(*median);
  return json;
}

}  // namespace

finetune::Quantity quantity_of(const Json& result, const std::string& name) {
  using Range = finetune::Quantity::Range;
  finetune::Quantity quantity;
  if (name.ends_with(".gain") || name.ends_with(".scale")) quantity.range = Range::kAny;
  if (name.ends_with(".accuracy")) quantity.range = Range::kShare;
  if (name.ends_with(".converged") || name.ends_with(".applies")) quantity.range = Range::kFlag;
  quantity.tail = std::fmin(number(result, name + "_tail"), INFINITY);
  quantity.rows = std::lround(std::fmax(number(result, "samples"), 0));
  quantity.row_error = number(result, name + "_stderr");
  return quantity;
}

void Curve::add(const Json& result) {
  Figures& figures = points_[result.at("count")];
  for_each_leaf(result, [&](const std::string& name, const Json& value) {
    if (value.is_number()) figures[name].add(value.get<double>());
    if (value.is_boolean()) figures[name].add(value.get<bool>() ? 1 : 0);
  });
}

Json Curve::json(Index repeats, bool same_rows) const {
  Json points = Json::array();
  for (const auto& [count, figures] : points_) {
    Json means;
    for (const auto& [name, draws] : figures) make_at(means, name) = draws.mean();
    Json point = {{"count", count}};
    for (const auto& [name, draws] : figures) {
      if (name.find('.') == std::string::npos || name.ends_with("_stderr") ||
          name.ends_with("_tail"))
        continue;
      finetune::Quantity quantity = quantity_of(means, name);
      if (!same_rows) quantity.row_error = NAN;
      // A few wild draws carry the mean error of the rows, as they do the mean itself.
      const auto errors = figures.find(name + "_stderr");
      const auto typical =
          errors == figures.end() ? std::nullopt : errors->second.median_interval({});
      make_at(point, name) =
          summary_json(draws, quantity, typical ? typical->value : quantity.row_error, repeats);
    }
    points.push_back(std::move(point));
  }
  return points;
}

std::string curve_csv(const Json& curve) {
  std::string text = "count,quantity,value,stderr,low,high,draws,median,median_low,median_high\n";
  for (const Json& point : curve) {
    for_each_leaf(point, [&](const std::string& leaf, const Json& /*value*/) {
      if (!leaf.ends_with(".draws")) return;
      const std::string name = leaf.substr(0, leaf.rfind('.'));
      Json cells = {point.at("count"), name};
      for (const char* part :
           {"value", "stderr", "low", "high", "draws", "median.value", "median.low", "median.high"})
        cells.push_back(at(at(point, name), part));
      text += csv_line(cells);
    });
  }
  return text;
}

}  // namespace warmstart
