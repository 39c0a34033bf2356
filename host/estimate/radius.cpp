#include "host/estimate/radius.hpp"

#include <map>

#include "host/estimate/bracket.hpp"

namespace warmstart {

Interval smallest_without_symmetry(const HessianResult& result) {
  const std::optional<ModuloSymmetry>& rest = result.modulo_symmetry;
  return rest && rest->smallest ? *rest->smallest : result.hessian.smallest;
}

Verdict verdict_without_symmetry(const HessianResult& result) {
  return verdict_of(smallest_without_symmetry(result));
}

Radius find_radius(Verdict start, const RadiusSearch& search,
                   const std::function<Verdict(double)>& verdict_at) {
  if (start == Verdict::kUnresolved) return {};
  std::map<double, Verdict> known;
  const auto at = [&](double distance) {
    if (!known.contains(distance)) known[distance] = verdict_at(distance);
    return known[distance];
  };
  const auto same = [&](double distance) { return at(distance) == start; };
  const auto not_opposite = [&](double distance) {
    return same(distance) || at(distance) == Verdict::kUnresolved;
  };

  // The last distance at which `holds` is true and the first at which it is not.
  const auto edge = [&](const auto& holds) {
    Radius edges;
    for (std::int64_t i = 1; i <= search.steps && !edges.high; ++i) {
      const double distance =
          search.reach * static_cast<double>(i) / static_cast<double>(search.steps);
      if (holds(distance)) {
        edges.low = distance;
      } else {
        edges.high = distance;
      }
    }
    constexpr int kMostBisections = 50;
    for (int i = 0; edges.high && i < kMostBisections; ++i) {
      if (*edges.high - edges.low <= search.tolerance * *edges.high) break;
      const double middle = (edges.low + *edges.high) / 2;
      (holds(middle) ? edges.low : *edges.high) = middle;
    }
    return edges;
  };
  return {edge(same).low, edge(not_opposite).high};
}

}  // namespace warmstart
