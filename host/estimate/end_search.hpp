// One Lanczos run that finds both ends of a spectrum, and shows that nothing lies beyond them.
// Its basis is small enough for ten million parameters, and restarts from both ends when full.
#pragma once

#include "host/estimate/lanczos.hpp"

namespace warmstart {

/// In every function, `sign` is 1 for the lowest eigenvalues and -1 for the highest, and values are
/// those of sign * H.
class EndSearch {
 public:
  struct Task {
    Operator apply;
    double norm;             // of H, roughly
    const Matrix& excluded;  // orthonormal columns to stay at right angles to
    Index count;             // eigenpairs wanted at an end
    std::function<Vector()> random_vector;
    std::function<void(double)> progress;
    double slack = 0;  // how far from right angles the basis may be; well below any tolerance
    int threads = 1;
  };

  explicit EndSearch(Task task);

  /// The columns of the basis.
  static Index capacity(Index size, Index count);

  /// Goes on until the wanted residuals are within `tolerance`, or for `most_products`.
  void settle(double sign, double tolerance, Index most_products);

  /// Goes on until it can say that no eigenvalue lies below `bound`, which it does wrongly for at
  /// most one start in 200. It gives up on finding one, or after `most_products`.
  bool rules_out(double sign, double bound, Index most_products);

  [[nodiscard]] Index found() const { return used_; }
  [[nodiscard]] double outermost(double sign) const;

  /// The unit Ritz vectors from an end inwards, leaving out the `first`.
  [[nodiscard]] Matrix vectors(double sign, Index first, Index count) const;

 private:
  [[nodiscard]] bool exhausted() const { return used_ == dimension_; }
  [[nodiscard]] Index place(double sign, Index rank) const {
    return sign > 0 ? rank : used_ - 1 - rank;
  }
  [[nodiscard]] double evidence(double x) const;
  template <class Visit>
  Vector over_strips(Index sums, const Visit& visit);
  template <class Fill>
  double set_next(const Fill& fill);
  void start_afresh();
  void step();
  void restart();

  Task task_;
  Index dimension_;
  Matrix basis_;    // the used_ vectors whose products are known, and then the next
  Matrix within_;   // H / norm in that basis; the lower triangle
  Vector current_;  // a copy of the next
  Index used_ = 0;
  Eigenpairs ritz_;
  Vector residuals_;             // of each Ritz vector, along the next vector
  std::vector<double> dropped_;  // the Ritz values that restarts left out
  double log_links_ = 0;         // the sum of ln |residual| over all steps
};

}  // namespace warmstart
