#include "host/models/score/subspaces.hpp"

#include <algorithm>

namespace warmstart {
namespace {

/// A basis that is off by less than this, as one in float32 is, counts as orthonormal.
constexpr double kOrthonormal = 1e-6;

/// Up to this, as after a text file's rounding, it is straightened and its covariances are kept.
constexpr double kNearlyOrthonormal = 1e-4;

/// 0 for points, and for data that validate() will refuse.
double skew_of(const Data& data) {
  const std::vector<Part> parts = parts_of(data);
  const bool sound = std::ranges::all_of(parts, [&](const Part& part) {
    return part.width > 0 && part.width <= data.basis.rows() &&
           part.column + part.width <= data.basis.cols();
  });
  return sound && data.basis.allFinite() ? orthonormality_error(data.basis, parts) : 0;
}

}  // namespace

bool score_needs_factors(const Data& data) { return skew_of(data) > kNearlyOrthonormal; }

std::optional<Data> restated_for_score(const Data& data, const Loss& loss) {
  const double skew = loss.kind == LossKind::kScore ? skew_of(data) : 0;
  if (skew <= kOrthonormal) return std::nullopt;
  Data restated = data;
  restated.basis = orthonormal_parts(data.basis, parts_of(data));
  if (skew > kNearlyOrthonormal) restated.factors.resize(data.means.rows());
  for (const Part& part : parts_of(data)) {
    const auto own = [&](auto& matrix) { return matrix.middleCols(part.column, part.width); };
    const Matrix stretch = inner(own(restated.basis), own(data.basis));
    own(restated.means) = outer(own(data.means), stretch);
    if (data.latents.size() > 0) own(restated.latents) = outer(own(data.latents), stretch);
    for (Index k = part.row; k < part.row + part.modes && !restated.factors.empty(); ++k)
      restated.factors[k] = times(stretch, factor_of(data, k, part));
  }
  return restated;
}

std::pair<Piece, std::vector<Subspace>> joined(std::vector<Piece> pieces) {
  std::vector<Subspace> subspaces;
  Part all{};
  for (const Piece& piece : pieces) {
    subspaces.push_back({piece.basis.cols(), piece.means.rows()});
    all.width += piece.basis.cols();
    all.modes += piece.means.rows();
  }
  if (pieces.size() == 1) return {std::move(pieces[0]), subspaces};

  const bool weighted =
      std::ranges::any_of(pieces, [](const Piece& piece) { return piece.weights.size() > 0; });
  const bool factored =
      std::ranges::any_of(pieces, [](const Piece& piece) { return !piece.factors.empty(); });
  Piece whole{Matrix(pieces[0].basis.rows(), all.width),
              Matrix::Zero(all.modes, all.width),
              Vector::Ones(weighted ? all.modes : 0),
              {}};
  Part at{};
  for (const Piece& piece : pieces) {
    at = {at.column + at.width, piece.basis.cols(), at.row + at.modes, piece.means.rows()};
    whole.basis.middleCols(at.column, at.width) = piece.basis;
    whole.means.block(at.row, at.column, at.modes, at.width) = piece.means;
    if (piece.weights.size() > 0) whole.weights.segment(at.row, at.modes) = piece.weights;
    for (Index k = 0; factored && k < at.modes; ++k)
      whole.factors.push_back(factor_of(piece, k, at));
  }
  return {std::move(whole), subspaces};
}

Matrix orthonormal_parts(Matrix basis, const std::vector<Part>& parts) {
  for (const Part& part : parts) {
    auto columns = basis.middleCols(part.column, part.width);
    columns = polar_factor(columns);
  }
  return basis;
}

double orthonormality_error(const Matrix& basis, const std::vector<Part>& parts) {
  return Vector::NullaryExpr(
             std::ssize(parts),
             [&](Index j) {
               return orthonormality_error(basis.middleCols(parts[j].column, parts[j].width));
             })
      .maxCoeff<Eigen::PropagateNaN>();
}

}  // namespace warmstart
