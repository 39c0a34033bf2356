#include "host/models/network/differences.hpp"

#include <algorithm>

namespace warmstart {
namespace {

constexpr double kLongestStep = 1e-2;  // as a share of the weights' length
constexpr int kStepRatio = 5;
constexpr int kStepsTried = 9;

/// Whether every fifth of the step 5h adds as much to the gradient's change as the first, which
/// gives `bend`. Kinks fall among them unevenly.
template <class Change>
bool spread_evenly(const Change& change, double h, const Vector& bend, double tolerance) {
  Vector inner = 2 * h * bend;
  for (int k = 2; k <= kStepRatio; ++k) {
    Vector outer = change(k * h);
    if (!(((outer - inner) / (2 * h) - bend).norm() <= tolerance)) return false;
    inner = std::move(outer);
  }
  return true;
}

}  // namespace

Comparison compare_product(Network& network, std::uint64_t key, const Vector& v,
                           const Jitter& jitter, double noise) {
  const Vector product = network.product(key, v);
  const double scale = std::max(network.point.norm(), 1.0);
  const auto change = [&](double step) -> Vector {
    network.move(network.point + step * v);
    const Vector ahead = network.gradient(key).second;
    network.move(network.point - step * v);
    return ahead - network.gradient(key).second;
  };
  constexpr double kSteady = 0.3;  // the share of a gap by which it may change with the step
  constexpr double kClearOfRounding = 0.05;
  Comparison found;
  Vector before;
  Vector suspect;  // the bend at the shortest step that is clear of rounding, if its gap is steady
  double suspect_step = 0;
  double share = kLongestStep;
  for (int i = 0; i < kStepsTried && share >= 8 * jitter.arithmetic; ++i, share /= kStepRatio) {
    const double h = share * scale;
    Vector bend = change(h) / (2 * h);
    const double gap = (bend - product).norm();
    constexpr double kMostGap = 0.01;
    if (gap <= kMostGap * product.norm()) {
      found.match = std::max(found.match, Match::kAgrees);
      suspect = {};
      break;
    }
    // Rounding, a sharp bend and a few kinks each give another gap at another step.
    const double unsteady = i > 0 ? (bend - before).norm() : gap;
    if (unsteady < kSteady * std::min(gap, bend.norm())) found.match = Match::kKinks;
    if (noise / h < kClearOfRounding * gap) {
      suspect = unsteady < kSteady * gap ? bend : Vector();
      suspect_step = h;
    }
    before = std::move(bend);
  }
  if (suspect.size() > 0) {
    const double gap = (suspect - product).norm();
    if (spread_evenly(change, suspect_step, suspect, kSteady / 2 * gap))
      found = {Match::kWrong, gap / std::max(suspect.norm(), product.norm())};
  }
  network.move(network.point);
  return found;
}

}  // namespace warmstart
