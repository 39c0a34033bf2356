#include "host/models/mixture/directions.hpp"

#include "host/models/mixture/size.hpp"

namespace warmstart {
namespace {

/// Directions closer than this to the span of the others count as dependent.
constexpr double kDependence = 1e-10;

/// For rows P and each pair a < b of the orthonormal `axes`, the direction
/// P (e_a e_b' + sign e_b e_a'), row by row. With sign = 1, also a = b.
Matrix pair_directions(const Matrix& rows, const Matrix& axes, double sign) {
  const Matrix moved = times(rows, axes);
  const Index n = axes.cols();
  const Index diagonal = sign > 0 ? 1 : 0;
  Matrix directions(rows.size(), n * (n - 1) / 2 + diagonal * n);
  Index column = 0;
  for (Index b = 0; b < n; ++b) {
    for (Index a = 0; a < b + diagonal; ++a) {
      directions.col(column++) =
          (outer(axes.col(b), moved.col(a)) + sign * outer(axes.col(a), moved.col(b))).reshaped();
    }
  }
  return directions;
}

/// Rows that turn with one subspace's latent, and the place of each entry among the parameters.
struct Turning {
  void add(const Matrix& more, Index first, Index row_step, Index column_step) {
    rows.conservativeResize(rows.rows() + more.rows(), more.cols());
    rows.bottomRows(more.rows()) = more;
    for (Index i = 0; i < more.rows(); ++i) {
      for (Index a = 0; a < more.cols(); ++a)
        places.push_back(first + i * row_step + a * column_step);
    }
  }

  Matrix rows;
  std::vector<Index> places;
};

/// Collects directions that each move some of the parameters.
class DirectionList {
 public:
  explicit DirectionList(Index size) : size_(size) {}

  /// A rotation inside the rows' null space moves nothing, but its rounding would pass for a
  /// direction once normalised.
  void add(const Turning& turning, Matrix directions) {
    for (Index j = 0; j < directions.cols(); ++j) {
      if (directions.col(j).norm() <= kDependence * turning.rows.norm())
        directions.col(j).setZero();
    }
    count_ += directions.cols();
    entries_.emplace_back(turning.places, std::move(directions));
  }

  [[nodiscard]] Matrix span() const {
    Matrix all = Matrix::Zero(size_, count_);
    for (Index first = 0; const auto& [places, directions] : entries_) {
      all(places, Eigen::seqN(first, directions.cols())) = directions;
      first += directions.cols();
    }
    return column_space(std::move(all), kDependence);
  }

 private:
  Index size_;
  Index count_ = 0;
  std::vector<std::pair<std::vector<Index>, Matrix>> entries_;
};

Turning basis_rows(const SampledProblem& sampled, const Part& part) {
  Turning turning;
  if (sampled.free_basis)
    turning.add(sampled.basis.middleCols(part.column, part.width), part.column,
                sampled.basis.cols(), 1);
  return turning;
}

/// The directions of a subspace's latent that neither a frozen basis nor a frozen mean uses.
Matrix unused_axes(const SampledProblem& sampled, const Part& part) {
  Matrix used(part.width, 0);
  if (!sampled.free_basis) used = sampled.basis.middleCols(part.column, part.width).transpose();
  if (sampled.free_rows() == 0) {
    Matrix means = sampled.means.middleCols(part.column, part.width).transpose();
    for (Index k = 0; k < means.cols(); ++k) {
      if (sampled.job.model.weights[k] == 0) means.col(k).setZero();
    }
    used = beside(used, means);
  }
  if (used.cols() == 0) return Matrix::Identity(part.width, part.width);
  return complement(column_space(used, kDependence));
}

/// Of the rotations among `axes`, the combinations that commute with every frozen covariance.
/// Absent if they all do.
std::optional<Matrix> keeping_covariances(const SampledProblem& sampled, const Part& part,
                                          const Matrix& axes) {
  const Index w = part.width;
  std::optional<Matrix> strain;
  if (!sampled.general() || sampled.job.shape.parts.free_factors || axes.cols() < 2) return strain;
  for (Index k = part.row; k < part.row + part.modes; ++k) {
    const Frame& frame = sampled.frames[k];
    const double largest = frame.variances.maxCoeff();
    if (sampled.job.model.weights[k] == 0 ||
        largest - frame.variances.minCoeff() <= kDependence * largest)
      continue;
    // CW - WC is CW plus its transpose.
    Matrix changes = pair_directions(outer(frame.factor, frame.factor) / largest, axes, -1);
    for (Index j = 0; j < changes.cols(); ++j)
      changes.col(j) += Matrix(changes.col(j).reshaped(w, w).transpose()).reshaped();
    strain = strain ? Matrix(*strain + inner(changes, changes)) : inner(changes, changes);
  }
  if (!strain) return strain;
  const Eigenpairs pairs = eigenpairs(*strain);
  return pairs.vectors.leftCols(
      (pairs.values.array() <= kDoubleRounding * real(part.modes)).count());
}

}  // namespace

Matrix normal_directions(const SampledProblem& sampled) {
  if (!sampled.orthonormal) return Matrix::Zero(sampled.core_size(), 0);
  DirectionList list(sampled.core_size());
  for (const Part& part : sampled.parts) {
    const Turning turning = basis_rows(sampled, part);
    list.add(turning, pair_directions(turning.rows, Matrix::Identity(part.width, part.width), 1));
  }
  return list.span();
}

Matrix symmetry_directions(const SampledProblem& sampled) {
  const kernels::UnionShape& free = sampled.job.shape.parts;
  DirectionList list(sampled.core_size());
  Index next_mean = sampled.basis_parameters();
  Index next_factor = next_mean;
  for (const Part& part : sampled.parts)
    next_factor += sampled.free_rows() > 0 ? part.modes * part.width : 0;

  for (const Part& part : sampled.parts) {
    Turning turning = basis_rows(sampled, part);
    if (sampled.free_rows() > 0) {
      turning.add(sampled.means.block(part.row, part.column, part.modes, part.width), next_mean,
                  part.width, 1);
      next_mean += part.modes * part.width;
    }
    for (Index k = part.row; free.free_factors && k < part.row + part.modes; ++k) {
      const Matrix& factor = sampled.frames[k].factor;
      const Index rank = factor.cols();
      turning.add(factor.transpose(), next_factor, 1, rank);
      Turning own;
      own.add(factor, next_factor, rank, 1);
      list.add(own, pair_directions(factor, Matrix::Identity(rank, rank), -1));
      next_factor += factor.size();
    }
    if (turning.places.empty()) continue;
    const Matrix axes = unused_axes(sampled, part);
    const Matrix rotations = pair_directions(turning.rows, axes, -1);
    const std::optional<Matrix> allowed = keeping_covariances(sampled, part, axes);
    list.add(turning, allowed ? times(rotations, *allowed) : rotations);
  }
  if (free.free_weights) {
    Turning shift;
    shift.add(Vector::Ones(sampled.means.rows()), next_factor, 1, 0);
    list.add(shift, shift.rows);
  }
  return list.span();
}

Matrix fixed_directions(const SampledProblem& sampled) {
  return beside(normal_directions(sampled), symmetry_directions(sampled));
}

bool has_equal_modes(const SampledProblem& sampled) {
  const Model& model = sampled.model;
  const Matrix& means = sampled.means;
  const std::vector<double>& weights = sampled.job.model.weights;
  constexpr double kAlike = 1e-6;
  const double close = kAlike * std::max(means.cwiseAbs().maxCoeff(), 1.0);
  const auto same_covariance = [&](Index k, Index l) {
    if (model.factors.empty()) return true;
    const Matrix& a = model.factors[k];
    const Matrix& b = model.factors[l];
    return outer(a, a).isApprox(outer(b, b), kAlike);
  };
  bool equal = false;
  for (const Part& part : sampled.parts) {
    const Index end = sampled.symmetric ? 2 : part.row + part.modes;
    for (Index k = part.row; sampled.free_rows() > 0 && k < end; ++k) {
      for (Index l = part.row; l < k; ++l) {
        equal = equal || (weights[k] > 0 && weights[l] > 0 &&
                          (means.row(k) - means.row(l)).norm() <= close && same_covariance(k, l));
      }
    }
  }
  return equal;
}

Model displaced(Model model, const Vector& move) {
  const FreeBlocks free = model.free;
  if (move.size() != parameter_count(model))
    model.free = {.basis = true, .means = move.size() > model.basis.size()};
  model = with_parameters(model, parameters_of(model) + move);
  if (model.free.basis && model.constraint == Constraint::kOrthonormal)
    model.basis = orthonormal_parts(model.basis, parts_of(model));
  model.free = free;
  return model;
}

}  // namespace warmstart
