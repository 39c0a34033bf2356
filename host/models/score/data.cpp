#include "host/models/score/data.hpp"

#include <algorithm>
#include <numeric>

namespace warmstart {

ModePicker::ModePicker(const Vector& weights, Index modes)
    : cumulative_(flatten(normalized_weights(weights, modes))) {
  std::partial_sum(cumulative_.begin(), cumulative_.end(), cumulative_.begin());
}

Index ModePicker::operator()(double uniform) const {
  return std::upper_bound(cumulative_.begin(), cumulative_.end() - 1, uniform) -
         cumulative_.begin();
}

LatentLaw::LatentLaw(const Data& data) : means_(data.means) {
  if (!is_simple(data)) frames_ = frames_of(data);
}

Vector LatentLaw::draw(Index mode, const Vector& normals, double signal, double noise) const {
  Vector latent = signal * means_.row(mode).transpose();
  if (frames_.empty()) return latent + std::hypot(signal, noise) * normals;
  const Frame& frame = frames_[mode];
  const auto own = Eigen::seqN(frame.part.column, frame.part.width);
  const Vector deviations = (signal * signal * frame.variances.array() + noise * noise).sqrt();
  latent(own) += frame.axes * deviations.cwiseProduct(frame.axes.transpose() * normals(own));
  return latent;
}

Matrix draw_latents(const Data& data, Index count, std::uint64_t seed, kernels::Purpose purpose) {
  const ModePicker pick(data.weights, data.means.rows());
  const LatentLaw law(data);
  Matrix latents(count, data.means.cols());
  Vector noise(latents.cols());
  for (Index i = 0; i < count; ++i) {
    const Index mode = pick(
        kernels::draw_on_host(seed, purpose, i, {noise.data(), noise.data() + noise.size()}).mode);
    latents.row(i) = law.draw(mode, noise);
  }
  return latents;
}

Matrix training_points(const Data& data) {
  return data.latents.size() > 0 ? outer(data.latents, data.basis) : data.points;
}

}  // namespace warmstart
