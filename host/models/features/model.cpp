#include "host/models/features/model.hpp"

#include "host/bad_input.hpp"
#include "host/estimate/batches.hpp"
#include "host/models/score/times.hpp"
#include "host/models/score/validate.hpp"
#include "kernels/mixture.hpp"
#include "warmstart/objective.hpp"

namespace warmstart {
namespace {

constexpr Index kEmbedding = kernels::FeatureShape::kEmbedding;

/// So that the kernels' offsets fit an int.
constexpr double kMostReadout = 5e8;

}  // namespace

void check_feature_size(Index width, Index dim, bool whole) {
  if (dim < 1 || dim > kMostSampledDim)
    throw bad_input("dim is {}; for random features keep it between 1 and {}", dim,
                    kMostSampledDim);
  const double readout = real(width) * real(dim);
  // The second moment has three copies in its eigenproblem. While it is summed, so have the
  // threads and the checkpoint halves of it, beside each batch's gradient.
  require_memory(8 * ((whole ? 5 * real(width) * real(width) : 0) + (kBatches + 12) * readout +
                      2000 * real(width)),
                 "lower model.width");
  const double most = std::min(whole ? real(kMostEigenRows) : 1e6, kMostReadout / real(dim));
  if (width < 1 || real(width) > most)
    throw bad_input("model.width is {}; keep it between 1 and the limit of {:.0f}", width,
                    std::floor(most));
}

void validate_feature_settings(const EstimateOptions& estimate) {
  refuse_quadrature(estimate, "random features");
  if (estimate.control == true)
    throw bad_input(
        "estimate.control does not apply to random features, which have no posterior; remove it");
  if (estimate.method == Method::kReduced)
    throw bad_input(
        R"(estimate.method = "reduced" does not apply to random features, which see every dimension; use "auto")");
  if (estimate.terms)
    throw bad_input(
        "estimate.terms does not apply to random features, whose Hessian has no cross term; remove "
        "it");
}

void validate_features(const Features& features) {
  const Index width = features.projection.rows();
  const Index dim = features.projection.cols();
  check_feature_size(width, dim, false);
  if (features.readout.rows() != dim || features.readout.cols() != width) {
    throw bad_input("model.readout is {} x {}; give dim x width = {} x {}", features.readout.rows(),
                    features.readout.cols(), dim, width);
  }
  const Matrix& embedding = features.embedding;
  if (embedding.size() > 0 && (embedding.rows() != width || embedding.cols() != kEmbedding)) {
    throw bad_input("model.embedding is {} x {}; give width x {} = {} x {}", embedding.rows(),
                    embedding.cols(), kEmbedding, width, kEmbedding);
  }
  require_finite(features.projection, "model.projection");
  require_finite(features.readout, "model.readout");
  require_finite(embedding, "model.embedding");
  if (!(features.t_low <= features.t_high && features.t_high <= 300 &&
        (features.t_low > 0 || features.t_high == 0)))
    throw bad_input("model.t cannot be used; give the range of loss.t that it was trained on");
  const Matrix& noisy = features.noisy_data;
  if (noisy.size() > 0 && (noisy.cols() != dim || features.t_high == 0))
    throw bad_input("model.noisy_data needs model.t, and one point of dim = {} a row", dim);
  require_finite(noisy, "model.noisy_data");
}

void validate_feature_problem(const Problem& problem, const EstimateOptions& estimate, bool whole) {
  const Features& features = problem.model.features.value();
  const Data& data = problem.data;
  validate_settings(problem.loss, data.law, data.points.size() > 0, estimate);
  validate_feature_settings(estimate);
  if (problem.model.basis.size() + problem.model.means.size() > 0)
    throw bad_input("model.features replaces the mixture; leave the other matrices of model empty");
  validate_features(features);
  check_feature_size(features.projection.rows(), features.projection.cols(), whole);
  validate_for_sampling(data, problem.loss);
  validate_data(data, features.projection.cols());
  require_true_score(data, problem.loss, false, estimate);
}

void note_training(Features& features, const Data& data, const Loss& loss, std::uint64_t seed) {
  constexpr Index kNumbersKept = 1 << 20;
  std::tie(features.t_low, features.t_high) = time_range(loss);
  features.noisy_data = Matrix();
  if (features.embedding.size() == 0 || features.t_low == features.t_high) return;
  const Index rows = std::clamp<Index>(kNumbersKept / features.projection.cols(), 256, 16'384);
  features.noisy_data = sample_data(data, {.t_low = features.t_high, .t_high = features.t_high},
                                    rows, Draws{.seed = seed}.key(), {.threads = 1});
}

void require_generative(bool has_embedding) {
  if (has_embedding) return;
  throw bad_input(
      "features without an embedding of the time have one score for all times, and cannot "
      "generate; train them over a range of loss.t, with model.embedding");
}

Vector readout_of(const Model& model) {
  return model.features.value().readout.transpose().reshaped();
}

Model with_readout(Model model, const Vector& parameters) {
  Matrix& readout = model.features.value().readout;
  readout = unflatten(parameters.data(), readout.rows(), readout.cols());
  return model;
}

}  // namespace warmstart
