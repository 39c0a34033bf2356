#include "host/finetune/linear.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace warmstart::finetune {
namespace {

/// z = log(|limit| / |source|) at depth L. Over the source's norm, p is the fit's, and a and q are
/// those of the source's seen and unseen parts. Then q^2 exp(-2z/L) + p^2 exp(-2z) = 1. That is
/// written with expm1, since at a great depth the first term differs from q^2 by less than
/// rounding.
double log_norm_ratio(double p, double a, double q, double depth) {
  const double log_q = a < 0.5 ? std::log1p(-a * a) / 2 : std::log(q);
  if (p == 0) return depth * log_q;
  constexpr double kHalf = std::numbers::ln2 / 2;
  double low = std::max(std::log(p), depth * log_q);
  double high = std::max(std::log(p) + kHalf, depth * (log_q + kHalf));
  for (double z = (low + high) / 2; low < z && z < high; z = (low + high) / 2) {
    const double excess =
        q * q * std::expm1(-2 * z / depth) - a * a + std::exp(2 * (std::log(p) - z));
    (excess > 0 ? low : high) = z;
  }
  return low;
}

Vector rank_bounds(const Covariance& sigma, const Vector& difference, double error) {
  const Vector parts = sigma.to_eigenbasis(difference).cwiseAbs2();
  const Vector& values = sigma.values();
  Vector bounds(sigma.rank());
  // Summed from the bottom, so that a small tail is not lost to cancellation.
  double tail = parts.tail(parts.size() - bounds.size()).sum();
  if (parts.size() < sigma.dim()) tail += std::max(0.0, difference.squaredNorm() - parts.sum());
  for (Index k = bounds.size() - 1; k >= 0; tail += parts(k--)) bounds(k) = 2 * error * tail;
  double head = 0;
  for (Index k = 0; k < bounds.size(); ++k) {
    head += parts(k);
    bounds(k) += 2 * error * std::pow(error / values(k), 2) * head;
  }
  return bounds;
}

}  // namespace

Fit::Fit(const Sample& sample)
    : basis(sample.x.cols(), 0), predictor(Vector::Zero(sample.x.cols())) {
  if (sample.x.size() == 0) return;
  const Svd parts = svd(sample.x);
  const Index rank = (parts.values.array() > kNegligible * parts.values(0)).count();
  basis = parts.v.leftCols(rank);
  singular = parts.values.head(rank);
  predictor = basis * (parts.u.leftCols(rank).transpose() * sample.y).cwiseQuotient(singular);
}

bool stalls(const Fit& fit, const Vector& source) {
  const auto along_source = [unit = source.stableNormalized()](const Vector& v) {
    return (v - unit.dot(v) * unit).blueNorm() <= kNegligible * v.blueNorm();
  };
  const Vector pull =
      fit.basis * fit.singular.cwiseAbs2().cwiseProduct(fit.basis.transpose() * source);
  return fit.predictor.dot(source) < 0 && along_source(fit.predictor) && along_source(pull);
}

std::optional<Vector> flow_limit(const Fit& fit, const Vector& source, double depth) {
  const Vector unseen = fit.unseen(source);
  if (depth == 1) return fit.predictor + unseen;
  if (stalls(fit, source)) return Vector::Zero(source.size());
  const double norm = source.blueNorm();
  const double p = fit.predictor.blueNorm() / norm;
  const double a = fit.seen(source).blueNorm() / norm;
  const double q = unseen.blueNorm() / norm;
  if (q <= kNegligible) return fit.predictor;
  if (a <= kNegligible && p <= kNegligible) return source;  // it fits already
  if (depth == kInfiniteDepth) {
    if (a <= kNegligible) return std::nullopt;
    return fit.predictor + p / a * unseen;
  }
  return fit.predictor + std::exp(log_norm_ratio(p, a, q, depth) * (1 - 1 / depth)) * unseen;
}

double frozen_scale(const Sample& sample, const Vector& source, double free_layers) {
  const Vector outputs = sample.x * source;
  if (outputs.blueNorm() <= kNegligible * sample.x.blueNorm() * source.blueNorm()) return 1;
  const double best = outputs.dot(sample.y) / outputs.squaredNorm();
  return free_layers == 1 ? best : std::max(best, 0.0);
}

Ridge::Ridge(const Sample& sample, const Fit& fit, const Vector& source,
             std::optional<double> given)
    : penalty(given.value_or(0)) {
  const Matrix u = times(sample.x, fit.basis) * fit.singular.cwiseInverse().asDiagonal();
  const Vector residuals = sample.y - sample.x * source;
  const Vector along = u.transpose() * residuals;
  const Eigen::ArrayXd squares = fit.singular.array().square();
  if (!given && u.cols() > 0) {
    // Leaving a row out divides its residual by 1 less its leverage.
    const Matrix shares = u.cwiseAbs2();
    const double beyond = u.rows() > u.cols() ? 1 : 0;  // else these two are only rounding
    const Vector unfitted = beyond * (residuals - u * along);
    const Vector slack = beyond * (1 - shares.rowwise().sum().array()).max(0);
    double least = INFINITY;
    for (int quarter = -40; quarter <= 12; ++quarter) {
      const double tried = squares(0) * std::pow(10, quarter / 4.0);
      const Vector left = tried / (squares + tried);
      const double error =
          (unfitted + u * left.cwiseProduct(along)).cwiseQuotient(slack + shares * left).norm();
      if (!(error < least * (1 - kNegligible))) continue;
      least = error;
      penalty = tried;
    }
  }
  predictor =
      source + fit.basis * (fit.singular.array() / (squares + penalty) * along.array()).matrix();
}

RankBounds::RankBounds(const Covariance& sigma, const Vector& difference, double error, double g)
    : error(error),
      g(g),
      simple(error * difference.squaredNorm()),
      by_rank(rank_bounds(sigma, difference, error)),
      by_rank_with_g(rank_bounds(sigma, difference, g)) {
  if (by_rank.size() == 0) return;
  best = by_rank.minCoeff(&best_rank);
  ++best_rank;
  best_with_g = by_rank_with_g.minCoeff();
}

double Concentration::g(const Covariance& sigma, Index count) const {
  const double top = sigma.values()(0);
  if (top == 0) return 0;
  const double ratio = std::max(sigma.values().sum() / top, delta) / static_cast<double>(count);
  return c * top * std::max(std::sqrt(ratio), ratio);
}

std::optional<DepthBounds> depth_bounds(const Fit& fit, const Vector& source, const Vector& target,
                                        double variance) {
  const double share = static_cast<double>(fit.basis.cols()) / static_cast<double>(source.size());
  if (share == 0 || share == 1 || source.isZero(0) || target.isZero(0)) return std::nullopt;
  const Vector turn = target.stableNormalized() - source.stableNormalized();
  const auto deviation = [](const Vector& part, const Vector& whole, double expected) {
    return std::abs(part.blueNorm() / (whole.blueNorm() * std::sqrt(expected)) - 1);
  };
  const double epsilon = std::max(
      {deviation(fit.seen(source), source, share), deviation(fit.seen(target), target, share),
       deviation(fit.unseen(source), source, 1 - share),
       turn.norm() > kNegligible ? deviation(fit.unseen(turn), turn, 1 - share) : 0});
  if (!(epsilon < 1)) return std::nullopt;
  const double direction = (1 + epsilon) * turn.norm();
  const double zeta = 2 * epsilon * (1 + epsilon) / (1 - epsilon);
  const double scale = variance * (1 - share) * target.squaredNorm();
  const double mean = variance * (1 - share) * (target - source).squaredNorm();
  return DepthBounds{epsilon, scale * (direction * direction + zeta * zeta),
                     scale * std::pow(direction + zeta, 2), std::pow(1 + epsilon, 2) * mean, mean};
}

}  // namespace warmstart::finetune
