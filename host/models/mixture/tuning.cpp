#include "host/models/mixture/tuning.hpp"

#include "host/bad_input.hpp"
#include "host/estimate/batches.hpp"
#include "host/numerics/random.hpp"
#include "host/training/context.hpp"

namespace warmstart {
namespace {

/// A unit vector that a point can follow but for this squared length counts as within its reach.
constexpr double kOutOfReach = 1e-14;
constexpr double kDependentMove = 1e-10;

bool is_frozen(const Descent& descent, std::size_t subspace) {
  return std::ranges::count(descent.frozen_subspaces, static_cast<Index>(subspace)) > 0;
}

/// Each subspace's columns of m, times the symmetric part of V'W in that subspace.
Matrix times_overlaps(Matrix m, const Matrix& v, const Matrix& w, const std::vector<Part>& parts) {
  for (const Part& part : parts) {
    const auto own = Eigen::seqN(part.column, part.width);
    const Matrix overlap = v(Eigen::indexing::all, own).transpose() * w(Eigen::indexing::all, own);
    m(Eigen::indexing::all, own) *= (overlap + overlap.transpose()) / 2;
  }
  return m;
}

}  // namespace

void check_tuning(const Descent& descent, const std::vector<Index>& widths, Index dim,
                  const Model& settings, const std::string& table) {
  if (!(descent.anchor >= 0 && std::isfinite(descent.anchor)))
    throw bad_input("{}.anchor is {}; give a number of 0 or more", table, descent.anchor);
  for (const Index j : descent.frozen_subspaces) {
    if (j >= 0 && j < std::ssize(widths)) continue;
    throw bad_input("{}.frozen_subspaces has {}; give numbers of the model's subspaces, 0 to {}",
                    table, j, widths.size() - 1);
  }
  Index moving = 0;
  for (std::size_t j = 0; j < widths.size(); ++j) moving += is_frozen(descent, j) ? 0 : widths[j];
  if (moving == 0) {
    throw bad_input(
        "{0}.frozen_subspaces leaves no subspace to train; leave one out, or choose what moves "
        "with {0}.free",
        table);
  }
  if (descent.rank == 0) return;
  if (descent.rank < 0 || descent.rank > std::min(moving, dim)) {
    throw bad_input("{}.rank is {}, and the basis that moves is {} x {}; give a rank from 1 to {}",
                    table, descent.rank, dim, moving, std::min(moving, dim));
  }
  if (!settings.free.basis)
    throw bad_input("{0}.rank updates the basis, which is frozen; add it to {0}.free", table);
  if (settings.constraint != Constraint::kNone)
    throw bad_input(R"(an update of {}.rank is not orthonormal; set model.constraint = "none")",
                    table);
}

TunedObjective::TunedObjective(MixtureObjective& plain, const Model& start, const Descent& descent,
                               std::uint64_t seed)
    : plain_(plain),
      origin_(plain.point_of(start)),
      anchor_(descent.anchor),
      rank_(descent.rank),
      decays_(descent.optimizer.weight_decay > 0),
      rows_(plain.sampled().basis.rows()),
      width_(plain.sampled().basis.cols()) {
  // NaN marks what is not an entry of a point.
  Model marked = plain.small_model_at(origin_);
  const std::vector<Part> parts = parts_of(marked);
  for (std::size_t j = 0; j < parts.size(); ++j) {
    const Part& part = parts[j];
    const bool frozen = is_frozen(descent, j);
    if (frozen || rank_ > 0) marked.basis.middleCols(part.column, part.width).setConstant(NAN);
    for (Index a = 0; !frozen && rank_ > 0 && a < part.width; ++a)
      columns_.push_back(part.column + a);
    for (Index k = part.row; frozen && k < part.row + part.modes; ++k) {
      marked.means.row(k).setConstant(NAN);
      if (marked.free.factors) marked.factors[k].setConstant(NAN);
      if (marked.free.weights) marked.weights(k) = NAN;
    }
  }
  const Vector marks = parameters_of(marked);
  for (Index i = 0; i < marks.size(); ++i) {
    if (!std::isnan(marks(i))) places_.push_back(i);
  }
  const Index moving = std::ssize(columns_);
  first_c_ = random_normal(rank_, moving, seed, kernels::Purpose::kWeights) / std::sqrt(moving);
}

std::vector<Block> TunedObjective::blocks() const {
  std::vector<Block> found;
  if (rank_ > 0) found = {{"B", rows_ * rank_}, {"C", first_c_.size()}};
  Index end = 0;
  for (auto first = places_.begin(); const Block& block : plain_.blocks()) {
    const auto last = std::lower_bound(first, places_.end(), end += block.size);
    if (last > first) found.push_back({block.name, last - first});
    first = last;
  }
  return found;
}

Vector TunedObjective::packed(const RowMatrix& b, const RowMatrix& c, const Vector& plain) const {
  Vector v(factor_entries() + std::ssize(places_));
  v << Vector::Map(b.data(), b.size()), Vector::Map(c.data(), c.size()), plain(places_);
  return v;
}

/// `plain` with the update added to its basis, and with the other entries of v.
Vector TunedObjective::unpacked(Vector plain, const Matrix& update, const Vector& v) const {
  plain(places_) = v.tail(std::ssize(places_));
  if (rank_ > 0)
    RowMatrix::Map(plain.data(), rows_, width_)(Eigen::indexing::all, columns_) += update;
  return plain;
}

Matrix TunedObjective::moving_columns(const Vector& plain) const {
  if (rank_ == 0) return Matrix::Zero(rows_, 0);
  return RowMatrix::Map(plain.data(), rows_, width_)(Eigen::indexing::all, columns_);
}

Vector TunedObjective::start() const {
  return packed(Matrix::Zero(rows_, rank_), first_c_, origin_);
}

Vector TunedObjective::kept(const Vector& values) const {
  return packed(Matrix::Ones(rows_, rank_), Matrix::Ones(rank_, first_c_.cols()), values);
}

Vector TunedObjective::plain_point(const Vector& point) const {
  return unpacked(origin_, b_of(point) * c_of(point), point);
}

Vector TunedObjective::pushed(const Vector& point, const Vector& direction) const {
  return unpacked(Vector::Zero(origin_.size()),
                  b_of(direction) * c_of(point) + b_of(point) * c_of(direction), direction);
}

/// A gradient by the plain point, as one by this point.
Vector TunedObjective::pulled(const Vector& point, const Vector& gradient) const {
  const Matrix g = moving_columns(gradient);
  return packed(g * c_of(point).transpose(), b_of(point).transpose() * g, gradient);
}

/// What the product BC adds to the Hessian times a direction.
Vector TunedObjective::bent(const Vector& direction, const Vector& gradient) const {
  Vector found = pulled(direction, gradient);
  found.tail(std::ssize(places_)).setZero();
  return found;
}

double TunedObjective::penalty(const Vector& point) const {
  if (anchor_ == 0) return 0;
  return anchor_ / 2 * (plain_point(point) - origin_).cwiseProduct(plain_.scales()).squaredNorm();
}

/// Among orthonormal bases, the penalty is a constant less the trace of V'V0.
Vector TunedObjective::anchor_slope(const Vector& plain) const {
  Vector slope = (plain - origin_).cwiseProduct(plain_.scales().cwiseAbs2());
  if (anchor_ > 0 && plain_.sampled().orthonormal) {
    const Matrix v = plain_.basis_at(plain);
    const Matrix first = plain_.basis_at(origin_);
    RowMatrix::Map(slope.data(), rows_, width_) =
        times_overlaps(v, v, first, plain_.sampled().parts) - first;
  }
  return anchor_ * slope;
}

Vector TunedObjective::anchor_product(const Vector& plain, const Vector& move) const {
  Vector product = move.cwiseProduct(plain_.scales().cwiseAbs2());
  if (anchor_ > 0 && plain_.sampled().orthonormal) {
    const std::vector<Part>& parts = plain_.sampled().parts;
    const Matrix v = plain_.basis_at(plain);
    const auto tangent = [&](const Matrix& m) -> Matrix {
      return m - times_overlaps(v, v, m, parts);
    };
    RowMatrix::Map(product.data(), rows_, width_) =
        tangent(times_overlaps(tangent(plain_.basis_at(move)), v, plain_.basis_at(origin_), parts));
  }
  return anchor_ * product;
}

FirstOrder TunedObjective::evaluate(const Vector& point, const Draws& draws) {
  const Vector plain = plain_point(point);
  Matrix by_batch;
  FirstOrder at = plain_.evaluate(plain, draws, by_batch);
  at.loss += penalty(point);
  if (anchor_ > 0) at.gradient += anchor_slope(plain);
  at.gradient = pulled(point, at.gradient);
  if (at.gradient_error.size() == 0) return at;
  at.gradient_error = pulled(point.cwiseAbs(), at.gradient_error);  // a bound, for quadrature
  if (rank_ == 0 || by_batch.size() == 0) return at;
  Matrix own(point.size(), kBatches);
  for (int b = 0; b < kBatches; ++b) own.col(b) = pulled(point, by_batch.col(b));
  at.gradient_error = standard_errors(own);
  return at;
}

Objective::Products TunedObjective::products(const Vector& point, const Draws& draws) {
  const Vector plain = plain_point(point);
  Vector slope = anchor_slope(plain);
  Matrix scatter;  // of the batches' gradients about their mean
  if (rank_ > 0) {
    const Vector gradient = plain_.evaluate(plain, draws, scatter).gradient;
    if (scatter.size() > 0) scatter.colwise() -= gradient;
    slope += gradient;
  }
  return [=, this, hessian = plain_.products(plain, draws)](const Vector& v) {
    const Vector move = pushed(point, v);
    HessianProduct product = hessian(move);
    const Vector added = pulled(point, anchor_product(plain, move)) + bent(v, slope);
    product.mean = pulled(point, product.mean) + added;
    product.quotients.array() += v.dot(added);
    for (Index b = 0; b < scatter.cols(); ++b)
      product.quotients(b) += v.dot(bent(v, scatter.col(b)));
    return product;
  };
}

std::optional<Matrix> TunedObjective::whole_hessian(const Vector& point, const Draws& draws) {
  if (origin_.size() > kCheapHessian) return std::nullopt;
  const Vector plain = plain_point(point);
  const std::optional<Matrix> hessian = plain_.whole_hessian(plain, draws);
  if (!hessian) return std::nullopt;
  Vector slope = anchor_slope(plain);
  if (rank_ > 0) slope += plain_.evaluate(plain, draws).gradient;
  Matrix moves(plain.size(), point.size());
  for (Index j = 0; j < point.size(); ++j)
    moves.col(j) = pushed(point, Vector::Unit(point.size(), j));
  const Matrix bends = times(*hessian, moves);
  Matrix whole(point.size(), point.size());
  for (Index j = 0; j < point.size(); ++j) {
    whole.col(j) = pulled(point, bends.col(j) + anchor_product(plain, moves.col(j))) +
                   bent(Vector::Unit(point.size(), j), slope);
  }
  return whole;
}

Vector TunedObjective::moved(const Vector& point, const Vector& move) const {
  if (!plain_.sampled().orthonormal) return point + move;
  return plain_.moved(plain_point(point), pushed(point, move))(places_);
}

/// Of some orthonormal directions of the plain point, the combinations that this point can follow
/// with C held still. They are not orthonormal.
Matrix TunedObjective::within_reach(const Vector& point, const Matrix& directions) const {
  Matrix own(point.size(), directions.cols());
  if (own.cols() == 0) return own;
  Matrix inverse(first_c_.cols(), rank_);
  if (rank_ > 0) {
    const Svd c = svd(c_of(point));
    inverse = c.v * c.values.cwiseMax(kDependentMove).cwiseInverse().asDiagonal() * c.u.transpose();
  }
  Matrix left = directions;
  for (Index j = 0; j < own.cols(); ++j) {
    own.col(j) = packed(moving_columns(directions.col(j)) * inverse,
                        Matrix::Zero(rank_, first_c_.cols()), directions.col(j));
    left.col(j) -= pushed(point, own.col(j));
  }
  const Eigenpairs pairs = eigenpairs(inner(left, left));
  return times(own, pairs.vectors.leftCols((pairs.values.array() <= kOutOfReach).count()));
}

Matrix TunedObjective::normals(const Vector& point) {
  return within_reach(point, plain_.normals(plain_point(point)));
}

/// The mixture's own, unless the anchor breaks them, and (BE, -EC) for any square E, which keeps
/// BC. Weight decay leaves only a skew E.
Matrix TunedObjective::symmetries(const Vector& point) {
  Matrix found(point.size(), 0);
  if (anchor_ == 0 && !(decays_ && rank_ > 0))
    found = within_reach(point, plain_.symmetries(plain_point(point)));
  Matrix turns = Matrix::Zero(point.size(), rank_ * rank_);
  for (Index j = 0; j < turns.cols(); ++j) {
    Matrix e = Vector::Unit(turns.cols(), j).reshaped(rank_, rank_);
    if (decays_) e -= Matrix(e.transpose());
    turns.col(j) = packed(b_of(point) * e, -e * c_of(point), Vector::Zero(origin_.size()));
  }
  return column_space(beside(found, turns), kDependentMove);
}

Rounding TunedObjective::rounding(const Vector& point, const FirstOrder& at, double hessian_norm) {
  Rounding errors = plain_.rounding(plain_point(point), at, hessian_norm);
  const double stretch = std::max(1.0, point.head(factor_entries()).norm());
  errors.loss += kDoubleRounding * penalty(point);
  errors.hessian = stretch * stretch * errors.hessian + (rank_ > 0 ? errors.gradient : 0);
  errors.gradient = stretch * (errors.gradient + 1e-15 * anchor_ * origin_.norm());
  return errors;
}

LowRank TunedObjective::low_rank_at(const Vector& point) const {
  if (rank_ == 0) return {};
  LowRank update{b_of(point), Matrix::Zero(rank_, width_)};
  if (plain_.span().size() > 0) update.b = times(plain_.span(), update.b);
  update.c(Eigen::indexing::all, columns_) = c_of(point);
  return update;
}

Vector TunedObjective::point_of(const Model& model, const LowRank& update) const {
  if (rank_ == 0) return plain_.point_of(model)(places_);
  return packed(plain_.span().size() > 0 ? inner(plain_.span(), update.b) : update.b,
                update.c(Eigen::indexing::all, columns_), plain_.point_of(model));
}

Vector TunedObjective::lifted(const Vector& direction) const {
  const Vector plain = pushed(start(), direction);
  if (rank_ == 0) return plain_.sampled().free_basis ? lift(plain_.span(), width_, plain) : plain;
  const LowRank update = low_rank_at(direction);
  const Index others = plain.size() - rows_ * width_;
  Vector whole(update.b.size() + update.c.size() + others);
  whole << update.b.reshaped<Eigen::RowMajor>(), update.c.reshaped<Eigen::RowMajor>(),
      plain.tail(others);
  return whole;
}

}  // namespace warmstart
