#include "host/models/mixture/family.hpp"

#include "host/estimate/options.hpp"
#include "host/models/mixture/hessian.hpp"
#include "host/models/mixture/objective.hpp"
#include "host/models/mixture/open_loss.hpp"
#include "host/models/mixture/score.hpp"
#include "host/models/mixture/train.hpp"
#include "host/models/score/generate.hpp"
#include "host/models/score/reverse.hpp"

namespace warmstart {

void keep(Archive& archive, Subspace& subspace) {
  archive("latent_dim", subspace.latent_dim);
  archive("modes", subspace.modes);
}

namespace {

/// Only the d directions of V need steps: in the others the process is linear and is drawn at its
/// end.
Matrix sample_mixture(const Model& model, const Reverse& reverse, std::int64_t count,
                      std::uint64_t seed, const RunOptions& run) {
  const Matrix frame = svd(model.basis).u;         // orthonormal columns that hold V
  const Matrix basis = inner(frame, model.basis);  // V in that frame
  const Posterior posterior(model);
  const bool given = reverse.start.size() > 0;
  const std::vector<double> levels = reverse_levels(
      reverse, given ? 2 * outer(model.means, basis).rowwise().norm().maxCoeff() : 0);
  const Index d = frame.cols();
  const Index normals = frame.rows() + d * std::ssize(levels);
  const auto block = [&](Index first, Index n, const Attend& attend) -> Matrix {
    Matrix noise(normals, n);
    for (Index i = 0; i < n; ++i)
      draw_column(seed, kernels::Purpose::kReverse, first + i, noise, i);
    const Matrix start = given ? Matrix(reverse.start.middleRows(first, n).transpose()) : Matrix();
    const ReverseModel process{.clean =
                                   [&](const Matrix& y, const Level& level) {
                                     return times(basis, posterior.clean(inner(basis, y), level));
                                   },
                               .noise = [&](Index step) -> Matrix {
                                 return noise.middleRows(frame.rows() + step * d, d);
                               }};
    Matrix y = given ? inner(frame, start) : process.noise(0);
    const Level last = run_reverse(process, levels, attend, y);
    if (reverse.denoise) return times(frame, process.clean(y, last));

    // From N(0, I), the variance starts a^2 above sigma^2, and that excess decays.
    const Level top = Level::at(reverse.t_high);
    const double memory = top.decay / last.decay * std::pow(last.sigma / top.sigma, 2);
    Matrix outside = noise.topRows(frame.rows());
    if (given) {
      const double variance = std::pow(last.sigma, 2) - std::pow(memory * top.sigma, 2);
      outside = memory * start + std::sqrt(std::max(variance, 0.0)) * outside;
    } else {
      outside *= std::hypot(last.sigma, memory * top.decay);
    }
    return outside + times(frame, y - inner(frame, outside));
  };
  return in_blocks(count, frame.rows(), normals, run, block);
}

/// From which on the model's noisy points cannot be told from N(0, I).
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

/// The largest eigenvalue k of a mode's L'(V'V - I) L, or 0. If it is positive, the score pushes
/// outwards at early times, and the reverse process spreads its samples by about sigma^(-2k).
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

/// The share of the pairs of samples from one start that have the same mode, the one that explains
/// them best at time t. `paths` rows in a row share each start.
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

class MixtureFamily final : public Family {
 public:
  /// It comes last, and has every model that no other family has.
  [[nodiscard]] bool holds(const Model& /*model*/) const override { return true; }

  void validate(const Model& model) const override {
    ProblemSize size = size_of({.data = {}, .model = model, .loss = {}});
    size.data_modes = 1;
    check_limits(size);
    validate_model(model);
    if (!is_simple(model)) validate_general(model.symmetric, {});
  }
  void validate(const Problem& problem, const EstimateOptions& estimate) const override {
    warmstart::validate(problem, estimate);
  }

  [[nodiscard]] Index dim(const Model& model) const override { return model.basis.rows(); }

  [[nodiscard]] Score score(const Model& model) const override {
    return [&model, posterior = Posterior(model)](const Matrix& x, const Level& level) -> Matrix {
      const Matrix clean = times(model.basis, posterior.clean(inner(model.basis, x), level));
      return (level.decay * clean - x) / (level.sigma * level.sigma);
    };
  }

  void keep(Archive& archive, Model& model) const override {
    enum class SavedFree { kBasis, kBoth, kMeans, kNeither };
    FreeBlocks& free = model.free;
    SavedFree saved = free.means ? SavedFree::kMeans : SavedFree::kNeither;
    if (free.basis) saved = free.means ? SavedFree::kBoth : SavedFree::kBasis;
    archive("basis", model.basis);
    archive("means", model.means);
    archive("weights", model.weights);
    archive("symmetric", model.symmetric);
    archive("free", saved);
    archive("constraint", model.constraint);
    archive.if_present("subspaces", model.subspaces);
    archive.if_present("factors", model.factors);
    archive.if_present("free_factors", free.factors);
    archive.if_present("free_weights", free.weights);
    free.basis = saved == SavedFree::kBasis || saved == SavedFree::kBoth;
    free.means = saved == SavedFree::kMeans || saved == SavedFree::kBoth;
  }

  [[nodiscard]] HessianResult hessian(const Workers& workers, const Problem& problem,
                                      const EstimateOptions& estimate,
                                      const RunOptions& run) const override {
    return hessian_on(workers, problem, estimate, run);
  }
  [[nodiscard]] TrainResult train(const Workers& workers, const Problem& problem,
                                  const Descent& descent, const EstimateOptions& estimate,
                                  const RunOptions& run) const override {
    return train_on(workers, problem, descent, with_count(estimate), run);
  }
  [[nodiscard]] HessianTimes product(const std::shared_ptr<const HessianResult>& result,
                                     Problem problem, const EstimateOptions& estimate,
                                     int threads) const override {
    if (!result->matrix_free) {
      return [result](const Vector& v) {
        const kernels::SerialBlas serial;
        return reduced_product(result->span, result->hessian, v);
      };
    }
    const Vector point = parameters_of(problem.model);
    return replayed_product(
        result, point, threads, [problem = std::move(problem), estimate](const Workers& workers) {
          auto loss = std::make_unique<MixtureObjective>(workers, problem, Matrix(), estimate);
          loss->choose_estimator(loss->point_of(problem.model), Use::kHessian);
          return loss;
        });
  }
  [[nodiscard]] std::unique_ptr<OpenLoss> open_loss(const Workers& workers, const Problem& problem,
                                                    const EstimateOptions& estimate,
                                                    int threads) const override {
    return open_mixture(workers, problem, estimate, threads);
  }
  [[nodiscard]] Matrix sample(const Model& model, const Reverse& reverse, std::int64_t count,
                              std::uint64_t seed, const RunOptions& run) const override {
    return sample_mixture(model, reverse, count, seed, run);
  }

  [[nodiscard]] std::optional<double> starting_time(const Model& model,
                                                    const Reverse& asked) const override {
    const double t = std::max(std::min(asked.t_high, Reverse().t_high), time_of_pure_noise(model));
    return t > asked.t_low ? t : asked.t_high;
  }

  /// It holds until its samples have spread to twice their width.
  [[nodiscard]] std::pair<double, double> usual_times(const Model& model, const Loss& /*loss*/,
                                                      double t_high) const override {
    const double excess = overshoot(model);
    const double noise = excess > 0 ? std::exp2(-1 / excess) : 0;
    return {std::max(-std::log1p(-noise) / 2, Reverse().t_low), t_high};
  }

  void describe(const Model& model, const Reverse& reverse, Index paths,
                Generated& generated) const override {
    constexpr double kVisibleSpreading = 1.1;
    if (paths > 1)
      generated.same_mode = share_in_same_mode(model, generated.samples, reverse.t_low, paths);
    if (std::pow(Level::at(reverse.t_low).sigma, -2 * overshoot(model)) <= kVisibleSpreading)
      return;
    warn(generated.warnings,
         "the model's basis is longer than an orthonormal one, so its score is that of no "
         "density, and its samples widen until the reverse process ends at t = {:.2g}; "
         R"(model.constraint = "orthonormal" prevents that)",
         reverse.t_low);
  }
};

}  // namespace

const Family& mixture_family() {
  static const MixtureFamily family;
  return family;
}

}  // namespace warmstart
