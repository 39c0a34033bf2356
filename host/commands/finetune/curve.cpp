#include "host/commands/finetune/curve.hpp"

namespace warmstart {
namespace {

Json mean_json(const RunningMean& mean) {
  const Interval interval = mean.interval();
  return {{"value", mean.mean()},
          {"stderr", finite_json(mean.standard_error())},
          {"low", to_json(interval.low)},
          {"high", to_json(interval.high)},
          {"draws", mean.count()}};
}

}  // namespace

void Curve::add(const Json& result) {
  Means& means = points_[result.at("count")];
  for_each_leaf(result, [&](const std::string& name, const Json& value) {
    if (name.find('.') == std::string::npos || name.ends_with("stderr")) return;
    if (value.is_number()) means[name].add(value.get<double>());
    if (value.is_boolean()) means[name].add(value.get<bool>() ? 1 : 0);
  });
}

Json Curve::json() const {
  Json points = Json::array();
  for (const auto& [count, means] : points_) {
    Json point = {{"count", count}};
    for (const auto& [name, mean] : means) make_at(point, name) = mean_json(mean);
    points.push_back(std::move(point));
  }
  return points;
}

std::string Curve::csv() const {
  std::string text = "count,quantity,value,stderr,low,high,draws\n";
  for (const auto& [count, means] : points_) {
    for (const auto& [name, mean] : means) {
      Json cells = {count, name};
      for (const Json& cell : mean_json(mean)) cells.push_back(cell);
      text += csv_line(cells);
    }
  }
  return text;
}

}  // namespace warmstart
