#include "host/models/features/family.hpp"

#include "host/bad_input.hpp"
#include "host/models/features/hessian.hpp"
#include "host/models/features/model.hpp"
#include "host/models/features/objective.hpp"
#include "host/models/features/train.hpp"
#include "host/models/score/generate.hpp"
#include "host/models/score/size.hpp"
#include "host/warn.hpp"

namespace warmstart {

void keep(Archive& archive, Features& features) {
  archive("projection", features.projection);
  archive("readout", features.readout);
  archive("activation", features.activation);
  archive("embedding", features.embedding);
  archive.if_present("t_low", features.t_low);
  archive.if_present("t_high", features.t_high);
  archive.if_present("noisy_data", features.noisy_data);
}

namespace {

class FeatureFamily final : public ObjectiveFamily {
 public:
  [[nodiscard]] bool holds(const Model& model) const override { return model.features.has_value(); }
  void validate(const Model& model) const override { validate_features(of(model)); }
  void validate(const Problem& problem, const EstimateOptions& estimate) const override {
    validate_feature_problem(problem, estimate, estimate.method != Method::kMatrixFree);
  }
  [[nodiscard]] Index dim(const Model& model) const override { return of(model).projection.cols(); }
  [[nodiscard]] Score score(const Model& model) const override {
    return [&features = of(model)](const Matrix& x, const Level& level) -> Matrix {
      Matrix phi = times(features.projection, x);
      if (features.embedding.size() > 0) {
        const double angle = std::atan2(level.sigma, level.decay);
        phi.colwise() += features.embedding *
                         Vector::NullaryExpr(features.embedding.cols(), [&](Index i) {
                           const double multiple = std::ldexp(angle, static_cast<int>(i / 2));
                           return i % 2 == 0 ? std::cos(multiple) : std::sin(multiple);
                         }).eval();
      }
      // Eigen has a vector exp for float64, and no vector tanh.
      phi = features.activation == Activation::kTanh ? Matrix(1 - 2 / (1 + (2 * phi.array()).exp()))
                                                     : Matrix(phi.cwiseMax(0));
      return times(features.readout, phi) / std::sqrt(real(phi.rows()));
    };
  }
  void keep(Archive& archive, Model& model) const override {
    archive.if_present("features", model.features);
  }

  [[nodiscard]] Vector parameters(const Model& model) const override { return readout_of(model); }
  [[nodiscard]] Model with_parameters(Model model, const Vector& parameters) const override {
    return with_readout(std::move(model), parameters);
  }
  [[nodiscard]] std::unique_ptr<Objective> objective(
      const Workers& workers, const Problem& problem,
      const EstimateOptions& estimate) const override {
    return std::make_unique<FeatureObjective>(workers, problem, estimate);
  }

  [[nodiscard]] HessianResult hessian(const Workers& workers, const Problem& problem,
                                      const EstimateOptions& estimate,
                                      const RunOptions& run) const override {
    const bool whole = estimate.method != Method::kMatrixFree;
    HessianResult result = whole ? feature_hessian(workers, problem, estimate, run)
                                 : ObjectiveFamily::hessian(workers, problem, estimate, run);
    if (!whole) result.importance = FeatureObjective(workers, problem, estimate).importance();
    if (result.samples < static_cast<std::uint64_t>(of(problem.model).projection.rows()))
      warn(result.warnings,
           "there are fewer samples than features, so the lowest eigenvalues come out as 0; raise "
           "estimate.samples");
    return result;
  }
  [[nodiscard]] TrainResult train(const Workers& workers, const Problem& problem,
                                  const Descent& descent, const EstimateOptions& estimate,
                                  const RunOptions& run) const override {
    return train_features(workers, problem, descent, estimate, run);
  }
  [[nodiscard]] HessianTimes product(const std::shared_ptr<const HessianResult>& result,
                                     Problem problem, const EstimateOptions& estimate,
                                     int threads) const override {
    if (result->matrix_free)
      return ObjectiveFamily::product(result, std::move(problem), estimate, threads);
    return [result](const Vector& v) -> Vector {
      const kernels::SerialBlas serial;
      const Matrix& block = result->hessian.spare;
      return times(block, Matrix::Map(v.data(), block.rows(), v.size() / block.rows())).reshaped();
    };
  }

  /// Trained features begin at their noisy data.
  [[nodiscard]] Matrix sample(const Model& model, const Reverse& reverse, std::int64_t count,
                              std::uint64_t seed, const RunOptions& run) const override {
    const Matrix& noisy = of(model).noisy_data;
    if (reverse.start.size() > 0 || noisy.size() == 0 || count < 1)
      return Family::sample(model, reverse, count, seed, run);
    require_memory(16 * real(count) * real(noisy.cols()), "lower sample.count");
    Reverse from_data = reverse;
    from_data.start.resize(count, noisy.cols());
    const auto offset = static_cast<Index>(Draws{.seed = seed}.key() % noisy.rows());
    for (Index i = 0; i < count; ++i)
      from_data.start.row(i) = noisy.row((offset + i) % noisy.rows());
    return Family::sample(model, from_data, count, seed, run);
  }
  [[nodiscard]] std::optional<double> starting_time(const Model& model,
                                                    const Reverse& /*asked*/) const override {
    return of(model).noisy_data.size() > 0 ? std::optional(of(model).t_high) : std::nullopt;
  }
  [[nodiscard]] std::pair<double, double> usual_times(const Model& model, const Loss& loss,
                                                      double /*t_high*/) const override {
    const std::pair times = lacks_training(model) ? std::pair(loss.t_low, loss.t_high)
                                                  : std::pair(of(model).t_low, of(model).t_high);
    if (times.first < times.second) return times;
    throw bad_input(
        "random features generate only over a range of times that they were trained on, and this "
        "model knows of none; train it over a range of loss.t, or give that range as model.t");
  }
  void require_generative(const Model& model) const override {
    warmstart::require_generative(of(model).embedding.size() > 0);
  }
  void describe(const Model& model, const Reverse& reverse, Index /*paths*/,
                Generated& generated) const override {
    if (const Index rows = of(model).noisy_data.rows(); rows > 0 && reverse.start.size() == 0)
      generated.starts = std::min(generated.starts, rows);
  }

  [[nodiscard]] bool lacks_training(const Model& model) const override {
    return of(model).t_high == 0;
  }
  void note_training(Model& model, const Data& data, const Loss& loss,
                     std::uint64_t seed) const override {
    warmstart::note_training(model.features.value(), data, loss, seed);
  }

 private:
  static const Features& of(const Model& model) { return model.features.value(); }
};

}  // namespace

const Family& feature_family() {
  static const FeatureFamily family;
  return family;
}

}  // namespace warmstart
