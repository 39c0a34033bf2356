#include "host/models/families.hpp"

#include "host/bad_input.hpp"
#include "host/estimate/options.hpp"
#include "host/models/features/hessian.hpp"
#include "host/models/features/model.hpp"
#include "host/models/features/train.hpp"
#include "host/models/mixture/hessian.hpp"
#include "host/models/mixture/operator.hpp"
#include "host/models/mixture/sample.hpp"
#include "host/models/mixture/score.hpp"
#include "host/models/mixture/train.hpp"

namespace warmstart {
namespace {

/// A model that stands alone, without data.
void validate_alone(const Model& model) {
  if (model.features) return validate_features(*model.features);
  ProblemSize size = size_of({.data = {}, .model = model, .loss = {}});
  size.data_modes = 1;
  check_limits(size);
  validate_model(model);
  if (!is_simple(model)) validate_general(model.symmetric, {});
}

}  // namespace

HessianResult hessian_any(const Workers& workers, const Problem& problem,
                          const EstimateOptions& estimate, const RunOptions& run) {
  return problem.model.features ? feature_hessian(workers, problem, estimate, run)
                                : hessian_on(workers, problem, estimate, run);
}

HessianResult hessian(const Problem& problem, const EstimateOptions& estimate,
                      const RunOptions& run) {
  const kernels::SerialBlas serial;
  // Bad input is refused before a back end is opened.
  if (problem.model.features) {
    validate_feature_problem(problem, estimate, estimate.method != Method::kMatrixFree);
  } else {
    validate(problem, estimate);
  }
  return hessian_any(workers_for(estimate, run), problem, estimate, run);
}

TrainResult train_any(const Workers& workers, const Problem& problem, const Descent& descent,
                      const EstimateOptions& estimate, const RunOptions& run) {
  return problem.model.features ? train_features(workers, problem, descent, estimate, run)
                                : train_on(workers, problem, descent, with_count(estimate), run);
}

TrainResult train(const Problem& problem, const Descent& descent, const EstimateOptions& estimate,
                  const RunOptions& run) {
  return train_any(workers_for(estimate, run), problem, descent, estimate, run);
}

std::function<Vector(const Vector&)> any_product(const std::shared_ptr<const HessianResult>& result,
                                                 Problem problem, const EstimateOptions& estimate,
                                                 int threads) {
  return problem.model.features && result->matrix_free
             ? replayed_feature_product(*result, std::move(problem), estimate, threads)
             : product_of(result, std::move(problem), estimate, threads);
}

Matrix sample_model(const Model& model, const Reverse& reverse, std::int64_t count,
                    std::uint64_t seed, const RunOptions& run) {
  const kernels::SerialBlas serial;
  validate_alone(model);
  validate_reverse(reverse);
  const Matrix& start = reverse.start;
  if (start.size() > 0 && (start.rows() != count || start.cols() != dim_of(model))) {
    throw bad_input("sample.start is {} x {}; give count x dim = {} x {}", start.rows(),
                    start.cols(), count, dim_of(model));
  }
  require_finite(start, "sample.start");
  Reverse sound = reverse;
  if (start.size() == 0) sound.t_high = starting_time(model, reverse.t_high);
  if (!model.features && sound.t_high <= sound.t_low) sound.t_high = reverse.t_high;
  if (sound.t_high <= sound.t_low)
    throw bad_input("the model was trained up to t = {}; end sample.t before that", sound.t_high);
  return model.features ? sample_features(*model.features, sound, count, seed, run)
                        : sample_mixture(model, sound, count, seed, run);
}

double starting_time(const Model& model, double asked) {
  validate_alone(model);
  if (!model.features)
    return std::max(std::min(asked, Reverse().t_high), time_of_pure_noise(model));
  return model.features->noisy_data.size() > 0 ? model.features->t_high : asked;
}

Matrix model_score(const Model& model, const Vector& center, const Matrix& x, const Vector& t) {
  validate_alone(model);
  if (x.cols() != dim_of(model)) {
    throw bad_input("x has {} columns; give one point of dimension {} a row", x.cols(),
                    dim_of(model));
  }
  if (t.size() != 1 && t.size() != x.rows())
    throw bad_input("t has {} entries; give one time, or one for each of the {} rows of x",
                    t.size(), x.rows());
  if (!x.allFinite()) throw bad_input("x holds NaN or an infinity; give finite points");
  if (!t.allFinite() || (t.array() <= 0).any()) throw bad_input("t must be finite and above 0");

  std::optional<Posterior> posterior;
  if (!model.features) posterior.emplace(model);
  const auto score = [&](const Matrix& y, const Level& level) -> Matrix {
    if (model.features) return feature_score(*model.features, y, level);
    const Matrix clean = times(model.basis, posterior->clean(inner(model.basis, y), level));
    return (level.decay * clean - y) / (level.sigma * level.sigma);
  };
  constexpr Index kRows = 1024;
  Matrix scores(x.rows(), x.cols());
  for (Index first = 0, rows = 0; first < x.rows(); first += rows) {
    rows = t.size() == 1 ? std::min(kRows, x.rows() - first) : 1;
    const Level level = Level::at(t(t.size() == 1 ? 0 : first));
    Matrix y = x.middleRows(first, rows).transpose();
    if (center.size() > 0) y.colwise() -= level.decay * center;
    scores.middleRows(first, rows) = score(y, level).transpose();
  }
  if (!scores.allFinite())
    throw std::runtime_error("the score overflows; scale x down, or raise t");
  return scores;
}

}  // namespace warmstart
