#include "host/commands/finetune/centres.hpp"

namespace warmstart::view {

Centres::Centres(const Json& curve, const std::vector<std::string>& names) {
  for (const Json& point : curve) {
    for (const std::string& name : names) {
      const Json& figure = at(point, name);
      medians = medians || (number(figure, "draws") > 1 && at(figure, "high").is_null() &&
                            !at(figure, "median").is_null());
    }
  }
}

Json Centres::of(Json point) const {
  if (point.contains("draws")) {
    const Json& centre = medians ? at(point, "median") : point;
    if (at(centre, "value").is_null()) return nullptr;
    return {
        {"value", at(centre, "value")}, {"low", at(centre, "low")}, {"high", at(centre, "high")}};
  }
  if (point.is_object()) {
    for (Json& part : point) part = of(std::move(part));
  }
  return point;
}

std::vector<std::string> in_every_run(const std::string& measure) {
  return {"simulated." + measure, "theory." + measure, "scratch." + measure};
}

}  // namespace warmstart::view
