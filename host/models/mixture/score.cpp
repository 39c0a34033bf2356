#include "host/models/mixture/score.hpp"

#include "host/bad_input.hpp"
#include "host/models/mixture/reduction.hpp"
#include "host/models/mixture/validate.hpp"

namespace warmstart {

Posterior::Posterior(const Model& model)
    : means_(with_both_signs(model.means, model.symmetric)),
      log_weights_(normalized_weights(model.weights, means_.rows()).array().log()) {}

Matrix Posterior::mean(const Matrix& z, double decay) const {
  Matrix omega = decay * times(means_, z);
  omega.colwise() += log_weights_ - decay * decay / 2 * means_.rowwise().squaredNorm();
  omega = (omega.rowwise() - omega.colwise().maxCoeff().eval()).array().exp().matrix();
  omega.array().rowwise() /= omega.colwise().sum().eval().array();
  return inner(means_, omega);
}

/// s = V (a m + (a / sigma)^2 z) - x / sigma^2, where m is the posterior's mean.
Matrix model_score(const Model& model, const Vector& center, const Matrix& x, const Vector& t) {
  validate_model(model);
  if (x.cols() != model.basis.rows()) {
    throw bad_input("x has {} columns; give one point of dimension {} a row", x.cols(),
                    model.basis.rows());
  }
  if (t.size() != 1 && t.size() != x.rows())
    throw bad_input("t has {} entries; give one time, or one for each of the {} rows of x",
                    t.size(), x.rows());
  if (!x.allFinite()) throw bad_input("x holds NaN or an infinity; give finite points");
  if (!t.allFinite() || (t.array() <= 0).any()) throw bad_input("t must be finite and above 0");

  constexpr Index kRows = 1024;
  const Posterior posterior(model);
  Matrix scores(x.rows(), x.cols());
  for (Index first = 0, rows = 0; first < x.rows(); first += rows) {
    rows = t.size() == 1 ? std::min(kRows, x.rows() - first) : 1;
    const auto [a, sigma] = Level::at(t(t.size() == 1 ? 0 : first));
    Matrix y = x.middleRows(first, rows).transpose();
    if (center.size() > 0) y.colwise() -= a * center;
    const Matrix z = inner(model.basis, y);
    const Matrix g = a * posterior.mean(z, a) + std::pow(a / sigma, 2) * z;
    scores.middleRows(first, rows) = (times(model.basis, g) - y / (sigma * sigma)).transpose();
  }
  if (!scores.allFinite())
    throw std::runtime_error("the score overflows; scale x down, or raise t");
  return scores;
}

}  // namespace warmstart
