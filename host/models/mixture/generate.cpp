#include "host/models/mixture/generate.hpp"

#include <algorithm>
#include <numeric>

#include "host/models/mixture/reduction.hpp"

namespace warmstart {

ModePicker::ModePicker(const Vector& weights, Index modes)
    : cumulative_(flatten(normalized_weights(weights, modes))) {
  std::partial_sum(cumulative_.begin(), cumulative_.end(), cumulative_.begin());
}

Index ModePicker::operator()(double uniform) const {
  return std::upper_bound(cumulative_.begin(), cumulative_.end() - 1, uniform) -
         cumulative_.begin();
}

Matrix draw_latents(const Matrix& means, const Vector& weights, Index count, std::uint64_t seed,
                    kernels::Purpose purpose) {
  const ModePicker pick(weights, means.rows());
  Matrix latents(count, means.cols());
  std::vector<double> noise(means.cols());
  for (Index i = 0; i < count; ++i) {
    const Index mode = pick(kernels::draw_on_host(seed, purpose, i, noise).mode);
    for (Index a = 0; a < means.cols(); ++a) latents(i, a) = means(mode, a) + noise[a];
  }
  return latents;
}

Matrix principal_directions(Matrix points, Index count) {
  const double size = points.squaredNorm();
  points.rowwise() -= points.colwise().mean().eval();
  // The smaller of the two Gram matrices has the same non-zero eigenvalues.
  const bool few = points.rows() < points.cols();
  const Eigenpairs pairs = eigenpairs(few ? outer(points, points) : inner(points, points));
  const double noise = std::max(1e-13 * pairs.values.maxCoeff(), 1e-26 * size);
  count = std::min(count, (pairs.values.array() > noise).count());
  if (count == 0) return {};

  Matrix directions = pairs.vectors.rightCols(count).rowwise().reverse();
  if (few) directions = orthonormalize(inner(points, directions));
  for (Index j = 0; j < count; ++j) {
    if (directions.col(j).maxCoeff() < -directions.col(j).minCoeff()) directions.col(j) *= -1;
  }
  return directions;
}

}  // namespace warmstart
