#include "host/models/score/data.hpp"

#include <algorithm>
#include <numeric>
#include "host/models/score/reverse.hpp"
#include "host/models/score/times.hpp"
#include "host/models/score/validate.hpp"
#include "kernels/blas.hpp"

namespace warmstart {
namespace {

/// Turns a uniform number into a mode. Empty weights are equal.
class ModePicker {
 public:
  ModePicker(const Vector& weights, Index modes)
      : cumulative_(flatten(normalized_weights(weights, modes))) {
    std::partial_sum(cumulative_.begin(), cumulative_.end(), cumulative_.begin());
  }

  Index operator()(double uniform) const {
    return std::upper_bound(cumulative_.begin(), cumulative_.end() - 1, uniform) -
           cumulative_.begin();
  }

 private:
  std::vector<double> cumulative_;
};

/// Turns normal numbers into a latent of one of the data's modes.
class LatentLaw {
 public:
  explicit LatentLaw(const Data& data) : means_(data.means) {
    if (!is_simple(data)) frames_ = frames_of(data);
  }

  /// `signal` times a latent of the mode, plus noise of this deviation within its subspace.
  [[nodiscard]] Vector draw(Index mode, const Vector& normals, double signal = 1,
                            double noise = 0) const {
    Vector latent = signal * means_.row(mode).transpose();
    if (frames_.empty()) return latent + std::hypot(signal, noise) * normals;
    const Frame& frame = frames_[mode];
    const auto own = Eigen::seqN(frame.part.column, frame.part.width);
    const Vector deviations = (signal * signal * frame.variances.array() + noise * noise).sqrt();
    latent(own) += frame.axes * deviations.cwiseProduct(frame.axes.transpose() * normals(own));
    return latent;
  }

 private:
  Matrix means_;
  std::vector<Frame> frames_;  // empty for a simple mixture
};

}  // namespace

Matrix draw_latents(const Data& data, Index count, std::uint64_t seed, kernels::Purpose purpose) {
  const ModePicker pick(data.weights, data.means.rows());
  const LatentLaw law(data);
  Matrix latents(count, data.means.cols());
  Vector noise(latents.cols());
  for (Index i = 0; i < count; ++i) {
    const Index mode = pick(
        kernels::draw_on_host(seed, purpose, i, {noise.data(), noise.data() + noise.size()}).mode);
    latents.row(i) = law.draw(mode, noise);
  }
  return latents;
}

Matrix training_points(const Data& data) {
  return data.latents.size() > 0 ? outer(data.latents, data.basis) : data.points;
}

Matrix set_data(kernels::Job& job, const Data& data, const Loss& loss, const Matrix& span) {
  kernels::Shape& shape = job.shape;
  const bool reduced = span.size() > 0;
  shape.points = data.points.size() > 0;
  job.finite = shape.points || data.latents.size() > 0;
  job.subspace_law = data.law == Law::kSubspace;
  set_times(job, loss);
  if (shape.points) {
    job.centres = std::make_shared<kernels::Centres>(
        kernels::Centres{reduced ? flatten(times(data.points, span)) : flatten(data.points), {}});
    return {};
  }

  const Index modes = data.means.rows();
  kernels::Centres centres{flatten(data.latents), {}};
  if (!job.finite) {
    const Matrix numbers = Vector::LinSpaced(modes, 0, static_cast<double>(modes - 1));
    centres = {flatten(shape.simple() ? data.means : numbers),
               flatten(normalized_weights(data.weights, modes))};
  }
  job.centres = std::make_shared<kernels::Centres>(std::move(centres));
  if (loss.kind != LossKind::kDenoising) shape.teacher_modes = static_cast<int>(modes);
  if (!shape.simple()) {
    const std::vector<Frame> frames = frames_of(data);
    job.teacher = packed(frames, data.weights);
    shape.data = {.latent = static_cast<int>(data.basis.cols()),
                  .modes = static_cast<int>(modes),
                  .width = widest(frames),
                  .by_mode = !job.finite};
  } else if (loss.kind != LossKind::kDenoising) {
    job.teacher = packed(data.means, data.weights);
  }
  Matrix basis = reduced ? inner(span, data.basis) : data.basis;
  job.data_basis = flatten(basis);
  return basis;
}

Matrix sample_data(const Data& data, const Loss& loss, std::int64_t count, std::uint64_t seed,
                   const RunOptions& run) {
  const kernels::SerialBlas serial;
  validate_for_sampling(data, loss);
  const bool points = data.points.size() > 0;
  const bool finite = points || data.latents.size() > 0;
  const Matrix& centres = points ? data.points : (finite ? data.latents : data.means);
  const Index dim = points ? data.points.cols() : data.basis.rows();
  const Index d = data.basis.cols();
  const ModePicker pick(finite ? Vector() : data.weights, centres.rows());
  const LatentLaw law(data);
  kernels::Job timing;
  set_times(timing, loss);
  const bool forward = data.law == Law::kForward;

  return in_blocks(count, dim, d + dim, run, [&](Index first, Index n, const Attend& /*attend*/) {
    Matrix noise(d + dim, n);
    Matrix signal(centres.cols(), n);
    for (Index i = 0; i < n; ++i) {
      const kernels::Choices choices =
          draw_column(seed, kernels::Purpose::kSamples, first + i, noise, i);
      const Level level = Level::at(time_at(timing, choices.time));
      const Index centre = pick(choices.mode);
      const double within = forward ? 0 : level.sigma;
      if (finite) {
        signal.col(i) = level.decay * centres.row(centre).transpose();
        if (!points) signal.col(i) += within * noise.col(i).head(d);
      } else {
        signal.col(i) = law.draw(centre, noise.col(i).head(d), level.decay, within);
      }
      noise.col(i) *= forward ? level.sigma : 0;
    }
    return Matrix((points ? signal : times(data.basis, signal)) + noise.bottomRows(dim));
  });
}

}  // namespace warmstart
