#include "host/estimate/end_search.hpp"

#include <algorithm>
#include <cmath>

namespace warmstart {
namespace {

/// Ritz vectors that are kept inside the wanted ones. They speed those up.
constexpr Index kSpareRitzVectors = 2;

}  // namespace

EndSearch::EndSearch(Task task)
    : task_(std::move(task)), dimension_(task_.excluded.rows() - task_.excluded.cols()) {
  const Index columns = std::min(capacity(task_.excluded.rows(), task_.count), dimension_ + 1);
  basis_.resize(task_.excluded.rows(), columns);
  within_.setZero(columns, columns);
  start_afresh();
}

Index EndSearch::capacity(Index size, Index count) {
  // Every step reads the whole basis twice, so a long one is worth it only for short vectors.
  return std::max(std::clamp<Index>(16'000'000 / size, 21, 97),
                  3 * (count + kSpareRitzVectors) + 1);
}

/// Returns the length that was left, or 0 if that was only rounding. Adds the parts that it takes
/// out to `along`.
double EndSearch::orthonormalize_next(Eigen::Ref<Vector> along) {
  auto next = basis_.col(used_);
  const auto known = basis_.leftCols(used_);
  double before = next.norm();
  for (int pass = 0; pass < 3 && before > 1e-30; ++pass) {
    const Vector parts = known.transpose() * next;
    next.noalias() -= known * parts;
    along += parts;
    if (task_.excluded.cols() > 0) next = without(task_.excluded, next);
    const double length = next.norm();
    if (length > 0.7 * before) {
      next *= 1 / length;
      return length;
    }
    before = length;
  }
  return 0;
}

void EndSearch::start_afresh() {
  basis_.col(used_) = task_.random_vector();
  Vector unused = Vector::Zero(used_);
  orthonormalize_next(unused);
}

void EndSearch::step() {
  if (used_ + 1 == basis_.cols()) restart();
  const Index last = used_;
  const Vector product = task_.apply(basis_.col(last));
  ++used_;

  // With the two large parts gone, one pass over the basis is mostly enough.
  Vector along = Vector::Zero(used_);
  const Index before = std::max<Index>(last - 1, 0);
  along(before) = within_(last, before);
  along(last) = basis_.col(last).dot(product) / task_.norm;
  basis_.col(used_) = (1 / task_.norm) * product - along(last) * basis_.col(last) -
                      (last > 0 ? along(before) : 0.0) * basis_.col(before);
  const double link = exhausted() ? 0 : orthonormalize_next(along);
  if (link == 0 && !exhausted()) start_afresh();
  within_(last, last) = along(last);
  within_(used_, last) = link;
  log_links_ += std::log(link);

  ritz_ = eigenpairs(within_.topLeftCorner(used_, used_));
  residuals_ = link * ritz_.vectors.row(last).transpose();
}

void EndSearch::restart() {
  const Index each = std::max(task_.count + kSpareRitzVectors, used_ / 4);
  const Index kept = 2 * each;
  const Matrix turn = beside(ritz_.vectors.leftCols(each), ritz_.vectors.rightCols(each));
  constexpr Index kRows = 2048;  // in place, a strip at a time
  for (Index row = 0; row < basis_.rows(); row += kRows) {
    auto strip = basis_.middleRows(row, std::min(kRows, basis_.rows() - row));
    strip.leftCols(kept) = times(strip.leftCols(used_), turn);
    strip.col(kept) = strip.col(used_);
  }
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
      task_.progress(std::log(residual) / std::log(target));
    }
    step();
  }
}

/// The next vector is p(H) times the start, where p has the dropped and the present Ritz values as
/// its roots. So an eigenvector of eigenvalue x, with weight w in the start, has the weight
/// w p(x)^2 (1 + sum residual_i^2 / (x - value_i)^2) in the basis, which cannot exceed 1. That
/// factor only grows further out. This returns its logarithm, as a share of what would make w
/// smaller than a random start has it one time in 200.
double EndSearch::evidence(double x) const {
  if (std::isinf(log_links_)) return 1;  // the start lies in the span of known eigenvectors
  const Eigen::ArrayXd gaps = (ritz_.values.array() - x).abs();
  double log_p = gaps.log().sum() - log_links_;
  for (const double value : dropped_) log_p += std::log(std::abs(value - x));
  const double least_weight = 4e-5 / static_cast<double>(dimension_);
  return (2 * log_p + std::log1p((residuals_.array() / gaps).square().sum())) /
         -std::log(least_weight);
}

bool EndSearch::rules_out(double sign, double bound, Index most_products) {
  for (Index taken = 0; outermost(sign) >= bound; ++taken) {
    const double share = evidence(sign * bound / task_.norm);
    if (share >= 1) return true;
    if (taken >= most_products) break;
    task_.progress(share);
    step();
  }
  return false;
}

double EndSearch::outermost(double sign) const {
  return sign * task_.norm * ritz_.values(place(sign, 0));
}

Matrix EndSearch::vectors(double sign, Index first, Index count) const {
  Matrix turn(used_, count);
  for (Index j = 0; j < count; ++j) turn.col(j) = ritz_.vectors.col(place(sign, first + j));
  return times(basis_.leftCols(used_), turn);
}

}  // namespace warmstart
