#include "host/finetune/linear_run.hpp"

#include <cmath>
#include <numeric>

#include "host/bad_input.hpp"
#include "host/warn.hpp"

namespace warmstart::finetune {
namespace {

/// A run has converged when its outputs have come all but this share of the way to their limit.
constexpr double kRemainingShare = 1e-4;

/// Pretraining has converged within this share of the source's norm.
constexpr double kPretrainingTolerance = 1e-3;

/// A risk or a loss below this share of the zero predictor's is only rounding.
constexpr double kRoundingShare = kNegligible * kNegligible;

/// Stands for a norm of zero in a ratio.
constexpr double kLeastNorm = 1e-300;

/// A tail that falls by a higher power than this is not worth telling.
constexpr double kLightTail = 10;

/// Finitely many steps leave the weakest directions unfitted, so that the mean risk exists.
constexpr double kLeastTailOfDescent = 1.5;

struct Pretrained {
  std::vector<Matrix> layers = {};  // empty unless they are simulated one by one
  std::optional<LinearPretraining> result = {};
};

Pretrained pretrain_layers(const Experiment& experiment, const Draw& draw,
                           LinearDescents& descents) {
  const LinearSettings& linear = experiment.linear;
  const Vector& source = *experiment.task.source;
  const std::uint64_t seed = draw.seed + draw.first();
  if (linear.depth == kInfiniteDepth) return {};
  const auto depth = static_cast<Index>(linear.depth);
  if (linear.init == Init::kBalanced) {
    if (linear.dynamics != Dynamics::kLayers) return {};
    return {balanced_layers(source, depth, experiment.width, seed)};
  }
  const Matrix x = experiment.pretraining.rows(experiment.task, draw);
  const Sample sample{x, x.size() > 0 ? Vector(x * source) : source};
  const double norm = x.size() > 0 ? Fit(sample).norm() : 1;
  const std::vector<Matrix> start =
      gaussian_layers(experiment.dim, depth, experiment.width, experiment.init_scale, seed);
  // A tenth of the safe step, since long steps would unbalance the layers.
  const Descended end = descents.run(*layered_network(start, 0), sample, experiment.pretrain,
                                     safe_step(sample, norm, source, source, depth, 0) / 10, false);
  const double error = (end.predictor - source).norm() / std::max(source.norm(), kLeastNorm);
  return {layers_at(end.parameters, start), {{end.step_size, error}}};
}

class LinearDraw {
 public:
  LinearDraw(const Experiment& experiment, const Repeat& repeat, Index count)
      : experiment_(experiment),
        shown_(repeat.shows(experiment, count)),
        draw_(repeat.draw),
        sample_(task_.sample(count, draw_)) {}

  LinearResult run(const Pretrained& pretrained, LinearDescents& descents) && {
    result_.count = sample_.x.rows();
    result_.rank = fit_.basis.cols();
    result_.pretrain = pretrained.result;
    if (pretrained.result && pretrained.result->error > kPretrainingTolerance) {
      warn(result_.warnings,
           "pretraining ended more than 0.1% from the source, where the theory starts; raise "
           "pretrain.steps, network.init_scale or pretrain.count");
    }
    if (task_.samples_risk() || held_out_.labels) find_untrained_rows();
    const bool empty = result_.count == 0;
    const auto layers = pretrained.result ? layered_network(pretrained.layers, 0) : nullptr;
    result_.untuned = score(layers ? layers->predictor(layers->start) : source_);
    const Ridge ridge(sample_, fit_, source_, linear_.ridge);
    result_.ridge = score(ridge.predictor);
    result_.ridge_penalty = ridge.penalty;
    result_.theory = score(empty ? source_ : find_limit());
    if (linear_.depth != kInfiniteDepth) simulate(pretrained.layers, descents);
    result_.scratch = score(fit_.predictor);
    const Vector& limit = result_.theory.beta;
    // Where the sample fixes every direction, the two predictors differ by rounding alone.
    const bool same = (fit_.predictor - limit).norm() <= kNegligible * limit.norm();
    result_.gain =
        mean_over_rows(squared_errors(same ? limit : fit_.predictor) - squared_errors(limit));
    for (const double depth : linear_.depths) {
      const std::optional<Vector> other = flow_limit(fit_, source_, depth);
      result_.limits[depth] = other ? std::optional(score(*other)) : std::nullopt;
    }
    if (empty) return std::move(result_);
    if (result_.theory.risk.value && linear_.frozen == 0) add_bounds();
    if (!task_.rows || result_.count < task_.rows->rows()) add_tails();
    if (task_.noise > 0 && task_.risk(source_) && linear_.depth == 1 && !pretrained.result)
      average_over_noise();
    return std::move(result_);
  }

 private:
  [[nodiscard]] const Matrix& risk_rows() const {
    return held_out_.given ? *held_out_.given : *task_.rows;
  }

  void find_untrained_rows() {
    const Index total = risk_rows().rows();
    const OtherInputs& pretraining = experiment_.pretraining;
    if (held_out_.given) {
      untrained_.resize(total);
      std::iota(untrained_.begin(), untrained_.end(), 0);
    } else {
      untrained_ = random_rows(total, total, draw_);
      const auto first = untrained_.begin() + pretraining.first_spare;
      untrained_.erase(first, first + pretraining.spare_rows());
      untrained_.erase(untrained_.begin(), untrained_.begin() + result_.count);
    }
    if (experiment_.shares_rows)
      drop_trained(untrained_, risk_rows(), sample_, pretraining.rows(task_, draw_));
    if (!held_out_.given && std::ssize(untrained_) < kFewestRiskRows) untrained_.clear();
    result_.samples = std::ssize(untrained_);
    if (!untrained_.empty()) return;
    warn(result_.warnings, "{}",
         std::string(kNoRowsLeft) + (task_.samples_risk() ? ", or give task.covariance" : ""));
  }

  /// The risk is their mean. There is one for each untrained row, or just the exact risk, or none.
  [[nodiscard]] Vector squared_errors(const Vector& predictor) const {
    if (!task_.target) return {};
    const auto of = [&](const Vector& beta) -> Vector {
      if (!task_.samples_risk()) return Vector::Constant(1, *task_.risk(beta));
      return Vector(risk_rows() * (beta - *task_.target))(untrained_).cwiseAbs2();
    };
    Vector squares = of(predictor);
    if (squares.sum() <= kRoundingShare * of(Vector::Zero(predictor.size())).sum())
      squares.setZero();
    return squares;
  }

  [[nodiscard]] Predictor score(const Vector& beta) const {
    Predictor scored{{}, beta};
    if (held_out_.labels) score_labels(held_out_, risk_rows() * beta, untrained_, scored);
    scored.risk = mean_over_rows(squared_errors(beta));
    const double squares = (sample_.x * beta - sample_.y).squaredNorm();
    scored.loss = squares <= kRoundingShare * sample_.y.squaredNorm() ? 0 : squares / 2;
    return scored;
  }

  Vector find_limit() {
    if (linear_.frozen > 0) {
      const double free_layers = linear_.depth - static_cast<double>(linear_.frozen);
      const double scale = result_.scale.emplace(frozen_scale(sample_, source_, free_layers));
      stalls_ = scale == 0 && free_layers > 1;
      if (stalls_) {
        warn(result_.warnings,
             "the labels oppose the source, and two or more free layers stall at the zero "
             "predictor; freeze all but the last layer to let the sign flip (a layer-wise run can "
             "also escape through rounding)");
      }
      return scale * source_;
    }
    stalls_ = linear_.depth > 1 && stalls(fit_, source_);
    if (stalls_) {
      warn(result_.warnings,
           "the labels oppose the source exactly, so the flow stalls at the zero predictor, a "
           "saddle; any change in the source's direction avoids it");
    }
    if (const std::optional<Vector> limit = flow_limit(fit_, source_, linear_.depth)) return *limit;
    throw bad_input(
        "the limit at infinite depth is undefined, since the inputs are orthogonal to the "
        "source; give a finite network.depth");
  }

  /// A step's risk costs O(d^2) however many rows measure it, through a root of their covariance.
  [[nodiscard]] LinearDescents::Row history_row() const {
    Matrix root;
    if (task_.samples_risk() && !untrained_.empty()) {
      root = with_fewer_columns(risk_rows()(untrained_, Eigen::indexing::all).transpose()) /
             std::sqrt(untrained_.size());
    }
    return [this, root = std::move(root)](std::int64_t step, const Trajectory& path) {
      const Vector& beta = path.predictor();
      const double risk = root.size() > 0
                              ? (root.transpose() * (beta - *task_.target)).squaredNorm()
                              : task_.risk(beta).value_or(NAN);
      return history_cells(step, {path.loss(), risk, (beta - result_.theory.beta).norm()}) + "\n";
    };
  }

  void simulate(const std::vector<Matrix>& layers, LinearDescents& descents) {
    if (result_.count == 0) {
      result_.simulated = {result_.untuned, 0, true, 0};
      return;
    }
    const Schedule& schedule = experiment_.descent;
    const Vector& limit = result_.theory.beta;
    const auto depth = static_cast<Index>(linear_.depth);
    const bool flow = linear_.dynamics == Dynamics::kFlow;
    const double curvature = fit_.norm() * fit_.norm();
    if (depth == 1 && !flow && schedule.step_size.value_or(0) * curvature >= 2) {
      throw bad_input(
          R"(descent.step_size = {:g} diverges; keep it below 2 / |X|^2 = {:.4g}, or set it to "auto")",
          *schedule.step_size, 2 / curvature);
    }
    const auto network = layers.empty() ? rank_one_network(source_, depth, linear_.frozen)
                                        : layered_network(layers, linear_.frozen);
    const double step = safe_step(sample_, fit_.norm(), source_, limit, depth, linear_.frozen);
    const Descended end =
        descents.run(*network, sample_, schedule, step, flow, shown_ ? history_row() : nullptr);
    if (shown_) result_.history = descents.history;
    const Vector left = end.predictor - limit;
    const bool converged =
        (sample_.x * left).norm() <= kRemainingShare * (sample_.x * (source_ - limit)).norm() +
                                         kNegligible * fit_.norm() * limit.norm();
    result_.simulated = {score(end.predictor), end.step_size, converged,
                         left.norm() / std::max({limit.norm(), source_.norm(), kLeastNorm})};
    if (converged || stalls_) return;
    warn(result_.warnings, "{}",
         linear_.frozen > 0 && linear_.init == Init::kGaussian
             ? "descent has not ended at the limit of frozen balanced layers; layers that are only "
               "nearly balanced slowly leave it"
             : "descent has not reached the limit that the theory describes; raise descent.steps");
  }

  void add_bounds() {
    const Covariance& sigma = *task_.covariance;
    const bool sampled = task_.samples_risk();
    // The bounds rest on Sigma, which says nothing about the rows of task.held_out.
    if (sampled && held_out_.given) return;
    result_.bounds_apply = task_.noiseless(sample_);
    if (linear_.depth == 1) {
      double error = sigma.distance_to(sample_.x);
      // Sigma holds the sample's own rows, so the other rows' covariance is this much further off.
      if (sampled)
        error *= static_cast<double>(task_.rows->rows()) / static_cast<double>(result_.samples);
      result_.rank_bounds.emplace(sigma, *task_.target - source_, error,
                                  linear_.concentration.g(sigma, result_.count));
    } else if (!sampled && sigma.isotropic()) {
      result_.depth_bounds = depth_bounds(fit_, source_, *task_.target, sigma.values()(0));
    }
  }

  /// Tells which risks are heavy-tailed over the draws of the sample, which few draws cannot show.
  void add_tails() {
    const Index count = result_.count;
    const Index rank = (task_.rows ? *task_.covariance : task_.distribution->covariance).rank();
    // Noise in the labels is divided by X's least singular value, which is often tiny when n is
    // near the rank. Frozen layers and infinite depth divide by the length of the source's outputs.
    const double noise =
        task_.noiseless(sample_) ? INFINITY : static_cast<double>(std::abs(count - rank) + 1) / 2;
    const double rescaling = static_cast<double>(count) / 2;
    const auto at_depth = [&](double depth) {
      return depth == kInfiniteDepth && count < rank ? std::min(noise, rescaling) : noise;
    };
    const auto tell = [](Scores& run, double tail) {
      if (tail < kLightTail) run.risk.tail = run.test_error.tail = tail;
    };
    const double tuned = linear_.frozen > 0 ? rescaling : at_depth(linear_.depth);
    tell(result_.theory, tuned);
    tell(result_.scratch, noise);
    if (linear_.ridge == 0) tell(result_.ridge, noise);
    if (result_.simulated)
      tell(*result_.simulated, linear_.frozen > 0 ? tuned : std::max(tuned, kLeastTailOfDescent));
    for (auto& [depth, limit] : result_.limits) {
      if (limit) tell(*limit, at_depth(depth));
    }
    // At depth 1 both runs fit the same noise, which cancels in the gain.
    if (const double tail = std::min(tuned, noise); linear_.depth > 1 && tail < kLightTail)
      result_.gain.tail = tail;
  }

  /// At depth 1 the predictor is linear in the labels, so its mean risk over their noise is exact.
  void average_over_noise() {
    Task quiet = task_;
    quiet.noise = 0;
    const Fit fit(quiet.sample(result_.count, draw_));
    const Covariance& sigma = *task_.covariance;
    const Vector variances =
        sigma.to_eigenbasis(fit.basis).cwiseAbs2().transpose() * sigma.values();
    // After going the share `progress` of the way from `start`, along each of the fit's directions.
    const auto risk = [&](const Vector& start, const Vector& progress) {
      const Vector way = fit.basis.transpose() * (fit.predictor - start);
      return *task_.risk(start + fit.basis * progress.cwiseProduct(way)) +
             task_.noise * task_.noise *
                 variances.dot(progress.cwiseQuotient(fit.singular).cwiseAbs2());
    };
    const Eigen::ArrayXd rates = result_.simulated->step_size * fit.singular.array().square();
    const auto steps = static_cast<double>(experiment_.descent.steps);
    const Vector left = linear_.dynamics == Dynamics::kFlow ? Vector((-steps * rates).exp())
                                                            : Vector((1 - rates).pow(steps));
    const Vector whole = Vector::Ones(left.size());
    const double tuned = risk(source_, whole);
    const double scratch = risk(Vector::Zero(source_.size()), whole);
    result_.simulated->risk.over_noise = risk(source_, whole - left);
    result_.theory.risk.over_noise = tuned;
    result_.scratch.risk.over_noise = scratch;
    if (fit.basis.cols() < source_.size()) result_.gain.over_noise = scratch - tuned;
    if (result_.limits.contains(1)) result_.limits[1]->risk.over_noise = tuned;
  }

  const Experiment& experiment_;
  const Task& task_ = experiment_.task;
  const LinearSettings& linear_ = experiment_.linear;
  const OtherInputs& held_out_ = experiment_.held_out;
  const Vector& source_ = *task_.source;
  bool shown_;
  Draw draw_;
  Sample sample_;
  Fit fit_{sample_};
  std::vector<Index> untrained_;  // the places in risk_rows() that this draw was not trained on
  bool stalls_ = false;
  LinearResult result_;
};

}  // namespace

double linear_repeat_bytes(const Experiment& experiment) {
  const auto dim = static_cast<double>(experiment.dim);
  const auto width = static_cast<double>(experiment.width);
  const double depth = experiment.linear.depth;
  const double layers = depth == kInfiniteDepth ? 0 : width * (dim + (depth - 1) * (width + 8));
  const auto& rows = experiment.held_out.given ? experiment.held_out.given : experiment.task.rows;
  const auto vectors = static_cast<double>(experiment.counts.back() + experiment.pretraining.count);
  const auto predictors =
      static_cast<double>(experiment.counts.size() * (experiment.linear.depths.size() + 7));
  return (rows && experiment.task.target ? 24 * static_cast<double>(rows->size()) : 0) +
         dim * (48 * (vectors + 8) + 8 * predictors) +
         (experiment.linear.dynamics == Dynamics::kFlow ? 120 : 56) * layers;
}

std::vector<LinearResult> run_linear(const Experiment& experiment, const Repeat& repeat) {
  LinearDescents descents(repeat.checkpoints, repeat.progress);
  const Pretrained pretrained = pretrain_layers(experiment, repeat.draw, descents);
  std::vector<LinearResult> results;
  results.reserve(experiment.counts.size());
  for (const Index count : experiment.counts)
    results.push_back(LinearDraw(experiment, repeat, count).run(pretrained, descents));
  return results;
}

}  // namespace warmstart::finetune
