#include "host/models/score/frames.hpp"

#include <algorithm>

namespace warmstart {

Frame::Frame(const Part& place, const Vector& own_mean, Matrix own_factor)
    : part(place),
      factor(std::move(own_factor)),
      axes(Matrix::Identity(part.width, part.width)),
      variances(Vector::Ones(part.width)) {
  if (factor.cols() != part.width || factor != axes) {
    const Svd parts = svd(factor);
    axes = parts.u.cols() < part.width ? beside(parts.u, complement(parts.u)) : parts.u;
    variances << parts.values.cwiseAbs2(), Vector::Zero(part.width - parts.values.size());
  }
  mean = axes.transpose() * own_mean;
}

int widest(const std::vector<Frame>& frames) {
  Index most = 0;
  for (const Frame& frame : frames) most = std::max(most, frame.part.width);
  return static_cast<int>(most);
}

kernels::Mixture packed(const std::vector<Frame>& frames, const Vector& weights) {
  const Index w = widest(frames);
  const Index latent = frames.back().part.column + frames.back().part.width;
  const std::size_t modes = frames.size();
  kernels::Mixture mixture{.means = std::vector<double>(modes * w),
                           .weights = flatten(normalized_weights(weights, std::ssize(frames))),
                           .frames = std::vector<double>(modes * w * w),
                           .variances = std::vector<double>(modes * w)};
  for (Index k = 0; const Frame& frame : frames) {
    const Index own = frame.part.width;
    const Index window = std::min(frame.part.column, latent - w);
    mixture.windows.push_back(static_cast<double>(window));
    Vector::Map(&mixture.means[k * w], own) = frame.mean;
    Vector::Map(&mixture.variances[k * w], own) = frame.variances;
    RowMatrix::Map(&mixture.frames[k * w * w], w, w)
        .block(frame.part.column - window, 0, own, own) = frame.axes;
    ++k;
  }
  return mixture;
}

Vector normalized_weights(const Vector& weights, Index modes) {
  const Vector scaled = weights.size() > 0 ? Vector(weights / weights.maxCoeff())  // no overflow
                                           : Vector::Ones(modes);
  return scaled / scaled.sum();
}

kernels::Mixture packed(const Matrix& means, const Vector& weights) {
  return {flatten(means), flatten(normalized_weights(weights, means.rows()))};
}

}  // namespace warmstart
