#include "host/models/mixture/sample.hpp"

#include "host/models/mixture/score.hpp"
#include "host/models/score/reverse.hpp"

namespace warmstart {
namespace {

using kernels::Purpose;

/// Only the d directions of V need steps: in the others the process is linear and is drawn at its
/// end.
class Generator {
 public:
  Generator(const Model& model, const Reverse& reverse)
      : reverse_(reverse),
        frame_(svd(model.basis).u),
        basis_(inner(frame_, model.basis)),
        posterior_(model),
        levels_(
            reverse_levels(reverse, reverse.start.size() > 0
                                        ? 2 * outer(model.means, basis_).rowwise().norm().maxCoeff()
                                        : 0)) {}

  [[nodiscard]] Index normals() const {
    return frame_.rows() + frame_.cols() * std::ssize(levels_);
  }

  /// `start` has a column for each of the noise's, or none.
  [[nodiscard]] Matrix run(const Matrix& start, const Matrix& noise, const Attend& attend) const {
    const Index d = frame_.cols();
    const ReverseModel model{.clean =
                                 [&](const Matrix& y, const Level& level) {
                                   return times(basis_, posterior_.clean(inner(basis_, y), level));
                                 },
                             .noise = [&](Index step) -> Matrix {
                               return noise.middleRows(frame_.rows() + step * d, d);
                             }};
    Matrix y = start.size() > 0 ? inner(frame_, start) : model.noise(0);
    const Level last = run_reverse(model, levels_, attend, y);
    if (reverse_.denoise) return times(frame_, model.clean(y, last));

    // From N(0, I), the variance starts a^2 above sigma^2, and that excess decays.
    const Level first = Level::at(reverse_.t_high);
    const double memory = first.decay / last.decay * std::pow(last.sigma / first.sigma, 2);
    Matrix outside = noise.topRows(frame_.rows());
    if (start.size() > 0) {
      const double variance = std::pow(last.sigma, 2) - std::pow(memory * first.sigma, 2);
      outside = memory * start + std::sqrt(std::max(variance, 0.0)) * outside;
    } else {
      outside *= std::hypot(last.sigma, memory * first.decay);
    }
    return outside + times(frame_, y - inner(frame_, outside));
  }

 private:
  const Reverse& reverse_;
  Matrix frame_;  // orthonormal columns that hold V
  Matrix basis_;  // V in that frame
  Posterior posterior_;
  std::vector<double> levels_;
};

}  // namespace

double time_of_pure_noise(const Model& model) {
  constexpr double kSignalLeft = 0.01;
  const Matrix gram = inner(model.basis, model.basis);
  double square = 1;
  for_each_mode(parts_of(model), [&](Index k, const Part& part) {
    const Matrix mean = model.means.row(k).segment(part.column, part.width).transpose();
    const Matrix spanning = beside(mean, factor_of(model, k, part));
    const Matrix own = gram.block(part.column, part.column, part.width, part.width);
    square = std::max(square, inner(spanning, times(own, spanning)).diagonal().maxCoeff());
  });
  return std::log(std::sqrt(square) / kSignalLeft);
}

double overshoot(const Model& model) {
  double most = 0;
  for (const Part& part : parts_of(model)) {
    const Matrix own = model.basis.middleCols(part.column, part.width);
    const Matrix over = inner(own, own) - Matrix::Identity(part.width, part.width);
    for (Index k = 0; k < (model.factors.empty() ? 1 : part.modes); ++k) {
      const Matrix factor = factor_of(model, part.row + k, part);
      most = std::max(most, eigenvalues(inner(factor, times(over, factor))).maxCoeff());
    }
  }
  return most;
}

Matrix sample_mixture(const Model& model, const Reverse& reverse, std::int64_t count,
                      std::uint64_t seed, const RunOptions& run) {
  const Generator generator(model, reverse);
  return in_blocks(count, model.basis.rows(), generator.normals(), run,
                   [&](Index first, Index n, const Attend& attend) {
                     Matrix noise(generator.normals(), n);
                     for (Index i = 0; i < n; ++i)
                       draw_column(seed, Purpose::kReverse, first + i, noise, i);
                     Matrix start;
                     if (reverse.start.size() > 0)
                       start = reverse.start.middleRows(first, n).transpose();
                     return generator.run(start, noise, attend);
                   });
}

double share_in_same_mode(const Model& model, const Matrix& samples, double t, Index paths) {
  const Posterior posterior(model);
  double pairs = 0;
  for (Index first = 0; first < samples.rows(); first += paths) {
    const Matrix weights = posterior.weights(
        times(samples.middleRows(first, paths), model.basis).transpose(), Level::at(t));
    Vector counts = Vector::Zero(weights.rows());
    for (const auto column : weights.colwise())
      ++counts(std::max_element(column.begin(), column.end()) - column.begin());
    pairs += counts.squaredNorm() - static_cast<double>(paths);
  }
  return pairs / static_cast<double>(samples.rows() * (paths - 1));
}

}  // namespace warmstart
