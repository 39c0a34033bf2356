#include "host/estimate/end_search.hpp"

#include <algorithm>
#include <cmath>

#include "host/runtime/parallel.hpp"

namespace warmstart {
namespace {

/// Ritz vectors that are kept inside the wanted ones. They speed those up.
constexpr Index kSpareRitzVectors = 2;

constexpr Index kStripRows = 4096;
constexpr Index kStripsInTask = 16;

}  // namespace

Index EndSearch::capacity(Index size, Index count) {
  // Every step reads the whole basis, so a long one is worth it only for short vectors.
  return std::max(std::clamp<Index>(16'000'000 / size, 21, 97),
                  3 * (count + kSpareRitzVectors) + 1);
}

/// Calls visit(rows of the basis, first row, sums) on strips that fit the cache. The sums are added
/// in an order that no thread count changes.
template <class Visit>
Vector EndSearch::over_strips(Index sums, const Visit& visit) {
  constexpr Index kRows = kStripRows * kStripsInTask;
  const Index size = basis_.rows();
  Matrix parts = Matrix::Zero(sums, (size + kRows - 1) / kRows);
  const auto tasks = static_cast<int>(parts.cols());
  parallel_for(tasks, task_.threads, [&](int task) {
    Vector own = Vector::Zero(sums);
    for (Index row = task * kRows; row < std::min(size, (task + 1) * kRows); row += kStripRows)
      visit(basis_.middleRows(row, std::min(kStripRows, size - row)), row, own);
    parts.col(task) = own;
  });
  return parts.rowwise().sum();
}

/// fill(strip, first row) writes the next vector, which this then makes orthonormal to the rest.
/// Returns the length that was left of it, or 0 if that was only rounding.
template <class Fill>
double EndSearch::set_next(const Fill& fill) {
  auto next = basis_.col(used_);
  for (int pass = 0; pass < 3; ++pass) {
    const Vector parts = over_strips(used_ + 1, [&](auto strip, Index row, Vector& sums) {
      if (pass == 0) fill(strip, row);
      sums += strip.leftCols(used_ + 1).transpose() * strip.col(used_);
    });
    const double before = std::sqrt(parts(used_));
    if (!(before > 1e-30)) break;
    double length = std::sqrt(over_strips(1, [&](auto strip, Index /*row*/, Vector& sums) {
      for (Index j = 0; j < used_; ++j) {
        if (std::abs(parts(j)) > task_.slack * before) strip.col(used_) -= parts(j) * strip.col(j);
      }
      sums(0) += strip.col(used_).squaredNorm();
    })(0));
    if (task_.excluded.cols() > 0) {
      next = without(task_.excluded, next);
      length = next.norm();
    }
    if (length > 0.7 * before) {
      current_.resize(next.size());
      over_strips(0, [&](auto strip, Index row, Vector& /*sums*/) {
        current_.segment(row, strip.rows()) = strip.col(used_) *= 1 / length;
      });
      return length;
    }
  }
  return 0;
}

EndSearch::EndSearch(Task task)
    : task_(std::move(task)), dimension_(task_.excluded.rows() - task_.excluded.cols()) {
  const Index columns = std::min(capacity(task_.excluded.rows(), task_.count), dimension_ + 1);
  basis_.resize(task_.excluded.rows(), columns);
  within_.setZero(columns, columns);
  start_afresh();
}

void EndSearch::start_afresh() {
  const Vector start = task_.random_vector();
  set_next([&](auto strip, Index row) { strip.col(used_) = start.segment(row, strip.rows()); });
}

void EndSearch::step() {
  if (used_ + 1 == basis_.cols()) restart();
  const Index last = used_++;
  const Vector product = task_.apply(current_);
  within_(last, last) =
      over_strips(1,
                  [&](auto strip, Index row, Vector& sums) {
                    sums(0) +=
                        current_.segment(row, strip.rows()).dot(product.segment(row, strip.rows()));
                  })(0) /
      task_.norm;

  // The parts that are known go first, so that one pass over the basis is mostly enough.
  const auto unknown_part = [&](auto strip, Index row) {
    strip.col(used_) = (1 / task_.norm) * product.segment(row, strip.rows());
    for (Index j = 0; j < used_; ++j) {
      if (within_(last, j) != 0) strip.col(used_) -= within_(last, j) * strip.col(j);
    }
  };
  const double link = exhausted() ? 0 : set_next(unknown_part);
  if (link == 0 && !exhausted()) start_afresh();
  within_(used_, last) = link;
  log_links_ += std::log(link);

  ritz_ = eigenpairs(within_.topLeftCorner(used_, used_));
  residuals_ = link * ritz_.vectors.row(last).transpose();
}

void EndSearch::restart() {
  const Index each = std::max(task_.count + kSpareRitzVectors, used_ / 4);
  const Index kept = 2 * each;
  const Matrix turn = beside(ritz_.vectors.leftCols(each), ritz_.vectors.rightCols(each));
  over_strips(0, [&](auto strip, Index /*row*/, Vector& /*sums*/) {
    strip.leftCols(kept) = times(strip.leftCols(used_), turn);
    strip.col(kept) = strip.col(used_);
  });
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
  return (2 * log_p + std::log1p((residuals_.array() / gaps).square().sum())) /
         -std::log(rare_weight(dimension_));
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
  Matrix found = count == 1 ? Matrix(basis_.leftCols(used_) * turn.col(0))
                            : times(basis_.leftCols(used_), turn);
  found.colwise().normalize();  // the basis is orthonormal only to within the slack
  return found;
}

}  // namespace warmstart
