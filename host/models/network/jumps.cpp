#include "host/models/network/jumps.hpp"

#include <algorithm>
#include <array>

#include "host/numerics/random.hpp"

namespace warmstart {
namespace {

/// The last quarter is then about ten of float32's rounding units long.
constexpr int kZooms = 6;

/// Gradients at the ends of four equal steps.
using Stencil = std::array<Vector, 5>;

/// A jump keeps its size in the fourth difference, where a smooth change falls 256-fold a zoom.
double roughness(const Stencil& g) { return (g[0] - 4 * g[1] + 6 * g[2] - 4 * g[3] + g[4]).norm(); }

int oddest_quarter(const Stencil& g) {
  Eigen::Vector4d departures;
  for (int i = 0; i < 4; ++i) departures(i) = (g[i + 1] - g[i] - (g[4] - g[0]) / 4).norm();
  int quarter = 0;
  departures.maxCoeff(&quarter);
  return quarter;
}

}  // namespace

bool gradient_jumps(Network& network, std::uint64_t seed, std::uint64_t batch, const Jitter& jitter,
                    double hessian_norm) {
  const double scale = std::max(network.point.norm(), 1.0);
  const Vector line = scale * random_signs(network.point.size(), ~seed, batch).normalized();
  double first = -0.0093;  // off centre, since weights such as zeros may lie on a kink
  double step = 0.005;
  const auto gradient_at = [&](int steps) {
    network.move(network.point + (first + steps * step) * line);
    return network.gradient(Network::key(seed, batch)).second;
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
