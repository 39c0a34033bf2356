// EndSearch over vectors in the host's memory, and the short jobs that it does there.
#pragma once

#include <cmath>

#include "host/estimate/end_search.hpp"

namespace warmstart {

using Operator = std::function<Vector(const Vector&)>;

class HostSpace final : public VectorSpace {
 public:
  /// The vectors stay at right angles to the orthonormal columns of `excluded`, which may be none.
  /// `count` is the search's.
  HostSpace(Operator apply, const Matrix& excluded, Index count,
            std::function<Vector()> random_vector, int threads = 1);

  [[nodiscard]] Index dimension() const override { return excluded_.rows() - excluded_.cols(); }
  [[nodiscard]] Index capacity() const override { return basis_.cols(); }
  void draw(Index k) override;
  double multiply(Index k) override;
  Vector combine(const Vector& weights, Index products) override;
  void turn(const Matrix& weights) override;
  [[nodiscard]] Matrix vectors(const Matrix& weights) const override;

 private:
  using Strip = Eigen::Ref<Matrix>;
  Vector over_strips(Index sums, const std::function<void(Strip, Index, Vector&)>& visit);

  Operator apply_;
  const Matrix& excluded_;
  std::function<Vector()> random_vector_;
  int threads_;
  Matrix basis_;
  Vector argument_;  // of a product; kept, since a long vector is slow to allocate
};

/// The lowest and the highest eigenpair beside `excluded`, as far as about `most_products` find
/// them. The search ends sooner if the residual at the end `sign` is within `tolerance` of the
/// norm. A product that is not finite counts as zero.
Eigenpairs both_ends(const Operator& apply, const Matrix& excluded, double sign, double tolerance,
                     Index most_products);

inline double length_of(const Vector& v) { return v.blueNorm(); }

/// Stands for the weights of a unit vector along the eigenvectors, and matches their first
/// 2 steps - 1 moments.
struct GaussRule {
  Vector nodes;
  Vector weights;
};

/// The rule survives the loss of orthogonality, so three vectors of any kind are enough.
template <class Apply, class V>
GaussRule lanczos_quadrature(const Apply& apply, V current, Index steps) {
  constexpr double kBreakdown = 1e-6;
  Matrix jacobi = Matrix::Zero(steps, steps);
  V previous = 0 * current;
  Index taken = 0;
  for (double beta = 0; taken < steps;) {
    const V product = apply(current);
    jacobi(taken, taken) = current.dot(product);
    previous = product - jacobi(taken, taken) * current - beta * previous;
    const double known = std::hypot(jacobi(taken, taken), beta);
    beta = length_of(previous);
    if (++taken == steps || beta <= kBreakdown * known) break;
    jacobi(taken, taken - 1) = jacobi(taken - 1, taken) = beta;
    previous = (1 / beta) * previous;
    std::swap(previous, current);
  }
  const Eigenpairs pairs = eigenpairs(jacobi.topLeftCorner(taken, taken));
  return {pairs.values, pairs.vectors.row(0).cwiseAbs2()};
}

/// The spectral norm of a symmetric matrix with `size` rows.
double symmetric_norm(Index size, const Operator& apply);
double symmetric_norm(const Matrix& m);

}  // namespace warmstart
