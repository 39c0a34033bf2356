// The formulas are in docs/methods.md.
#include "host/models/mixture/union/assembly.hpp"

namespace warmstart {
namespace {

using kernels::ModeLayout;
using RowsAt = Eigen::Map<const RowMatrix>;

/// One mode's parameters: where they stand among the others, and how they move the natural ones.
class ModeChain {
 public:
  /// `next` has the places of the next mean, factor and weight, and is moved on.
  ModeChain(const kernels::Shape& shape, const Frame& frame, Index k, std::array<Index, 3>& next)
      : frame_(frame), at_(shape), k_(k), sizes_(sizes_of(shape, frame)) {
    for (int block = 0; block < 3; ++block) {
      for (Index i = 0; i < sizes_[block]; ++i) places.push_back(next[block]++);
    }
  }

  static std::array<Index, 3> sizes_of(const kernels::Shape& shape, const Frame& frame) {
    return {shape.free_means ? frame.part.width : 0,
            shape.parts.free_factors ? frame.factor.size() : 0, shape.parts.free_weights ? 1 : 0};
  }

  /// A move of its own parameters, along the frame.
  struct Move {
    Vector mean;
    double log_weight;
    Matrix covariance;
  };

  [[nodiscard]] Move natural(const Vector& own) const {
    Move move{Vector::Zero(at_.width), sizes_[2] > 0 ? own(own.size() - 1) : 0,
              Matrix::Zero(at_.width, at_.width)};
    if (sizes_[0] > 0) move.mean.head(width()) = frame_.axes.transpose() * own.head(width());
    if (sizes_[1] > 0) {
      const Matrix half =
          outer(inner(frame_.axes, factor_part(own)), inner(frame_.axes, frame_.factor));
      move.covariance.topLeftCorner(width(), width()) = half + half.transpose();
    }
    return move;
  }

  /// Curved natural parameters x its own.
  [[nodiscard]] Matrix jacobian() const {
    Matrix map = Matrix::Zero(at_.curved, std::ssize(places));
    for (Index n = 0; n < map.cols(); ++n) {
      const Move move = natural(Vector::Unit(map.cols(), n));
      map.col(n).head(at_.weight) = move.mean.head(at_.weight);
      if (sizes_[2] > 0) map(at_.weight, n) = move.log_weight;
      for_each_entry(at_.curved, [&](int a, int b) {
        map(at_.entry(a, b), n) = move.covariance(a, b) / (a == b ? 2 : 1);
      });
    }
    return map;
  }

  [[nodiscard]] Vector gradient(const Vector& moments) const {
    Vector own(std::ssize(places));
    if (sizes_[0] > 0) own.head(width()) = frame_.axes * Vector::Map(slopes(moments), width());
    if (sizes_[1] > 0) factor_part(own) = by_covariance(moments) * frame_.factor;
    if (sizes_[2] > 0) own(own.size() - 1) = slopes(moments)[at_.weight];
    return own;
  }

  /// factor_curvature() among its own parameters.
  [[nodiscard]] Matrix bend(const Vector& moments) const {
    Matrix own = Matrix::Zero(std::ssize(places), std::ssize(places));
    const Index rank = frame_.factor.cols();
    const Matrix slope = sizes_[1] > 0 ? by_covariance(moments) : Matrix();
    for (Index column = 0; sizes_[1] > 0 && column < rank; ++column) {
      const auto entries = Eigen::seqN(sizes_[0] + column, width(), rank);
      own(entries, entries) = slope;
    }
    return own;
  }

  [[nodiscard]] Vector bend(const Vector& moments, const Vector& own) const {
    Vector product = Vector::Zero(own.size());
    if (sizes_[1] > 0) factor_part(product) = by_covariance(moments) * factor_part(own);
    return product;
  }

  /// The terms of the natural Hessian that stay within this mode.
  [[nodiscard]] Matrix within(const double* sums) const {
    const Index n = at_.curved;
    sums += k_ * (n * n + Index{at_.width} * at_.bends);
    const RowsAt own(sums, n, n);
    const RowsAt z(sums + n * n, at_.width, at_.bends);
    Matrix half = own / 2;
    for (int i = 0; i < at_.weight; ++i) half(i, i) -= z(i, at_.all) / 2;
    const auto entry = [&](int a, int b) { return at_.entry(std::max(a, b), std::min(a, b)); };
    // A term E_ij + E_ji meets each mean or term that shares an index with it.
    for_each_entry(at_.curved, [&](int a, int b) {
      for (const auto& [i, j] : {std::pair(a, b), std::pair(b, a)}) {
        if (at_.weight > 0) half(entry(i, j), i) -= z(i, j);
        for (int l = 0; l < at_.width; ++l) {
          if (entry(i, l) >= n) continue;
          const double term = z(i, entry(j, l)) + (j == l ? z(i, at_.all + 1 + j) / 2 : 0);
          half(entry(i, j), entry(i, l)) -= l == i ? term : term / 2;
        }
      }
    });
    return half + half.transpose();
  }

  std::vector<Index> places;  // of its mean, its factor row by row, and its weight

 private:
  [[nodiscard]] Index width() const { return frame_.part.width; }

  [[nodiscard]] const double* slopes(const Vector& moments) const {
    return moments.data() + kernels::SumLayout::p + k_ * at_.totals;
  }

  /// Visits (a, b) for the covariance's terms among the first `count` natural parameters.
  template <class Visit>
  void for_each_entry(int count, const Visit& visit) const {
    for (int b = 0; b < at_.width && at_.entry(b, b) < count; ++b) {
      for (int a = b; a < at_.width; ++a) visit(a, b);
    }
  }

  [[nodiscard]] Eigen::Map<RowMatrix> factor_part(Vector& own) const {
    return {own.data() + sizes_[0], width(), frame_.factor.cols()};
  }
  [[nodiscard]] Matrix factor_part(const Vector& own) const {
    return unflatten(own.data() + sizes_[0], width(), frame_.factor.cols());
  }

  /// The loss's gradient by the covariance.
  [[nodiscard]] Matrix by_covariance(const Vector& moments) const {
    Matrix slope(at_.width, at_.width);
    for_each_entry(at_.all, [&](int a, int b) {
      slope(a, b) = slope(b, a) = slopes(moments)[at_.entry(a, b)];
    });
    return outer(times(frame_.axes, slope.topLeftCorner(width(), width())), frame_.axes);
  }

  const Frame& frame_;
  ModeLayout at_;
  Index k_;
  std::array<Index, 3> sizes_;  // of its mean, factor and weight, where they are free
};

std::vector<ModeChain> chains_of(const SampledProblem& sampled) {
  std::array<Index, 3> next{};
  for (const Frame& frame : sampled.frames) {
    const std::array<Index, 3> sizes = ModeChain::sizes_of(sampled.job.shape, frame);
    next[1] += sizes[0];
    next[2] += sizes[0] + sizes[1];
  }
  std::vector<ModeChain> chains;
  chains.reserve(sampled.frames.size());
  for (const Frame& frame : sampled.frames)
    chains.emplace_back(sampled.job.shape, frame, std::ssize(chains), next);
  return chains;
}

/// g_a (V Gamma)_i + y_i Gamma_a + x_i T_a, in a row for each natural parameter and column (i, a).
Matrix natural_by_basis(const SampledProblem& sampled, const Vector& moments, Index n) {
  const kernels::SumLayout layout(sampled.job.shape);
  const Index dim = sampled.basis.rows();
  const Index d = sampled.basis.cols();
  const RowsAt gamma(moments.data() + layout.gamma_yg, d * n, dim + d);
  const RowsAt t(moments.data() + layout.t_x, d * n, dim);
  Matrix rows(n, dim * d);
  for (Index i = 0; i < n; ++i) {
    const auto own = Eigen::seqN(i, d, n);
    const Matrix sums = gamma(own, Eigen::indexing::all);
    const Matrix links = t(own, Eigen::indexing::all);
    const Matrix transposed =
        outer(Matrix(sums.rightCols(d).transpose()), sampled.basis) + sums.leftCols(dim) + links;
    rows.row(i) = transposed.reshaped().transpose();
  }
  return rows;
}

}  // namespace

Vector mode_gradient(const SampledProblem& sampled, const Vector& moments) {
  Vector gradient(sampled.mode_parameters);
  for (const ModeChain& chain : chains_of(sampled))
    gradient(chain.places) = chain.gradient(moments);
  return gradient;
}

Matrix mode_hessian(const SampledProblem& sampled, const Vector& moments) {
  const kernels::SumLayout layout(sampled.job.shape);
  const std::vector<ModeChain> chains = chains_of(sampled);
  const Index each = ModeLayout(sampled.job.shape).curved;
  const Index n = each * std::ssize(chains);

  const RowsAt shifts(moments.data() + layout.shifts, n, n);
  Matrix natural = -(shifts + shifts.transpose());
  std::vector<Matrix> jacobians;
  for (Index first = 0; const ModeChain& chain : chains) {
    natural.block(first, first, each, each) = chain.within(moments.data() + layout.by_mode);
    jacobians.push_back(chain.jacobian());
    first += each;
  }
  const RowsAt pairs(moments.data() + layout.pairs, n, n);
  natural += (pairs + pairs.transpose()) / 2;

  const auto pulled_back = [&](const Matrix& rows) {
    Matrix own(sampled.mode_parameters, rows.cols());
    for (Index k = 0; k < std::ssize(chains); ++k)
      own(chains[k].places, Eigen::indexing::all) =
          inner(jacobians[k], rows.middleRows(k * each, each));
    return own;
  };
  Matrix among = pulled_back(pulled_back(natural).transpose());
  for (const ModeChain& chain : chains) among(chain.places, chain.places) += chain.bend(moments);
  if (!sampled.free_basis) return among;
  return beside(pulled_back(natural_by_basis(sampled, moments, n)), among);
}

std::vector<double> natural_direction(const SampledProblem& sampled, const Vector& v) {
  std::vector<double> values;
  for (const ModeChain& chain : chains_of(sampled)) {
    const ModeChain::Move move = chain.natural(v(chain.places));
    values.insert(values.end(), move.mean.begin(), move.mean.end());
    values.push_back(move.log_weight);
    values.insert(values.end(), move.covariance.data(),
                  move.covariance.data() + move.covariance.size());
  }
  return values;
}

Vector factor_curvature(const SampledProblem& sampled, const Vector& moments, const Vector& v) {
  Vector product(v.size());
  for (const ModeChain& chain : chains_of(sampled))
    product(chain.places) = chain.bend(moments, v(chain.places));
  return product;
}

}  // namespace warmstart
