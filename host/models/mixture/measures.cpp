#include "host/models/mixture/measures.hpp"

#include <algorithm>
#include <limits>

namespace warmstart {
namespace {

constexpr double kFar = std::numeric_limits<double>::infinity();

/// Between every row of a and every row of b.
Matrix squared_distances(const MatrixView& a, const MatrixView& b) {
  Matrix result = -2 * outer(a, b);
  result.colwise() += a.rowwise().squaredNorm();
  result.rowwise() += b.rowwise().squaredNorm().transpose();
  return result.cwiseMax(0);
}

/// Each mean's length and its sorted distances to the others, which no order or rotation changes.
Matrix fingerprints(const Matrix& means) {
  Matrix distances = squared_distances(means, means).cwiseSqrt();
  for (Index k = 0; k < means.rows(); ++k) {
    std::sort(distances.col(k).begin(), distances.col(k).end());
    distances(0, k) = means.row(k).norm();
  }
  return distances.transpose();
}

/// Alternates the best map for an order with the best order for a map.
double align(const Matrix& means, const Matrix& truth, std::vector<Index> order) {
  // Each new order costs up to the cube of the modes, so many modes get few.
  const double most_orders = std::max(2.0, 0x1p28 / std::pow(static_cast<double>(means.rows()), 3));
  double best = kFar;
  for (int orders = 1;; ++orders) {
    const Matrix matched = truth(order, Eigen::indexing::all);
    const Matrix mapped = times(means, polar_factor(inner(means, matched)));
    const double error = (mapped - matched).norm();
    if (!(error < best)) return best;
    best = error;
    if (orders >= most_orders) return best;
    std::vector<Index> next = cheapest_assignment(squared_distances(mapped, truth));
    if (next == order) return best;
    order = std::move(next);
  }
}

}  // namespace

/// The Hungarian method with potentials. Column n is a dummy that holds the row being added.
std::vector<Index> cheapest_assignment(const RowMatrix& cost) {
  const Index n = cost.rows();
  Vector row_price = Vector::Zero(n);
  Vector column_price = Vector::Zero(n + 1);
  std::vector<Index> owner(n + 1, -1);
  std::vector<Index> before(n + 1, n);
  for (Index row = 0; row < n; ++row) {
    std::vector<double> slack(n, kFar);
    std::vector<char> reached(n + 1, 0);
    Index column = n;
    for (owner[n] = row; owner[column] >= 0;) {
      reached[column] = 1;
      const Index from = owner[column];
      Index next = -1;
      for (Index j = 0; j < n; ++j) {
        if (reached[j] != 0) continue;
        if (const double gap = cost(from, j) - row_price(from) - column_price(j); gap < slack[j]) {
          slack[j] = gap;
          before[j] = column;
        }
        if (next < 0 || slack[j] < slack[next]) next = j;
      }
      const double rise = slack[next];
      for (Index j = 0; j <= n; ++j) {
        if (reached[j] != 0) {
          row_price(owner[j]) += rise;
          column_price(j) -= rise;
        } else {
          slack[j] -= rise;
        }
      }
      column = next;
    }
    for (; column != n; column = before[column]) owner[column] = owner[before[column]];
  }
  std::vector<Index> assignment(n);
  for (Index j = 0; j < n; ++j) assignment[owner[j]] = j;
  return assignment;
}

double means_error(const Matrix& means, const Matrix& truth, const Matrix& overlap) {
  double best = kFar;
  for (const Matrix& cost : {squared_distances(times(means, polar_factor(overlap)), truth),
                             squared_distances(fingerprints(means), fingerprints(truth))}) {
    if (cost.allFinite()) best = std::min(best, align(means, truth, cheapest_assignment(cost)));
  }
  return best / std::sqrt(static_cast<double>(means.rows()));
}

double mean_nearest_distance(const Matrix& from, const Matrix& to) {
  constexpr Index kRows = 256;
  double total = 0;
  for (Index i = 0; i < from.rows(); i += kRows) {
    const Matrix block =
        squared_distances(from.middleRows(i, std::min(kRows, from.rows() - i)), to);
    total += block.rowwise().minCoeff().cwiseSqrt().sum();
  }
  return total / static_cast<double>(from.rows());
}

}  // namespace warmstart
