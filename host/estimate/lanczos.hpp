// EndSearch over vectors in the host's memory, and the short jobs that it does there.
#pragma once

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

  /// The unit vectors with these weights, one a column.
  [[nodiscard]] Matrix vectors(const Matrix& weights) const;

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

/// Stands for the weights of a unit vector along the eigenvectors, and matches their first
/// 2 steps - 1 moments.
struct GaussRule {
  Vector nodes;
  Vector weights;
};
GaussRule lanczos_quadrature(const Operator& apply, const Vector& start, Index steps);

/// The spectral norm of a symmetric matrix with `size` rows.
double symmetric_norm(Index size, const Operator& apply);
double symmetric_norm(const Matrix& m);

}  // namespace warmstart
