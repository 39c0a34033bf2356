#include "host/models/mixture/rounding.hpp"

#include <algorithm>
#include <cmath>

#include "host/estimate/lanczos.hpp"
#include "host/models/mixture/assembly.hpp"
#include "host/models/mixture/control/control.hpp"

namespace warmstart {
namespace {

struct Arithmetic {
  double unit;       // of one operation
  double floor;      // relative error of sums of ordinary samples
  double underflow;  // below this, products are flushed to zero
};

constexpr Arithmetic kMixed{0x1p-24, kMixedRounding, 1e-32};
constexpr Arithmetic kDouble{0x1p-53, kDoubleRounding, 1e-300};

/// The roundoffs that a sample keeps of the terms that a control has taken from it.
constexpr double kSubtraction = 16;

struct Extent {
  double radius = 0;  // the farthest used mean from the mixture's centre
  double centre = 0;  // the centre's length
};

Extent extent_of(const kernels::Mixture& mixture, Index d) {
  const auto modes = static_cast<Index>(mixture.weights.size());
  const Matrix means = unflatten(mixture.means.data(), modes, d);
  const Matrix centre = times(unflatten(mixture.weights.data(), 1, modes), means);
  Extent extent{0, centre.norm()};
  for (Index k = 0; k < modes; ++k) {
    if (mixture.weights[k] == 0) continue;
    extent.radius = std::max(extent.radius, (means.row(k) - centre).norm());
  }
  return extent;
}

/// About the root mean square of |B'x| at the earliest time.
double projected_size(const SampledProblem& sampled, const Matrix& basis) {
  const kernels::Job& job = sampled.job;
  const Matrix map = job.shape.points ? basis : inner(sampled.data_basis, basis);
  if (job.shape.data.by_mode) {
    const kernels::Mixture& data = job.teacher;
    const Index modes = job.shape.data.modes;
    const Matrix squares = unflatten(data.means.data(), modes, job.shape.data.width).cwiseAbs2() +
                           unflatten(data.variances.data(), modes, job.shape.data.width);
    const double latent = squares.rowwise().sum().dot(Vector::Map(data.weights.data(), modes));
    return std::sqrt(std::exp(-2 * job.t_low) * latent * eigenvalues(inner(map, map)).maxCoeff() +
                     basis.squaredNorm());
  }
  const Matrix centres = centres_in(sampled, basis);
  const double signal = centres.squaredNorm() / static_cast<double>(centres.cols());
  return std::sqrt(std::exp(-2 * job.t_low) * signal + map.squaredNorm() + basis.squaredNorm());
}

/// The size of the terms in a mixture's logits, whose rounding is the weights' relative error.
double logit_size(const SampledProblem& sampled, const Extent& extent, const Matrix& basis) {
  const double decay = std::exp(-sampled.job.t_low);
  return decay * extent.radius *
         (decay * (extent.radius + extent.centre) + projected_size(sampled, basis));
}

/// What the error model needs of a posterior.
struct PosteriorSize {
  double logits = 0;
  double reach = 0;  // times a, the size of the terms of g that may cancel
};

PosteriorSize simple_size(const SampledProblem& sampled, const kernels::Mixture& mixture,
                          const Matrix& basis) {
  const Extent extent = extent_of(mixture, basis.cols());
  return {logit_size(sampled, extent, basis), extent.radius + extent.centre};
}

/// A union's logits hold |z - a mu|^2 times a precision, which between subspaces is 1 / sigma^2.
/// They do not shrink at late times, so their rounding reaches g.
PosteriorSize union_size(const SampledProblem& sampled, const kernels::Mixture& mixture,
                         const Matrix& basis, std::size_t subspaces) {
  const Index modes = std::ssize(mixture.weights);
  const Index width = std::ssize(mixture.means) / modes;
  const double reach = unflatten(mixture.means.data(), modes, width).rowwise().norm().maxCoeff();
  if (modes == 1) return {0, reach};
  const double decay = std::exp(-sampled.job.t_low);
  const double least = subspaces > 1 ? 0 : std::ranges::min(mixture.variances);
  const double variance = decay * decay * least - std::expm1(-2 * sampled.job.t_low);
  const double square = std::pow(projected_size(sampled, basis) + decay * reach, 2);
  return {square / variance, reach * (1 + square)};
}

/// The larger of the model's and the teacher's.
PosteriorSize posterior_size(const SampledProblem& sampled) {
  const auto of = [&](const kernels::Mixture& mixture, const Matrix& basis, std::size_t subspaces) {
    return sampled.general() ? union_size(sampled, mixture, basis, subspaces)
                             : simple_size(sampled, mixture, basis);
  };
  const PosteriorSize model = of(sampled.job.model, sampled.basis, sampled.parts.size());
  if (sampled.job.shape.teacher_modes == 0) return model;
  const PosteriorSize teacher =
      of(sampled.job.teacher, sampled.data_basis, sampled.data_parts.size());
  return {std::max(model.logits, teacher.logits), std::max(model.reach, teacher.reach)};
}

/// The size of what passes through the sums under a control.
double summed_norm(const SampledProblem& sampled, const Vector& moments) {
  const Vector control = sampled.control_mean->of(sampled.job);
  const Vector rest = moments - control;
  double norm = 2 * symmetric_norm(score_moment(sampled, rest));
  for (const Matrix& block : assemble_hessian(sampled, rest)) {
    if (block.size() > 0) norm = std::max(norm, symmetric_norm(block));
  }
  // The terms by two means cancel only after they are summed.
  const kernels::SumLayout layout(sampled.job.shape);
  if (sampled.free_rows() > 0)
    norm += 2 * control.segment(layout.own, layout.gradient - layout.own).lpNorm<Eigen::Infinity>();
  return norm;
}

}  // namespace

Rounding rounding_errors(const SampledProblem& sampled, const Vector& moments, double hessian_norm,
                         bool dense) {
  const kernels::Job& job = sampled.job;
  const Arithmetic& arithmetic = job.double_precision ? kDouble : kMixed;
  const auto [logits, reach] = posterior_size(sampled);
  const double relative = std::max(arithmetic.floor, arithmetic.unit * logits);

  // At large t the posterior mean is a small difference of the means, and keeps their rounding.
  double decay = 0;  // the largest a sqrt(w) over the times, roughly
  for (int i = 0; i <= (job.weight.varies() ? 16 : 0); ++i) {
    const double t = job.t_low * std::pow(job.t_high / job.t_low, i / 16.0);
    decay = std::max(decay, std::exp(-t) * std::sqrt(job.weight.at(t)));
  }
  const double g_error = 2 * arithmetic.unit * decay * reach;
  // A product is flushed to zero before the weight multiplies it.
  const double underflow = arithmetic.underflow * std::max(1.0, job.weight.at(job.t_high));
  const Matrix gg = score_moment(sampled, moments);
  const Matrix gram = inner(sampled.basis, sampled.basis);
  const double output = std::sqrt(std::abs(gg.cwiseProduct(gram).sum()));  // of V g
  const double y_error =
      4 * arithmetic.unit * output + g_error * std::sqrt(eigenvalues(gram).maxCoeff());

  // The squared and cross terms can cancel, so the Hessian's norm alone may understate them.
  const double scale = std::max(hessian_norm, 2 * eigenvalues(gg).maxCoeff());
  // A union's control is summed apart from the samples, and so takes nothing from their size.
  const bool controlled = dense && job.control.curvature > 0 && !sampled.general();
  const double summed = controlled ? summed_norm(sampled, moments) : INFINITY;
  // The control's mean has the rounding of any sum in float64.
  const double kept = std::max(kSubtraction * arithmetic.unit, kDouble.floor);
  const double loss = std::abs(moments(kernels::SumLayout::loss));
  return {relative * loss + y_error * (2 * std::sqrt(loss) + y_error) + underflow,
          std::sqrt(2 * scale) * (relative * std::sqrt(loss) + y_error) + underflow,
          std::min(relative * scale, relative * summed + kept * scale) +
              2 * g_error * std::sqrt(scale) + underflow};
}

}  // namespace warmstart
