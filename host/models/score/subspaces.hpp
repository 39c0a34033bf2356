// The parts of a mixture, which Data and Model hold side by side.
#pragma once

#include "host/numerics/linalg.hpp"
#include "warmstart/problem.hpp"

namespace warmstart {

/// A basis whose orthonormality_error() is within this is orthonormal as far as float64 can tell.
inline constexpr double kExactlyOrthonormal = 1e-10;

/// Where one subspace has its columns of the basis and its rows of the means.
struct Part {
  Index column, width;
  Index row, modes;
};

/// Of Data or a Model.
template <class Mixture>
std::vector<Part> parts_of(const Mixture& mixture) {
  if (mixture.subspaces.empty()) return {{0, mixture.means.cols(), 0, mixture.means.rows()}};
  std::vector<Part> parts;
  Part next{};
  for (const Subspace& subspace : mixture.subspaces) {
    next = {next.column + next.width, subspace.latent_dim, next.row + next.modes, subspace.modes};
    parts.push_back(next);
  }
  return parts;
}

/// Calls visit(k, part) for each mode.
template <class Visit>
void for_each_mode(const std::vector<Part>& parts, const Visit& visit) {
  for (const Part& part : parts) {
    for (Index k = part.row; k < part.row + part.modes; ++k) visit(k, part);
  }
}

template <class Mixture>
Matrix factor_of(const Mixture& mixture, Index k, const Part& part) {
  return mixture.factors.empty() ? Matrix(Matrix::Identity(part.width, part.width))
                                 : mixture.factors[k];
}

/// Whether it has one subspace and unit covariances.
template <class Mixture>
bool is_simple(const Mixture& mixture) {
  return mixture.subspaces.size() <= 1 && mixture.factors.empty();
}

/// A mixture of one subspace.
struct Piece {
  Matrix basis, means;
  Vector weights;               // empty means 1 for each mode
  std::vector<Matrix> factors;  // empty means I
};

template <class Mixture>
Piece piece_of(const Mixture& mixture, const Part& part) {
  Piece piece{mixture.basis.middleCols(part.column, part.width),
              mixture.means.block(part.row, part.column, part.modes, part.width),
              {},
              {}};
  if (mixture.weights.size() > 0) piece.weights = mixture.weights.segment(part.row, part.modes);
  if (!mixture.factors.empty())
    piece.factors.assign(mixture.factors.begin() + part.row,
                         mixture.factors.begin() + part.row + part.modes);
  return piece;
}

/// Their basis, means, weights, factors and subspaces as Data and Model hold them.
std::pair<Piece, std::vector<Subspace>> joined(std::vector<Piece> pieces);

/// The nearest basis in which each subspace has orthonormal columns.
Matrix orthonormal_parts(Matrix basis, const std::vector<Part>& parts);

/// The largest orthonormality_error() of a subspace.
double orthonormality_error(const Matrix& basis, const std::vector<Part>& parts);

/// The kernels' target A g* is the data's score only if A is orthonormal. For a score loss on any
/// other basis, this gives the same distribution with an orthonormal one: A = QP becomes Q, with
/// the means P mu and the factors P L.
std::optional<Data> restated_for_score(const Data& data, const Loss& loss);

/// Whether that takes factors.
bool score_needs_factors(const Data& data);

}  // namespace warmstart
