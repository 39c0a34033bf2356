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

}  // namespace warmstart
