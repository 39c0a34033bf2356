#include "host/models/features/closed_form.hpp"

#include <numbers>

#include "host/models/score/level.hpp"
#include "host/models/score/subspaces.hpp"
#include "host/models/score/times.hpp"

namespace warmstart {
namespace {

/// E[relu(u) relu(v)] for each pair of centred normals with this covariance.
Matrix arc_cosine_kernel(Matrix covariance) {
  const Vector deviations = covariance.diagonal().cwiseSqrt();
  for (Index j = 0; j < covariance.cols(); ++j) {
    for (Index i = j; i < covariance.rows(); ++i) {
      const double scale = deviations(i) * deviations(j);
      const double cosine = scale > 0 ? std::clamp(covariance(i, j) / scale, -1.0, 1.0) : 0;
      const double angle = std::acos(cosine);
      covariance(i, j) =
          scale * (std::sin(angle) + (std::numbers::pi - angle) * cosine) / (2 * std::numbers::pi);
    }
  }
  mirror_lower(covariance);
  return covariance;
}

}  // namespace

/// By Stein's lemma, both targets have E[target phi'] = -W' / (2 sqrt(m)).
std::optional<ClosedForm> arc_cosine_form(const Problem& problem) {
  const Features& features = problem.model.features.value();
  const Data& data = problem.data;
  const auto [t, latest] = time_range(problem.loss);
  const bool score = problem.loss.kind != LossKind::kDenoising;
  if (features.activation != Activation::kRelu || features.embedding.size() > 0 || t != latest ||
      data.means.rows() != 1 || !data.means.isZero(0) || data.latents.size() > 0 ||
      data.law != Law::kForward ||
      (problem.loss.kind == LossKind::kTeacher &&
       orthonormality_error(data.basis) > kExactlyOrthonormal))
    return std::nullopt;

  const auto [a, sigma] = Level::at(t);
  const Matrix& w = features.projection;
  const auto m = static_cast<double>(w.rows());
  const Matrix root = a * times(data.basis, factor_of(data, 0, parts_of(data)[0]));
  const Matrix inputs = beside(times(w, root), sigma * w);
  Matrix second = arc_cosine_kernel(outer(inputs, inputs));
  second /= m;

  const Vector signal = eigenvalues(inner(root, root));
  const double noise = sigma * sigma;
  const double explained = score ? (signal.array() / (signal.array() + noise)).sum() : 0;
  const double loss =
      (static_cast<double>(w.cols()) - explained) / noise +
      features.readout.cwiseProduct(times(features.readout, second) + w.transpose() / std::sqrt(m))
          .sum();
  kernels::Job timing;
  set_times(timing, problem.loss);
  const double weight = timing.weight.at(t);
  const Vector values = 2 * weight * eigenvalues(std::move(second));
  return ClosedForm{.loss = weight * loss,
                    .smallest = values(0),
                    .error = kDoubleRounding * values.maxCoeff(),
                    .eigenvalues = values};
}

}  // namespace warmstart
