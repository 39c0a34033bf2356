// One Lanczos run that finds both ends of a spectrum, and shows that nothing lies beyond them.
// Its basis is small enough for ten million parameters, and restarts from both ends when full.
#pragma once

#include <functional>

#include "host/numerics/linalg.hpp"

namespace warmstart {

/// Numbered vectors, wherever they are kept, and the matrix H that acts on them. A search sees only
/// their inner products.
class VectorSpace {
 public:
  virtual ~VectorSpace() = default;

  [[nodiscard]] virtual Index dimension() const = 0;

  /// How many vectors it holds.
  [[nodiscard]] virtual Index capacity() const = 0;

  /// Makes vector k a new random one.
  virtual void draw(Index k) = 0;

  /// Makes vector k + 1 the product of H and vector k, and returns the inner product of the two.
  virtual double multiply(Index k) = 0;

  /// Makes vector k the combination of vectors 0 to k with these k + 1 weights. Returns its inner
  /// products with the last `products` of those vectors, itself included.
  virtual Vector combine(const Vector& weights, Index products) = 0;

  /// Replaces the first vectors at once, each by the combination in a column of `weights`.
  virtual void turn(const Matrix& weights) = 0;

  /// The unit vectors with these weights, one a column, in the host's memory.
  [[nodiscard]] virtual Matrix vectors(const Matrix& weights) const = 0;
};

/// In every function, `sign` is 1 for the lowest eigenvalues and -1 for the highest, and values are
/// those of sign * H.
class EndSearch {
 public:
  struct Task {
    double norm;      // of H, roughly
    Index count = 1;  // eigenpairs wanted at an end
    std::function<void(double)> progress = {};
    double slack = 0;     // how far from right angles the basis may be; well below any tolerance
    double miss = 0.005;  // the chance that rules_out() may be wrong
  };

  EndSearch(VectorSpace& space, Task task);

  /// The vectors that a search is best given, if each has `size` entries.
  static Index capacity(Index size, Index count);

  /// Takes one more product, if any can show something new.
  void step();

  /// Goes on until the wanted residuals are within `tolerance`, or for `most_products`.
  void settle(double sign, double tolerance, Index most_products);

  /// Goes on until it can say that no eigenvalue lies below `bound`, which it does wrongly for at
  /// most the share `miss` of starts. It gives up on finding one, or after `most_products`.
  bool rules_out(double sign, double bound, Index most_products);

  [[nodiscard]] Index found() const { return used_; }

  /// The Ritz value at an end, or the one `rank` places further in.
  [[nodiscard]] double outermost(double sign, Index rank = 0) const;
  [[nodiscard]] double residual(double sign) const;  // of the outermost Ritz pair

  /// The weights of the Ritz vectors from an end inwards, one a column, leaving out the `first`.
  [[nodiscard]] Matrix weights(double sign, Index first, Index count) const;

 private:
  [[nodiscard]] bool exhausted() const { return used_ == space_.dimension(); }
  [[nodiscard]] Index place(double sign, Index rank) const {
    return sign > 0 ? rank : used_ - 1 - rank;
  }
  [[nodiscard]] double evidence(double x) const;
  void report(double share) const;
  double orthonormalize_next(Vector weights);
  void start_afresh();
  void restart();

  VectorSpace& space_;  // holds the used_ vectors whose products are known, and then the next
  Task task_;
  Matrix within_;  // H / norm in that basis; the lower triangle
  Index used_ = 0;
  Eigenpairs ritz_;
  Vector residuals_;             // of each Ritz vector, along the next vector
  std::vector<double> dropped_;  // the Ritz values that restarts left out
  double log_betas_ = 0;         // the sum of ln |residual| over all steps
};

}  // namespace warmstart
