#include "host/models/mixture/score.hpp"

#include "host/models/mixture/reduction.hpp"

namespace warmstart {
namespace {

/// Of a mode's noisy latent, along its frame.
Vector noisy_variances(const Frame& frame, const Level& level) {
  return level.decay * level.decay * frame.variances.array() + level.sigma * level.sigma;
}

Matrix along_frame(const Frame& frame, const Matrix& z) {
  return inner(frame.axes, z.middleRows(frame.part.column, frame.part.width));
}

}  // namespace

Posterior::Posterior(const Model& model)
    : means_(with_both_signs(model.means, model.symmetric)),
      log_weights_(normalized_weights(model.weights, means_.rows()).array().log()) {
  if (!is_simple(model)) frames_ = frames_of(model);
}

Matrix Posterior::logits(const Matrix& z, const Level& level) const {
  const auto [a, sigma] = level;
  Matrix omega(means_.rows(), z.cols());
  if (frames_.empty()) {
    omega = a * times(means_, z);
    omega.colwise() += log_weights_ - a * a / 2 * means_.rowwise().squaredNorm();
  }
  for (Index k = 0; k < std::ssize(frames_); ++k) {
    const Frame& frame = frames_[k];
    const Vector variances = noisy_variances(frame, level);
    const Matrix offsets = along_frame(frame, z).colwise() - a * frame.mean;
    const Matrix own = z.middleRows(frame.part.column, frame.part.width) / sigma;
    omega.row(k) =
        (own.colwise().squaredNorm() - variances.cwiseInverse().transpose() * offsets.cwiseAbs2()) /
        2;
    omega.row(k).array() += log_weights_(k) - (variances.array() / (sigma * sigma)).log().sum() / 2;
  }
  return omega;
}

Matrix Posterior::weights(const Matrix& z, const Level& level) const {
  Matrix omega = logits(z, level);
  omega = (omega.rowwise() - omega.colwise().maxCoeff().eval()).array().exp().matrix();
  omega.array().rowwise() /= omega.colwise().sum().eval().array();
  return omega;
}

Matrix Posterior::clean(const Matrix& z, const Level& level) const {
  return weighted_clean(z, level, weights(z, level));
}

Matrix Posterior::clean(const Matrix& z, const Level& level,
                        const std::vector<Index>& modes) const {
  Matrix omega = Matrix::Zero(means_.rows(), z.cols());
  for (Index i = 0; i < z.cols(); ++i) omega(modes[i], i) = 1;
  return weighted_clean(z, level, omega);
}

Matrix Posterior::weighted_clean(const Matrix& z, const Level& level, const Matrix& omega) const {
  const auto [a, sigma] = level;
  if (frames_.empty()) return sigma * sigma * inner(means_, omega) + a * z;
  Matrix latents = Matrix::Zero(z.rows(), z.cols());
  for (Index k = 0; k < std::ssize(frames_); ++k) {
    const Frame& frame = frames_[k];
    Matrix own = a * frame.variances.asDiagonal() * along_frame(frame, z);
    own.colwise() += sigma * sigma * frame.mean;
    own =
        noisy_variances(frame, level).cwiseInverse().asDiagonal() * own * omega.row(k).asDiagonal();
    latents.middleRows(frame.part.column, frame.part.width) += times(frame.axes, own);
  }
  return latents;
}

}  // namespace warmstart
