// The formulas are in docs/methods.md; the layout of the moments is kernels::SumLayout.
#include "host/models/mixture/assembly.hpp"

#include "host/models/mixture/union/assembly.hpp"

namespace warmstart {
namespace {

using kernels::SumLayout;
using kernels::sym;
using kernels::tri;
using RowView = Eigen::Map<const RowMatrix>;

Matrix unpack(const double* triangle, int d) {
  Matrix m(d, d);
  for (int b = 0; b < d; ++b) {
    for (int a = 0; a < d; ++a) m(a, b) = triangle[sym(a, b)];
  }
  return m;
}

/// Writes half the Hessian's blocks, on and below the diagonal.
class Assembler {
 public:
  Assembler(const SampledProblem& sampled, const Vector& moments)
      : sampled_(sampled),
        layout_(sampled.job.shape),
        sums_(moments.data()),
        dim_(sampled.job.shape.dim),
        d_(sampled.job.shape.latent),
        modes_(sampled.job.shape.modes) {}

  /// delta_ij gg' + x_i x_j S + (y_i x_j + x_i y_j) J + g (VJ)_i x_j + x_i (VJ)_j' g'.
  void basis_by_basis(const Matrix& gg, Matrix& h) const {
    const Index width = tri(latent());
    const double* xx = sums_ + layout_.xx_s;
    const double* yx = sums_ + layout_.yx_j;
    Matrix xgj(d_, d_ * d_);  // (e, a + d b) = E[x_j g_a J_eb]
    for (int j = 0; j < dim_; ++j) {
      for (Index a = 0; a < d_; ++a) {
        const double* packed = yx + (SumLayout::yx_row(j, latent()) + j + 1 + a) * width;
        for (int b = 0; b < d_; ++b) {
          for (int e = 0; e < d_; ++e) xgj(e, a + d_ * b) = packed[sym(e, b)];
        }
      }
      const Matrix mixed = outer(Matrix(xgj.transpose()), sampled_.basis);  // (a + d b, i)
      for (Index i = 0; i < dim_; ++i) {
        const Eigen::Map<const Matrix> term(mixed.col(i).data(), d_, d_);
        if (i >= j) block(h, i, j) += term;
        if (i <= j) block(h, j, i) += term.transpose();
      }
      for (int i = 0; i <= j; ++i) {
        block(h, j, i) += unpack(xx + (SumLayout::xx_row(j) + i) * width, latent()) +
                          unpack(yx + (SumLayout::yx_row(j, latent()) + i) * width, latent());
      }
      block(h, j, j) += gg;
    }
  }

  /// g_a (V Gamma_k)_ib + y_i (Gamma_k)_ab + x_i (T_k)_ab, in row (k, b) and column (i, a).
  void means_by_basis(Matrix& h) const {
    const RowView gamma(sums_ + layout_.gamma_yg, modes_ * d_ * d_, dim_ + d_);
    const RowView t(sums_ + layout_.t_x, modes_ * d_ * d_, dim_);
    Matrix gamma_g(d_, d_);  // (e, a) = E[(Gamma_k)_eb g_a]
    for (Index k = 0; k < modes_; ++k) {
      for (Index b = 0; b < d_; ++b) {
        for (Index e = 0; e < d_; ++e) gamma_g.row(e) = gamma.row((k * d_ + e) * d_ + b).tail(d_);
        const Matrix through_basis = times(sampled_.basis, gamma_g);
        for (Index a = 0; a < d_; ++a) {
          const Index row = (k * d_ + a) * d_ + b;
          for (Index i = 0; i < dim_; ++i) {
            h((dim_ + k) * d_ + b, i * d_ + a) = through_basis(i, a) + gamma(row, i) + t(row, i);
          }
        }
      }
    }
  }

  /// Gamma_k' G Gamma_l holds nu_k' G nu_l, which does not factor into a k part and an l part. With
  /// s = mu_l - mu_k it equals (nu_k' G nu_k + nu_l' G nu_l - s' G s) / 2, whose terms do.
  void means_by_means(Matrix& h) const {
    const Index n = modes_ * d_;
    const RowView pairs(sums_ + layout_.pairs, 2 * n + modes_, n + modes_);
    const Matrix gram = inner(sampled_.basis, sampled_.basis);
    for (Index k = 0; k < modes_; ++k) {
      for (Index l = 0; l <= k; ++l) {
        const Vector step = (sampled_.means.row(l) - sampled_.means.row(k)).transpose();
        const Vector pull = times(gram, step);
        const double energy = step.dot(pull) / 2;
        for (Index e = 0; e < d_; ++e) {
          for (Index b = 0; b < d_; ++b) {
            const Index kb = k * d_ + b;
            const Index le = l * d_ + e;
            h(dim_ * d_ + kb, dim_ * d_ + le) =
                pairs(2 * n + k, n + l) * gram(b, e) + pairs(kb, le) + pairs(le, kb) +
                pull(b) * pairs(2 * n + k, le) - pull(e) * pairs(2 * n + l, kb) -
                energy * pairs(n + kb, le);
          }
        }
      }
      block(h, dim_ + k, dim_ + k) += unpack(sums_ + layout_.own + k * tri(latent()), latent());
    }
  }

  /// Outside the sampled space y and V vanish and x is independent noise, which leaves two terms.
  [[nodiscard]] Matrix spare(const Matrix& gg) const {
    return gg + unpack(sums_ + layout_.xx_s, latent());
  }

 private:
  [[nodiscard]] int latent() const { return static_cast<int>(d_); }
  Eigen::Block<Matrix> block(Matrix& h, Index i, Index j) const {
    return h.block(i * d_, j * d_, d_, d_);
  }

  const SampledProblem& sampled_;
  SumLayout layout_;
  const double* sums_;
  Index dim_, d_, modes_;
};

Matrix simple_core(const SampledProblem& sampled, const Assembler& assembler, const Matrix& gg) {
  const Index d = sampled.basis.cols();
  const bool free_means = sampled.job.shape.free_means;
  const Index size = sampled.basis.size() + (free_means ? sampled.means.size() : 0);
  Matrix core = Matrix::Zero(size, size);
  if (sampled.free_basis) assembler.basis_by_basis(gg, core);
  if (free_means) {
    assembler.means_by_basis(core);
    assembler.means_by_means(core);
  }
  mirror_lower(core);
  if (free_means && sampled.symmetric) {  // the second mean is minus the first
    core.middleRows(size - 2 * d, d) -= core.bottomRows(d);
    core.middleCols(size - 2 * d, d) -= core.rightCols(d);
    core.conservativeResize(size - d, size - d);
    mirror_lower(core);
  }
  if (sampled.free_basis) return core;
  return core.bottomRightCorner(sampled.core_size(), sampled.core_size());
}

Matrix union_core(const SampledProblem& sampled, const Assembler& assembler, const Matrix& gg,
                  const Vector& moments) {
  Matrix core = Matrix::Zero(sampled.core_size(), sampled.core_size());
  if (sampled.free_basis) assembler.basis_by_basis(gg, core);
  if (sampled.mode_parameters > 0)
    core.bottomRows(sampled.mode_parameters) = mode_hessian(sampled, moments);
  mirror_lower(core);
  return core;
}

Matrix basis_gradient(const SampledProblem& sampled, const Vector& moments) {
  return 2 * unflatten(moments.data() + SumLayout(sampled.job.shape).gradient, sampled.basis.rows(),
                       sampled.basis.cols());
}

}  // namespace

Matrix constraint_multiplier(const SampledProblem& sampled, const Vector& moments) {
  const Matrix overlap = inner(sampled.basis, basis_gradient(sampled, moments));
  Matrix multiplier = Matrix::Zero(overlap.rows(), overlap.cols());
  for (const Part& part : sampled.parts) {
    const auto own = Eigen::seqN(part.column, part.width);
    multiplier(own, own) = (overlap(own, own) + overlap(own, own).transpose()) / 2;
  }
  return multiplier;
}

Matrix score_moment(const SampledProblem& sampled, const Vector& moments) {
  const Index d = sampled.basis.cols();
  Matrix gg = unflatten(moments.data() + SumLayout(sampled.job.shape).gg, d, d);
  mirror_lower(gg);
  return gg;
}

Vector assemble_gradient(const SampledProblem& sampled, const Vector& moments) {
  const Index means = sampled.mode_parameters;
  Matrix by_basis = basis_gradient(sampled, moments);
  if (sampled.orthonormal)
    by_basis -= times(sampled.basis, constraint_multiplier(sampled, moments));

  Vector gradient(sampled.core_size());
  if (sampled.free_basis) gradient.head(by_basis.size()) = by_basis.transpose().reshaped();
  if (sampled.general()) {
    gradient.tail(means) = 2 * mode_gradient(sampled, moments);
    return gradient;
  }
  gradient.tail(means) = 2 * moments.segment(SumLayout::p, means);
  if (sampled.symmetric) gradient.tail(means) -= 2 * moments.segment(SumLayout::p + means, means);
  return gradient;
}

Blocks assemble_hessian(const SampledProblem& sampled, const Vector& moments) {
  const Assembler assembler(sampled, moments);

  // The constraint's term has the same form as delta_ij gg'.
  Matrix gg = score_moment(sampled, moments);
  if (sampled.orthonormal) gg -= constraint_multiplier(sampled, moments) / 2;

  Matrix core = sampled.general() ? union_core(sampled, assembler, gg, moments)
                                  : simple_core(sampled, assembler, gg);
  core *= 2;
  return {std::move(core), sampled.outside > 0 ? Matrix(2 * assembler.spare(gg)) : Matrix()};
}

}  // namespace warmstart
