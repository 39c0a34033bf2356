#include "host/estimate/end_search.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace warmstart {
namespace {

/// Ritz vectors that are kept inside the wanted ones. They speed those up.
constexpr Index kSpareRitzVectors = 2;

/// Gram-Schmidt is repeated if it leaves less than this share of a vector's length.
constexpr double kLeastKept = 0.7;

/// A vector shorter than this, on the scale of H, is only rounding.
constexpr double kVanished = 1e-30;

/// A random unit vector has less than this squared length along a given direction with this chance.
double rare_weight(Index dimension, double chance) {
  return std::numbers::pi / 2 * chance * chance / static_cast<double>(dimension);
}

}  // namespace

Index EndSearch::capacity(Index size, Index count) {
  // Every step reads the whole basis, so a long one is worth it only for short vectors.
  return std::max(std::clamp<Index>(16'000'000 / size, 21, 97),
                  3 * (count + kSpareRitzVectors) + 1);
}

/// The next vector starts as this combination, and is made orthonormal to the rest. Returns the
/// length that was left of it, or 0 if that was only rounding.
double EndSearch::orthonormalize_next(Vector weights) {
  const Vector itself = Vector::Unit(used_ + 1, used_);
  for (int pass = 0; pass < 3; ++pass, weights = itself) {
    const Vector parts = space_.combine(weights, used_ + 1);
    const double before = std::sqrt(parts(used_));
    if (!(before > kVanished)) break;
    weights = (parts.array().abs() > task_.slack * before).select(-parts, 0);
    weights(used_) = 1;
    const double length = std::sqrt(space_.combine(weights, 1)(0));
    if (length > kLeastKept * before) {
      space_.combine(itself / length, 0);
      return length;
    }
  }
  return 0;
}

EndSearch::EndSearch(VectorSpace& space, Task task)
    : space_(space),
      task_(std::move(task)),
      within_(Matrix::Zero(space.capacity(), space.capacity())) {
  start_afresh();
}

void EndSearch::report(double share) const {
  if (task_.progress) task_.progress(share);
}

void EndSearch::start_afresh() {
  space_.draw(used_);
  orthonormalize_next(Vector::Unit(used_ + 1, used_));
}

void EndSearch::step() {
  if (exhausted()) return;
  if (used_ + 1 == space_.capacity()) restart();
  const Index last = used_++;
  within_(last, last) = space_.multiply(last) / task_.norm;

  // The parts that are known go first, so that one pass over the basis is mostly enough.
  Vector weights = -within_.row(last).head(used_ + 1);
  weights(used_) = 1 / task_.norm;
  const double beta = exhausted() ? 0 : orthonormalize_next(weights);
  if (beta == 0 && !exhausted()) start_afresh();
  within_(used_, last) = beta;
  log_betas_ += std::log(beta);

  ritz_ = eigenpairs(within_.topLeftCorner(used_, used_));
  residuals_ = beta * ritz_.vectors.row(last).transpose();
}

void EndSearch::restart() {
  const Index each = std::max(task_.count + kSpareRitzVectors, used_ / 4);
  const Index kept = 2 * each;
  Matrix weights = Matrix::Zero(used_ + 1, kept + 1);
  weights.topLeftCorner(used_, kept) =
      beside(ritz_.vectors.leftCols(each), ritz_.vectors.rightCols(each));
  weights(used_, kept) = 1;
  space_.turn(weights);
  for (const double value : ritz_.values.segment(each, used_ - kept)) dropped_.push_back(value);
  within_.setZero();
  within_.diagonal().head(kept) << ritz_.values.head(each), ritz_.values.tail(each);
  within_.row(kept).head(kept) << residuals_.head(each).transpose(),
      residuals_.tail(each).transpose();
  used_ = kept;
}

void EndSearch::settle(double sign, double tolerance, Index most_products) {
  const double target = tolerance / task_.norm;
  for (Index taken = 0; !exhausted(); ++taken) {
    if (used_ >= task_.count + kSpareRitzVectors) {
      const double residual =
          (sign > 0 ? residuals_.head(task_.count) : residuals_.tail(task_.count))
              .lpNorm<Eigen::Infinity>();
      if (residual <= target || taken >= most_products) return;
      report(std::log(residual) / std::log(target));
    }
    step();
  }
}

/// The next vector is p(H) times the start, where p has the dropped and the present Ritz values as
/// its roots. So an eigenvector of eigenvalue x, with weight w in the start, has the weight
/// w p(x)^2 (1 + sum residual_i^2 / (x - value_i)^2) in the basis, which cannot exceed 1. That
/// factor only grows further out. This returns its logarithm, as a share of what would make w
/// smaller than a random start has it but for the chance of a miss.
double EndSearch::evidence(double x) const {
  if (std::isinf(log_betas_)) return 1;  // the start lies in the span of known eigenvectors
  const Eigen::ArrayXd gaps = (ritz_.values.array() - x).abs();
  double log_p = gaps.log().sum() - log_betas_;
  for (const double value : dropped_) log_p += std::log(std::abs(value - x));
  return (2 * log_p + std::log1p((residuals_.array() / gaps).square().sum())) /
         -std::log(rare_weight(space_.dimension(), task_.miss));
}

bool EndSearch::rules_out(double sign, double bound, Index most_products) {
  for (Index taken = 0; outermost(sign) >= bound; ++taken) {
    const double share = evidence(sign * bound / task_.norm);
    if (share >= 1) return true;
    if (taken >= most_products) break;
    report(share);
    step();
  }
  return false;
}

double EndSearch::outermost(double sign, Index rank) const {
  return sign * task_.norm * ritz_.values(place(sign, rank));
}

double EndSearch::residual(double sign) const {
  return task_.norm * std::abs(residuals_(place(sign, 0)));
}

Matrix EndSearch::weights(double sign, Index first, Index count) const {
  Matrix found(used_, count);
  for (Index j = 0; j < count; ++j) found.col(j) = ritz_.vectors.col(place(sign, first + j));
  return found;
}

}  // namespace warmstart
