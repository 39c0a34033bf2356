// A model of a user's own, written against the public headers alone.
#pragma once

#include <cmath>
#include <random>

#include "warmstart/objective.hpp"

namespace warmstart::test {

/// Sample s has the loss (x - m)' (diag(h) + a W_s) (x - m) / 2 + b z_s'x + offset, where z_s and
/// the symmetric W_s are standard normal. So the expected Hessian is diag(h), and m is stationary.
class NoisyQuadratic : public BatchObjective {
 public:
  explicit NoisyQuadratic(Vector curvatures)
      : h(std::move(curvatures)), m(Vector::Ones(h.size())) {}

  [[nodiscard]] std::vector<Block> blocks() const override { return {{"x", h.size()}}; }

  double batch_loss(const Vector& x, const Draws& batch, Vector& gradient) override {
    const Matrix noise = mean_noise(batch);
    const Vector pull = times_hessian(noise, x - m);
    gradient = pull + b * noise.col(h.size());
    return (x - m).dot(pull) / 2 + b * noise.col(h.size()).dot(x) + offset;
  }

  Vector batch_product(const Vector& /*x*/, const Vector& v, const Draws& batch) override {
    return times_hessian(mean_noise(batch), v);
  }

  Vector h, m;
  double a = 1, b = 1, offset = 1;

 private:
  /// The batch's means of W, before it is made symmetric, and of z as the last column.
  [[nodiscard]] Matrix mean_noise(const Draws& batch) const {
    std::mt19937_64 random(batch.key());
    std::normal_distribution normal(0.0, 1 / std::sqrt(batch.count));
    return Matrix::NullaryExpr(h.size(), h.size() + 1, [&] { return normal(random); });
  }

  [[nodiscard]] Vector times_hessian(const Matrix& noise, const Vector& v) const {
    const auto w = noise.leftCols(h.size());
    return h.cwiseProduct(v) + a * (w * v + w.transpose() * v) / 2;
  }
};

}  // namespace warmstart::test
