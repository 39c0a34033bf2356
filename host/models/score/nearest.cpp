#include "host/models/score/nearest.hpp"

#include <algorithm>
#include <numeric>

#include "host/runtime/parallel.hpp"

namespace warmstart {
namespace {

constexpr Index kRowsAtOnce = 256;

Matrix distinct_rows(const Matrix& m) {
  std::vector<Index> order(m.rows());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](Index i, Index j) {
    return std::lexicographical_compare(m.row(i).begin(), m.row(i).end(), m.row(j).begin(),
                                        m.row(j).end());
  });
  const auto same = [&](Index i, Index j) { return m.row(i) == m.row(j); };
  order.erase(std::unique(order.begin(), order.end(), same), order.end());
  return m(order, Eigen::indexing::all);
}

}  // namespace

double mean_nearest_distance(const Matrix& from, const Matrix& to) {
  double total = 0;
  for (Index i = 0; i < from.rows(); i += kRowsAtOnce) {
    const Matrix block =
        squared_distances(from.middleRows(i, std::min(kRowsAtOnce, from.rows() - i)), to);
    total += block.rowwise().minCoeff().cwiseSqrt().sum();
  }
  return total / static_cast<double>(from.rows());
}

double memorized_share(const Matrix& samples, const Matrix& training, int threads) {
  Matrix points = distinct_rows(training);
  if (points.rows() < 2) return NAN;
  // The distances come from inner products, which would cancel far from the origin.
  const Eigen::RowVectorXd centre = points.colwise().mean();
  points.rowwise() -= centre;
  const Index rows = std::clamp<Index>((1 << 22) / points.rows(), 1, kRowsAtOnce);
  Vector counts = Vector::Zero((samples.rows() + rows - 1) / rows);
  parallel_for(static_cast<int>(counts.size()), threads, [&](Index block) {
    const Index first = block * rows;
    Matrix squares = squared_distances(
        points,
        samples.middleRows(first, std::min(rows, samples.rows() - first)).rowwise() - centre);
    for (auto column : squares.colwise()) {
      std::partial_sort(column.begin(), column.begin() + 2, column.end());
      if (9 * column(0) < column(1)) ++counts(block);
    }
  });
  return counts.sum() / static_cast<double>(samples.rows());
}

}  // namespace warmstart
