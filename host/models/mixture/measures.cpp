#include "host/models/mixture/measures.hpp"

#include <algorithm>
#include <limits>
#include <numbers>

namespace warmstart {
namespace {

constexpr double kFar = std::numeric_limits<double>::infinity();

double projector_distance(const Matrix& a, const Matrix& b) {
  // Gram matrices of the columns would be cheaper, and would cancel near the minimum.
  if (a.rows() <= a.cols() + b.cols()) return (outer(a, a) - outer(b, b)).norm();
  Data data;
  data.basis = b;
  const Matrix span = relevant_span(a, data);
  return projector_distance(inner(span, a), inner(span, b));
}

/// As many as the narrower has columns. Sines keep the small ones accurate, and a direction that a
/// basis lacks is at 90 degrees.
Vector angles_between(const Matrix& a, const Matrix& b) {
  constexpr double kFlat = 1e-12;
  Matrix narrow = column_space(a, kFlat);
  Matrix wide = column_space(b, kFlat);
  if (narrow.cols() > wide.cols()) narrow.swap(wide);
  const Matrix overlap = inner(wide, narrow);
  const Vector cosines = svd(overlap).values;
  const Vector sines = svd(narrow - times(wide, overlap)).values.reverse();
  Vector angles = Vector::Constant(std::min(a.cols(), b.cols()), 90);
  for (Index i = 0; i < cosines.size(); ++i)
    angles(i) = std::atan2(sines(i), cosines(i)) * 180 / std::numbers::pi;
  return angles;
}

double squared_cosines(const Vector& degrees) {
  return (degrees.array() * std::numbers::pi / 180).cos().square().sum();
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

Vector principal_angles(const Matrix& basis, const SampledProblem& sampled) {
  if (sampled.data_basis.size() == 0 || !basis.allFinite()) return {};
  const std::vector<Part>& own = sampled.parts;
  const std::vector<Part>& true_parts = sampled.data_parts;
  const auto between = [&](Index i, Index j) -> Vector {
    if (i >= std::ssize(own) || j >= std::ssize(true_parts)) return {};
    return angles_between(
        basis.middleCols(own[i].column, own[i].width),
        sampled.given_basis.middleCols(true_parts[j].column, true_parts[j].width));
  };
  const Index count = std::max(std::ssize(own), std::ssize(true_parts));
  const std::vector<Index> match = cheapest_assignment(RowMatrix::NullaryExpr(
      count, count, [&](Index i, Index j) { return -squared_cosines(between(i, j)); }));
  std::vector<double> angles;
  for (Index i = 0; i < std::ssize(own); ++i)
    std::ranges::copy(between(i, match[i]), std::back_inserter(angles));
  return Vector::Map(angles.data(), std::ssize(angles));
}

void order_as(const Data& data, TrainResult& result) {
  Model& model = result.model;
  if (model.subspaces.size() < 2 || data.means.size() == 0) return;
  const std::vector<Part> own = parts_of(model);
  const std::vector<Part> true_parts = parts_of(data);
  const auto cost = [&](Index place, Index i) {
    constexpr double kForbidden = 1e6;
    if (own[place].width != own[i].width || own[place].modes != own[i].modes) return kForbidden;
    if (place >= std::ssize(true_parts)) return 0.0;
    return -squared_cosines(
        angles_between(piece_of(model, own[i]).basis, piece_of(data, true_parts[place]).basis));
  };
  std::vector<Piece> pieces;
  std::vector<Index> columns;
  for (const Index i :
       cheapest_assignment(RowMatrix::NullaryExpr(std::ssize(own), std::ssize(own), cost))) {
    pieces.push_back(piece_of(model, own[i]));
    for (Index a = 0; a < own[i].width; ++a) columns.push_back(own[i].column + a);
  }
  if (result.angles.size() == model.basis.cols()) result.angles = result.angles(columns).eval();
  if (Matrix& c = result.low_rank.c; c.size() > 0) c = c(Eigen::indexing::all, columns).eval();
  Piece whole = joined(std::move(pieces)).first;
  model.basis = std::move(whole.basis);
  model.means = std::move(whole.means);
  model.weights = std::move(whole.weights);
  model.factors = std::move(whole.factors);
}

double subspace_error(const Matrix& basis, const SampledProblem& sampled) {
  const auto columns = [](const Matrix& whole, const std::vector<Part>& parts, Index j) -> Matrix {
    if (j >= std::ssize(parts)) return Matrix::Zero(whole.rows(), 1);
    return whole.middleCols(parts[j].column, parts[j].width);
  };
  const Index count = std::max(std::ssize(sampled.parts), std::ssize(sampled.data_parts));
  const Matrix distances = Matrix::NullaryExpr(count, count, [&](Index i, Index j) {
    return projector_distance(columns(basis, sampled.parts, i),
                              columns(sampled.given_basis, sampled.data_parts, j));
  });
  if (count == 1 || !distances.cwiseAbs2().allFinite()) return distances.maxCoeff();
  const std::vector<Index> match = cheapest_assignment(distances.cwiseAbs2());
  return Vector::NullaryExpr(count, [&](Index i) { return distances(i, match[i]); }).norm();
}

}  // namespace warmstart
