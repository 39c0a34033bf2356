// Extreme eigenvalues from products with a matrix, through Spectra.
#pragma once

#include <functional>

#include "host/numerics/linalg.hpp"

namespace warmstart {

using Operator = std::function<Vector(const Vector&)>;

/// The spectral norm of a symmetric matrix with `size` rows. `dense` gives the whole matrix, and is
/// called if that is small or if Lanczos does not converge.
double symmetric_norm(Index size, const Operator& apply, const std::function<Matrix()>& dense);
double symmetric_norm(const Matrix& m);

/// Vectors for the `count` lowest eigenvalues, which must lie well below zero. They are the best
/// found in about `most_products`, whether or not each residual is within `tolerance` of its
/// eigenvalue.
Matrix lowest_ritz_vectors(const Operator& apply, const Vector& start, Index count,
                           double tolerance, Index most_products);

/// Unit vectors of least and of most curvature among what so many products reach from `start`.
std::array<Vector, 2> rough_ends(const Operator& apply, const Vector& start, Index products);

/// A random unit vector has less than this squared length along a given direction one time in 200.
inline double rare_weight(Index dimension) { return 4e-5 / static_cast<double>(dimension); }

/// A small residual shows that a Ritz value is near some eigenvalue, and not that it is near the
/// lowest. This returns whether Lanczos, from a random unit vector, rules out any eigenvalue below
/// `bound`. It does so wrongly for at most one start in 200.
bool none_below(const Operator& apply, const Vector& start, double bound, Index most_products);

/// Stands for the weights of a unit vector along the eigenvectors, and matches their first
/// 2 steps - 1 moments.
struct GaussRule {
  Vector nodes;
  Vector weights;
};
GaussRule lanczos_quadrature(const Operator& apply, const Vector& start, Index steps);

}  // namespace warmstart
