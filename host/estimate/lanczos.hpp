// Extreme eigenvalues from products with a matrix, through Spectra.
#pragma once

#include <functional>

#include "host/estimate/linalg.hpp"

namespace warmstart {

using Operator = std::function<Vector(const Vector&)>;

/// The spectral norm of a symmetric matrix with `size` rows. `dense` gives the whole matrix, and is
/// called if that is small or if Lanczos does not converge.
double symmetric_norm(Index size, const Operator& apply, const std::function<Matrix()>& dense);
double symmetric_norm(const Matrix& m);

}  // namespace warmstart
