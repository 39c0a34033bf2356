#include "host/models/score/wasserstein.hpp"

#include <algorithm>

#include "host/models/score/data.hpp"

namespace warmstart {

/// A line sees only its own part of the noise, so no true point is ever formed.
SlicedDistance sliced_distance(const Matrix& points, const Data& mixture, const Level& level,
                               std::uint64_t seed) {
  using kernels::Purpose;
  constexpr Index kLines = 64;
  constexpr Index kSets = 8;
  const Index count = std::min<Index>(points.rows(), 4096);
  const Matrix latents = draw_latents(mixture, kSets * count, seed, Purpose::kHeldOut);
  const Matrix noise = random_normal(kSets * count, 1, seed, Purpose::kLabelNoise);
  SlicedDistance squares;
  for (Index i = 0; i < kLines; ++i) {
    const Vector line =
        random_normal(1, points.cols(), seed, Purpose::kDirections, i).normalized().transpose();
    const Vector inside = mixture.basis.transpose() * line;
    const double spread = level.sigma * (mixture.law == Law::kForward ? 1 : inside.norm());
    Matrix truth = (level.decay * latents * inside + spread * noise).reshaped(count, kSets);
    for (auto set : truth.colwise()) std::sort(set.begin(), set.end());
    Vector own = points.topRows(count) * line;
    std::ranges::sort(own);
    for (Index a = 0; a < kSets; ++a) {
      squares.value += (truth.col(a) - own).squaredNorm();
      squares.floor += (truth.colwise() - truth.col(a)).squaredNorm() / (kSets - 1);
    }
  }
  const auto terms = static_cast<double>(kLines * kSets * count);
  return {std::sqrt(squares.value / terms), std::sqrt(squares.floor / terms)};
}

}  // namespace warmstart
