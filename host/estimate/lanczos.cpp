#include "host/estimate/lanczos.hpp"

#include "host/numerics/random.hpp"
#include "host/runtime/parallel.hpp"

namespace warmstart {
namespace {

constexpr Index kMostSolvedWhole = 128;

double larger_end(const EndSearch& search) {
  return -std::min(search.outermost(1), search.outermost(-1));
}

/// The outermost pairs, once `refine` has taken a search on from its first steps.
Eigenpairs search_ends(const Operator& apply, const Matrix& excluded,
                       const std::function<void(EndSearch&)>& refine) {
  const Operator finite = [&](const Vector& v) {
    Vector product = apply(v);
    if (!product.allFinite()) product.setZero();
    return product;
  };
  if (excluded.cols() >= excluded.rows())
    return {Vector::Zero(2), Matrix::Zero(excluded.rows(), 2)};
  std::uint64_t drawn = 0;
  const auto random_vector = [&]() -> Vector {
    return random_normal(1, excluded.rows(), 0, kernels::Purpose::kDirections, ++drawn).transpose();
  };
  const double scale = finite(without(excluded, random_vector()).normalized()).blueNorm();
  HostSpace space(finite, excluded, 1, random_vector);
  EndSearch search(space, {.norm = scale > 0 ? scale : 1});
  search.settle(1, INFINITY, 0);
  refine(search);
  return {Vector{{search.outermost(1), -search.outermost(-1)}},
          space.vectors(beside(search.weights(1, 0, 1), search.weights(-1, 0, 1)))};
}

}  // namespace

HostSpace::HostSpace(Operator apply, const Matrix& excluded, Index count,
                     std::function<Vector()> random_vector, int threads)
    : apply_(std::move(apply)),
      excluded_(excluded),
      random_vector_(std::move(random_vector)),
      threads_(threads),
      basis_(excluded.rows(), std::min(EndSearch::capacity(excluded.rows(), count),
                                       excluded.rows() - excluded.cols() + 1)) {}

/// Calls visit(rows of the basis, first row, sums) on strips that fit the cache. The sums are added
/// in an order that no thread count changes.
Vector HostSpace::over_strips(Index sums, const std::function<void(Strip, Index, Vector&)>& visit) {
  constexpr Index kStripRows = 4096;
  constexpr Index kTaskRows = 16 * kStripRows;
  const Index size = basis_.rows();
  Matrix parts = Matrix::Zero(sums, (size + kTaskRows - 1) / kTaskRows);
  parallel_for(static_cast<int>(parts.cols()), threads_, [&](int task) {
    Vector own = Vector::Zero(sums);
    for (Index row = task * kTaskRows; row < std::min(size, (task + 1) * kTaskRows);
         row += kStripRows)
      visit(basis_.middleRows(row, std::min(kStripRows, size - row)), row, own);
    parts.col(task) = own;
  });
  return parts.rowwise().sum();
}

void HostSpace::draw(Index k) { basis_.col(k) = random_vector_(); }

double HostSpace::multiply(Index k) {
  argument_.resize(basis_.rows());
  over_strips(0, [&](const Strip& strip, Index row, Vector& /*sums*/) {
    argument_.segment(row, strip.rows()) = strip.col(k);
  });
  const Vector product = apply_(argument_);
  return over_strips(1, [&](Strip strip, Index row, Vector& sums) {
    strip.col(k + 1) = product.segment(row, strip.rows());
    sums(0) += strip.col(k).dot(strip.col(k + 1));
  })(0);
}

Vector HostSpace::combine(const Vector& weights, Index products) {
  const Index k = weights.size() - 1;
  const auto add_up = [&](Strip strip, Index /*row*/, Vector& /*sums*/) {
    strip.col(k) *= weights(k);
    for (Index j = 0; j < k; ++j) {
      if (weights(j) != 0) strip.col(k) += weights(j) * strip.col(j);
    }
  };
  // Rounding would bring the excluded directions back, so they are taken out each time.
  const bool confined = excluded_.cols() > 0 && products > 0;
  if (confined) {
    over_strips(0, add_up);
    basis_.col(k) = without(excluded_, basis_.col(k));
  }
  return over_strips(products, [&](const Strip& strip, Index row, Vector& sums) {
    if (!confined) add_up(strip, row, sums);
    for (Index j = 0; j < products; ++j)
      sums(j) += strip.col(k + 1 - products + j).dot(strip.col(k));
  });
}

void HostSpace::turn(const Matrix& weights) {
  over_strips(0, [&](Strip strip, Index /*row*/, Vector& /*sums*/) {
    strip.leftCols(weights.cols()) = times(strip.leftCols(weights.rows()), weights);
  });
}

Matrix HostSpace::vectors(const Matrix& weights) const {
  Matrix found = times(basis_.leftCols(weights.rows()), weights);
  found.colwise().normalize();  // the basis is orthonormal only to within the search's slack
  return found;
}

Eigenpairs both_ends(const Operator& apply, const Matrix& excluded, double sign, double tolerance,
                     Index most_products) {
  return search_ends(apply, excluded, [&](EndSearch& search) {
    search.settle(sign, tolerance * larger_end(search), most_products);
  });
}

double symmetric_norm(Index size, const Operator& apply) {
  // A Ritz value's error goes as the square of its residual.
  constexpr double kResidual = 1e-7;
  constexpr Index kMostProducts = 600;
  if (size <= kMostSolvedWhole) {
    Matrix whole(size, size);
    for (Index j = 0; j < size; ++j) whole.col(j) = apply(Vector::Unit(size, j));
    return symmetric_norm(whole);
  }
  const auto refine = [](EndSearch& search) {
    // Once both ends are known roughly, one that is below kRival of the other is not the norm.
    constexpr double kRoughResidual = 1e-2;
    constexpr double kRival = 0.8;
    for (const double end : {1.0, -1.0})
      search.settle(end, kRoughResidual * larger_end(search), kMostProducts);
    for (const double end : {1.0, -1.0}) {
      if (-search.outermost(end) > kRival * larger_end(search))
        search.settle(end, kResidual * larger_end(search), kMostProducts);
    }
  };
  return search_ends(apply, Matrix(size, 0), refine).values.cwiseAbs().maxCoeff();
}

double symmetric_norm(const Matrix& m) {
  if (m.rows() <= kMostSolvedWhole) return eigenvalues(m).cwiseAbs().maxCoeff();
  return symmetric_norm(m.rows(), [&](const Vector& v) -> Vector { return m * v; });
}

}  // namespace warmstart
