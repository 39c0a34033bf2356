#include "host/models/network/differences.hpp"

#include <algorithm>
#include <array>

namespace warmstart {
namespace {

constexpr double kLongestStep = 1e-2;  // as a share of the weights' length
constexpr int kStepRatio = 5;
constexpr int kStepsTried = 9;

/// Whether every fifth of the step 5h adds as much to the gradient's change as the first, which
/// gives `bend`. Kinks fall among them unevenly.
template <class Change>
bool spread_evenly(const Change& change, double h, const DeviceVector& bend, double tolerance) {
  DeviceVector inner = 2 * h * bend;
  for (int k = 2; k <= kStepRatio; ++k) {
    DeviceVector outer = change(k * h);
    if (!((0.5 / h * (outer - inner) - bend).norm() <= tolerance)) return false;
    inner = std::move(outer);
  }
  return true;
}

/// The last quarter is then about ten of float32's rounding units long.
constexpr int kZooms = 6;

/// Gradients at the ends of four equal steps.
using Stencil = std::array<DeviceVector, 5>;

/// A jump keeps its size in the fourth difference, where a smooth change falls 256-fold a zoom.
double roughness(const Stencil& g) {
  return g[0].network->combine({1, -4, 6, -4, 1}, {g.begin(), g.end()}).norm();
}

int oddest_quarter(const Stencil& g) {
  const DeviceVector even = 0.25 * (g[4] - g[0]);
  Eigen::Vector4d departures;
  for (int i = 0; i < 4; ++i) departures(i) = (g[i + 1] - g[i] - even).norm();
  int quarter = 0;
  departures.maxCoeff(&quarter);
  return quarter;
}

}  // namespace

Comparison compare_product(Network& network, const BatchRange& batch, const DeviceVector& v,
                           const DeviceVector& product, const Jitter& jitter, double noise) {
  const double scale = std::max(network.length, 1.0);
  const auto change = [&](double step) {
    network.move(step * v);
    const DeviceVector ahead = network.gradient(batch).mean;
    network.move(-step * v);
    return ahead - network.gradient(batch).mean;
  };
  constexpr double kSteady = 0.3;  // the share of a gap by which it may change with the step
  constexpr double kClearOfRounding = 0.05;
  Comparison found;
  DeviceVector before;
  DeviceVector suspect;  // the bend at the shortest step clear of rounding, if its gap is steady
  double suspect_step = 0;
  double share = kLongestStep;
  for (int i = 0; i < kStepsTried && share >= 8 * jitter.arithmetic; ++i, share /= kStepRatio) {
    const double h = share * scale;
    DeviceVector bend = 0.5 / h * change(h);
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
      suspect = unsteady < kSteady * gap ? bend : DeviceVector();
      suspect_step = h;
    }
    before = std::move(bend);
  }
  if (suspect) {
    const double gap = (suspect - product).norm();
    if (spread_evenly(change, suspect_step, suspect, kSteady / 2 * gap))
      found = {Match::kWrong, gap / std::max(suspect.norm(), product.norm())};
  }
  network.move({});
  return found;
}

bool gradient_jumps(Network& network, const BatchRange& batch, const Jitter& jitter,
                    double hessian_norm) {
  const double scale = std::max(network.length, 1.0);
  const DeviceVector line =
      scale * network.random_vector(batch.seed, batch.first, false).normalized();
  double first = -0.0093;  // off centre, since weights such as zeros may lie on a kink
  double step = 0.005;
  const auto gradient_at = [&](int steps) {
    network.move((first + steps * step) * line);
    return network.gradient(batch).mean;
  };
  Stencil g;
  for (int i = 0; i < 5; ++i) g[i] = gradient_at(i);
  const double rounding = std::max(network.epsilon, jitter.relative_product);
  constexpr double kLeastJump = 1e-4;  // of the change along the line
  const double least =
      std::max({30 * jitter.gradient, 30 * rounding * g[2].norm(),
                4 * rounding * scale * hessian_norm, kLeastJump * (g[4] - g[0]).norm()});
  for (int zoom = 0; roughness(g) > least; ++zoom) {
    const int quarter = oddest_quarter(g);
    g = {std::move(g[quarter]), {}, {}, {}, std::move(g[quarter + 1])};
    first += quarter * step;
    if (zoom == kZooms) {
      const double beside =
          std::max((g[0] - gradient_at(-1)).norm(), (gradient_at(2) - g[4]).norm());
      return (g[4] - g[0]).norm() > std::max(least, 10 * beside);
    }
    step /= 4;
    for (int i = 1; i < 4; ++i) g[i] = gradient_at(i);
  }
  return false;
}

}  // namespace warmstart
