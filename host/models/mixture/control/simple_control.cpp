// With the posteriors fixed, x, g0 and y0 are linear in the clean point and in the noise. Those two
// are independent, so their second moments add. Each part is a^2 or sigma^2 times a quadratic in c,
// and a rule of two nodes in c therefore gives its mean over t.
#include "host/models/mixture/control/control.hpp"
#include "host/models/score/importance.hpp"

#include <algorithm>
#include <cmath>

namespace warmstart {
namespace {

using kernels::SumLayout;
using kernels::tri;

/// Columns handled at once, which bounds the memory at large D.
constexpr Index kAtomBlock = 64;

struct RuleNode {
  double c, weight;
};

/// Exact for every quadratic f in the sum of weight * f(c).
std::vector<RuleNode> two_node_rule(const std::vector<RuleNode>& nodes) {
  double mass = 0;
  double mean = 0;
  double variance = 0;
  for (const auto& node : nodes) mass += node.weight;
  if (!(mass > 0)) return {};
  for (const auto& node : nodes) mean += node.weight / mass * node.c;
  for (const auto& node : nodes) variance += node.weight / mass * std::pow(node.c - mean, 2);
  if (variance == 0) return {{mean, mass}};
  return {{mean - std::sqrt(variance), mass / 2}, {mean + std::sqrt(variance), mass / 2}};
}

/// Samples with a = 1 or sigma = 1, one a column.
struct Atoms {
  Matrix x;
  Matrix teacher_means = {};  // empty for 0
  Matrix fixed = {};          // 1_k, with the atom's weight; empty for 0
  bool clean = true;          // x is a clean point, and not noise
};

/// The control's second moments, without its coefficients.
class FixedMoments {
 public:
  explicit FixedMoments(const kernels::Job& job)
      : basis(unflatten(job.basis.data(), job.shape.dim, job.shape.latent)),
        data_basis(unflatten(job.data_basis.data(), job.shape.points ? 0 : job.shape.dim,
                             job.shape.latent)),
        direction(unflatten(job.direction.data(), job.shape.tangent ? job.shape.dim : 0,
                            job.shape.latent)),
        job_(job),
        means_(unflatten(job.model.means.data(), job.shape.modes, job.shape.latent)) {
    const kernels::Shape& s = job.shape;
    gradient.setZero(s.dim, s.latent);
    p.setZero(s.modes, s.latent);
    gg.setZero(s.latent, s.latent);
    if (!s.hessian) return;
    levers.setZero(s.dim + s.modes, s.dim + s.modes);
    gaps.setZero(s.dim + s.modes, s.dim + s.latent);
  }

  void add(const Atoms& atoms, const std::vector<RuleNode>& rule) {
    const Index count = atoms.x.cols();
    const Matrix fixed = atoms.fixed.size() > 0 ? atoms.fixed : Matrix::Zero(means_.rows(), count);
    const Matrix z = inner(basis, atoms.x);
    const Matrix centre = inner(means_, fixed);
    for (const auto& [c, weight] : rule) {
      const Matrix g = centre + c * z;
      Matrix y = times(basis, g) - target(atoms, c);
      if (job_.drop_residual) y.setZero();
      loss += weight * y.squaredNorm();
      gg += weight * outer(g, g);
      Matrix q;
      if (job_.shape.tangent) {
        const Matrix shifts =
            unflatten(job_.direction.data() + basis.size(), means_.rows(), means_.cols());
        const Matrix dg = inner(shifts, fixed) + c * inner(direction, atoms.x);
        const Matrix dy = times(direction, g) + times(basis, dg);
        q = inner(direction, y) + inner(basis, dy);
        gradient += weight * (outer(dy, g) + outer(y, dg));
      } else {
        q = inner(basis, y);
        gradient += weight * outer(y, g);
      }
      gradient += weight * c * outer(atoms.x, q);
      p += weight * outer(fixed, q);
      if (!job_.shape.hessian) continue;
      const Matrix lever = beside(c * atoms.x.transpose(), fixed.transpose());
      levers += weight * inner(lever, lever);
      gaps += weight * inner(lever, beside(y.transpose(), g.transpose()));
    }
  }

  Matrix basis, data_basis, direction;
  double loss = 0;
  Matrix gradient, p, gg;
  Matrix levers;  // [c x, a 1_k] (x) itself
  Matrix gaps;    // [c x, a 1_k] (x) [y0, g0]

 private:
  [[nodiscard]] Matrix target(const Atoms& atoms, double c) const {
    if (job_.shape.teacher_modes == 0) return (atoms.clean ? 1 + c : 0) * atoms.x;
    Matrix g = c * inner(data_basis, atoms.x);
    if (atoms.teacher_means.size() > 0) g += atoms.teacher_means;
    return times(data_basis, g);
  }

  const kernels::Job& job_;
  Matrix means_;
};

/// Columns whose second moments are the noise's, as far as the job's sums see it.
Matrix noise_atoms(const kernels::Job& job, const FixedMoments& moments) {
  const kernels::Shape& s = job.shape;
  if (job.subspace_law) return moments.data_basis;
  if (s.hessian || s.dim <= 4 * s.latent) return Matrix::Identity(s.dim, s.dim);
  Matrix seen = moments.basis;
  for (const Matrix* more : {&moments.data_basis, &moments.direction}) {
    if (more->size() > 0) seen = beside(seen, *more);
  }
  return column_space(std::move(seen), kDoubleRounding);
}

/// Adds moments like SumLayout::gaps where they belong: J and Gamma hold them as multiples of I.
void add_gaps(const kernels::Shape& s, const MatrixView& gaps, double* sums) {
  const SumLayout layout(s);
  const int d = s.latent;
  const auto add_identity = [&](Index row, double value) {
    for (int a = 0; a < d; ++a) sums[layout.yx_j + row * tri(d) + tri(a) + a] += value;
  };
  for (int i = 0; i < s.dim; ++i) {
    const Index first = SumLayout::yx_row(i, d);
    for (int j = 0; j <= i; ++j) add_identity(first + j, gaps(i, j) + gaps(j, i));
    for (int a = 0; a < d; ++a) add_identity(first + i + 1 + a, gaps(i, s.dim + a));
  }
  for (Index k = 0; s.free_means && k < s.modes; ++k) {
    for (Index a = 0; a < d; ++a) {
      double* row = sums + layout.gamma_yg + ((k * d + a) * d + a) * gaps.cols();
      Vector::Map(row, gaps.cols()) += gaps.row(s.dim + k);
    }
  }
}

/// Adds the moments that multiply G: those of S, of T and of the terms with delta_kl.
void add_levers(const kernels::Shape& s, const Matrix& levers, double outside, const Matrix& gram,
                double* sums) {
  const SumLayout layout(s);
  const int d = s.latent;
  Vector packed(tri(d));
  for (int a = 0; a < d; ++a) packed.segment(tri(a), a + 1) = gram.col(a).head(a + 1);
  const auto add_gram = [&](Index first, Index row, double value) {
    Vector::Map(sums + first + row * tri(d), tri(d)) += value * packed;
  };
  add_gram(layout.xx_s, 0, outside);
  for (int i = 0; i < s.dim; ++i) {
    for (int j = 0; j <= i; ++j) add_gram(layout.xx_s, SumLayout::xx_row(i) + j, levers(i, j));
  }
  for (Index k = 0; s.free_means && k < s.modes; ++k) {
    add_gram(layout.own, k, levers(s.dim + k, s.dim + k));
    Matrix::Map(sums + layout.t_x + k * gram.size() * s.dim, s.dim, gram.size()) +=
        outer(levers.col(s.dim + k).head(s.dim), Vector(gram.reshaped()));
  }
}

class SimpleControlMean final : public ControlMean {
 public:
  explicit SimpleControlMean(const SampledProblem& sampled) {
    const kernels::Job& job = sampled.job;
    const auto centres = centres_of(job);
    const Vector weights = centre_weights(job);
    const Index d = job.shape.latent;
    const Index rows = centres.rows() + d + 1;
    std::vector<std::vector<Index>> members(job.shape.modes);
    for (Index j = 0; j < centres.cols(); ++j)
      members[static_cast<std::size_t>(job.control.modes[2 * j])].push_back(j);

    std::vector<double> values;
    for (Index k = 0; k < job.shape.modes; ++k) {
      Matrix group = Matrix::Zero(rows, std::ssize(members[k]));
      for (Index column = 0; const Index j : members[k]) {
        auto atom = group.col(column++);
        atom.head(centres.rows()) = centres.col(j);
        if (job.shape.teacher_modes > 0)
          atom.segment(centres.rows(), d) = Vector::Map(
              &job.teacher.means[static_cast<Index>(job.control.modes[2 * j + 1]) * d], d);
        atom(rows - 1) = 1;
        atom *= std::sqrt(weights(j));
      }
      group = with_fewer_columns(std::move(group));
      values.insert(values.end(), group.data(), group.data() + group.size());
      modes_.insert(modes_.end(), group.cols(), k);
    }
    atoms_ = Matrix::Map(values.data(), rows, std::ssize(modes_));

    for (const auto& [t, weight] : control_rule(job)) {
      signal_.push_back({1 / std::expm1(2 * t), weight * std::exp(-2 * t)});
      noise_.push_back({1 / std::expm1(2 * t), -weight * std::expm1(-2 * t)});
    }
    signal_ = two_node_rule(signal_);
    noise_ = two_node_rule(noise_);
  }

  [[nodiscard]] Vector of(const kernels::Job& job) const override {
    const kernels::Shape& s = job.shape;
    FixedMoments moments(job);
    for (Index first = 0; first < atoms_.cols(); first += kAtomBlock) {
      const auto block = atoms_.middleCols(first, std::min(kAtomBlock, atoms_.cols() - first));
      const auto centres = block.topRows(s.centre_width());
      Atoms atoms{.x = s.points ? Matrix(centres) : times(moments.data_basis, centres),
                  .teacher_means = block.middleRows(s.centre_width(), s.latent),
                  .fixed = Matrix::Zero(s.modes, block.cols())};
      for (Index j = 0; j < block.cols(); ++j)
        atoms.fixed(modes_[first + j], j) = block(block.rows() - 1, j);
      moments.add(atoms, signal_);
    }
    if (!job.finite) moments.add({.x = moments.data_basis}, signal_);
    moments.add({.x = noise_atoms(job, moments), .clean = false}, noise_);

    const kernels::Control& beta = job.control;
    const double first_order = s.tangent ? beta.curvature : beta.gradient;
    const SumLayout layout(s);
    Vector mean = Vector::Zero(layout.size);
    const auto put = [&](Index first, const Matrix& m) {
      RowMatrix::Map(&mean(first), m.rows(), m.cols()) = m;
    };
    mean(SumLayout::loss) = beta.loss * moments.loss;
    if (s.free_means) put(SumLayout::p, first_order * moments.p);
    put(layout.gradient, first_order * moments.gradient);
    put(layout.gg, beta.curvature * moments.gg);
    if (!s.hessian) return mean;
    double outside = 0;
    for (const auto& [c, weight] : noise_) outside += job.subspace_law ? 0 : weight * c * c;
    add_gaps(s, beta.curvature * moments.gaps, mean.data());
    add_levers(s, beta.curvature * moments.levers, beta.curvature * outside,
               inner(moments.basis, moments.basis), mean.data());
    return mean;
  }

 private:
  /// One a column: a centre, the teacher's mean for it, and a 1, all times the root of its weight.
  /// Only their second moments count, so a few columns stand for many centres.
  Matrix atoms_;
  std::vector<Index> modes_;              // the model's, for each atom
  std::vector<RuleNode> signal_, noise_;  // for the means of w a^2 f(c) and of w sigma^2 f(c)
};

}  // namespace

Matrix with_gaps_folded(const kernels::Shape& shape, const Matrix& sums) {
  const SumLayout layout(shape);
  const Index rest = layout.size - layout.xx_s;
  const Index width = shape.dim + shape.latent;
  Matrix plain(layout.size, sums.cols());
  plain << sums.topRows(layout.gaps), sums.bottomRows(rest);
  for (Index b = 0; b < sums.cols(); ++b)
    add_gaps(shape, unflatten(&sums(layout.gaps, b), (sums.rows() - layout.size) / width, width),
             plain.col(b).data());
  return plain;
}

std::shared_ptr<const ControlMean> simple_control_mean(const SampledProblem& sampled) {
  return std::make_shared<SimpleControlMean>(sampled);
}

}  // namespace warmstart
