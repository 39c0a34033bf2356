// Linear and deep linear fine-tuning, simulated and in closed form.
#include <cmath>
#include <numeric>

#include "host/bad_input.hpp"
#include "host/commands/finetune/repeat.hpp"
#include "host/finetune/networks.hpp"
#include "host/warn.hpp"

namespace warmstart {
namespace {

using finetune::Descended;
using finetune::Fit;
using finetune::kInfiniteDepth;
using finetune::LinearDescents;
using finetune::Sample;
using finetune::Trajectory;

/// A run has converged when its outputs have come all but this share of the way to their limit.
constexpr double kRemainingShare = 1e-4;

/// Of the risk or the loss of the zero predictor.
constexpr double kRoundingShare = 1e-24;

/// A tail that falls by a higher power than this is not worth telling.
constexpr double kLightTail = 10;

std::string depth_name(double depth) { return fmt::format("{:.0f}", depth); }

/// The layers that fine-tuning starts from, where they are simulated one by one.
struct Pretrained {
  std::vector<Matrix> layers;
  Json result;
  std::vector<std::string> warnings;
};

Pretrained pretrain_layers(const FinetuneExperiment& experiment, const Repeat& repeat,
                           LinearDescents& descents) {
  const LinearSettings& linear = experiment.linear;
  const Vector& source = *experiment.task.source;
  const std::uint64_t seed = repeat.draw.seed + repeat.draw.first();
  if (linear.depth == kInfiniteDepth) return {};
  const auto depth = static_cast<Index>(linear.depth);
  if (linear.init == Init::kBalanced) {
    if (linear.dynamics != Dynamics::kLayers) return {};
    return {finetune::balanced_layers(source, depth, experiment.width, seed), {}, {}};
  }
  const OtherInputs& inputs = experiment.pretraining;
  Sample sample{{}, source};
  double norm = 1;
  if (inputs.count > 0) {
    sample.x =
        inputs.rows(experiment.task, repeat.draw, kernels::Purpose::kPretraining, 0, inputs.count);
    sample.y = sample.x * source;
    norm = Fit(sample).norm();
  }
  const std::vector<Matrix> start = finetune::gaussian_layers(
      experiment.dim, depth, experiment.width, experiment.init_scale, seed);
  const Schedule& schedule = experiment.pretrain;
  // A tenth of the safe step, since long steps would unbalance the layers.
  const Descended end =
      descents.run(*finetune::layered_network(start, 0), sample, schedule,
                   finetune::safe_step(sample, norm, source, source, depth, 0) / 10, false);
  const double error = (end.predictor - source).norm() / std::max(source.norm(), 1e-300);
  Pretrained pretrained{finetune::layers_at(end.parameters, start),
                        {{"steps", schedule.steps}, {"step_size", end.step_size}, {"error", error}},
                        {}};
  if (error > 1e-3) {
    warn(pretrained.warnings,
         "pretraining ended more than 0.1% from the source, where the theory starts; raise "
         "pretrain.steps, network.init_scale or pretrain.count");
  }
  return pretrained;
}

/// The places of the rows that measure a draw's risk or test error, and that it was not trained on.
/// They are in task.held_out if that is given, and else in task.inputs.
std::vector<Index> untrained_rows(const FinetuneExperiment& experiment, const Sample& sample,
                                  const finetune::Draw& draw) {
  const finetune::Task& task = experiment.task;
  const auto& given = experiment.held_out.given;
  if (!given && !(task.own_covariance && task.target)) return {};
  const Matrix& x = given ? *given : *task.rows;
  std::vector<Index> rows(x.rows());
  std::iota(rows.begin(), rows.end(), 0);
  if (!given) {
    rows = finetune::random_rows(x.rows(), x.rows(), draw);
    if (const OtherInputs& before = experiment.pretraining; !before.given && !before.distribution) {
      const auto first = rows.begin() + before.first_spare;
      rows.erase(first, first + before.count);
    }
    rows.erase(rows.begin(), rows.begin() + sample.x.rows());
  }
  if (experiment.shares_rows)
    finetune::drop_trained(rows, finetune::row_keys(x), experiment.trained_rows(sample.x, draw));
  if (!given && std::ssize(rows) < kFewestRiskRows) rows.clear();
  return rows;
}

class LinearDraw {
 public:
  LinearDraw(const FinetuneExperiment& experiment, const Repeat& repeat, Index count)
      : experiment_(experiment),
        task_(experiment.task),
        linear_(experiment.linear),
        source_(*task_.source),
        shown_(repeat.shows(experiment, count)),
        draw_(repeat.draw),
        sample_(task_.sample(count, draw_)),
        fit_(sample_),
        untrained_(untrained_rows(experiment, sample_, draw_)) {}

  DrawOutcome run(const Pretrained& pretrained, LinearDescents& descents) && {
    outcome_.warnings = pretrained.warnings;
    Json& result = outcome_.result;
    result = {{"count", sample_.x.rows()},
              {"samples", untrained_.size()},
              {"rank", fit_.basis.cols()},
              {"simulated", nullptr}};
    if (untrained_.empty() && (samples_risk() || experiment_.held_out_labels)) {
      warn(outcome_.warnings, "{}",
           std::string(kNoRowsLeft) + (samples_risk() ? ", or give task.covariance" : ""));
    }
    const Vector limit = predict();
    if (!pretrained.result.is_null()) result["pretrain"] = pretrained.result;
    if (linear_.depth != kInfiniteDepth) simulate(pretrained.layers, limit, descents);
    if (shown_) outcome_.history = "step,loss,risk,distance\n" + descents.history;
    result["scratch"] = describe(fit_.predictor);
    // Where the sample fixes every direction, the two predictors differ by rounding alone.
    const bool same =
        (fit_.predictor - limit).squaredNorm() <= kRoundingShare * limit.squaredNorm();
    result["scratch"].update(
        risk_json("gain", squared_errors(same ? limit : fit_.predictor) - squared_errors(limit)));
    for (const double depth : linear_.depths) {
      const std::optional<Vector> other = finetune::flow_limit(fit_, source_, depth);
      result["limits"][depth_name(depth)] = other ? describe(*other) : Json();
    }
    result["bounds"] = nullptr;
    // The bounds rest on a Sigma, which says nothing about the rows of task.held_out.
    if (!result["theory"]["risk"].is_null() && linear_.frozen == 0 &&
        !(samples_risk() && experiment_.held_out.given))
      result["bounds"] = linear_.depth == 1 ? rank_bounds() : depth_bounds();
    add_tails();
    if (experiment_.repeats > 1) average_over_noise();
    return std::move(outcome_);
  }

 private:
  /// Whether the risk is a mean over rows, since nothing else tells the inputs' covariance.
  [[nodiscard]] bool samples_risk() const { return task_.target && task_.own_covariance; }

  [[nodiscard]] const Matrix& risk_rows() const {
    return experiment_.held_out.given ? *experiment_.held_out.given : *task_.rows;
  }

  /// The risk is their mean. There is one for each untrained row, or just the exact risk, or none.
  /// A predictor that is right to 12 digits has no error but that of rounding, which is given as 0.
  [[nodiscard]] Vector squared_errors(const Vector& predictor) const {
    if (!task_.target) return {};
    const auto of = [&](const Vector& beta) -> Vector {
      if (!samples_risk()) return Vector::Constant(1, *task_.risk(beta));
      return Vector(risk_rows() * (beta - *task_.target))(untrained_).cwiseAbs2();
    };
    Vector squares = of(predictor);
    if (squares.sum() <= kRoundingShare * of(Vector::Zero(predictor.size())).sum())
      squares.setZero();
    return squares;
  }

  [[nodiscard]] Json risk_json(const std::string& name, const Vector& values) const {
    Json json = mean_over_rows(name, values);
    if (!samples_risk()) json.erase(name + "_stderr");
    return json;
  }

  /// The risk alone, for every step of a descent. It costs O(d^2) a call however many rows it has.
  [[nodiscard]] std::function<std::optional<double>(const Vector&)> quick_risk() const {
    if (!samples_risk() || untrained_.empty())
      return [this](const Vector& predictor) { return task_.risk(predictor); };
    Matrix root = with_fewer_columns(risk_rows()(untrained_, Eigen::indexing::all).transpose()) /
                  std::sqrt(untrained_.size());
    return [this, root = std::move(root)](const Vector& predictor) {
      return (root.transpose() * (predictor - *task_.target)).squaredNorm();
    };
  }

  [[nodiscard]] Json describe(const Vector& predictor) const {
    const double squares = (sample_.x * predictor - sample_.y).squaredNorm();
    Json json = risk_json("risk", squared_errors(predictor));
    json["loss"] = squares <= kRoundingShare * sample_.y.squaredNorm() ? 0 : squares / 2;
    if (const auto& labels = experiment_.held_out_labels)
      json.update(labels->scores(*experiment_.held_out.given * predictor, untrained_));
    if (shown_) json["predictor"] = flatten(predictor);
    return json;
  }

  Vector predict() {
    Json& theory = outcome_.result["theory"];
    if (linear_.frozen > 0) {
      const double free_layers = linear_.depth - static_cast<double>(linear_.frozen);
      const double scale = finetune::frozen_scale(sample_, source_, free_layers);
      theory = describe(scale * source_);
      theory["scale"] = scale;
      stalls_ = scale == 0 && free_layers > 1;
      if (stalls_) {
        warn(outcome_.warnings,
             "the labels oppose the source, and two or more free layers stall at the zero "
             "predictor; freeze all but the last layer to let the sign flip (a layer-wise run can "
             "also escape through rounding)");
      }
      return scale * source_;
    }
    const std::optional<Vector> limit = finetune::flow_limit(fit_, source_, linear_.depth);
    if (!limit) {
      throw bad_input(
          "the limit at infinite depth is undefined, since the inputs are orthogonal to the "
          "source; give a finite network.depth");
    }
    theory = describe(*limit);
    stalls_ = linear_.depth > 1 && finetune::stalls(fit_, source_);
    if (stalls_) {
      warn(outcome_.warnings,
           "the labels oppose the source exactly, so the flow stalls at the zero predictor, a "
           "saddle; any change in the source's direction avoids it");
    }
    return *limit;
  }

  void simulate(const std::vector<Matrix>& layers, const Vector& limit, LinearDescents& descents) {
    const Schedule& schedule = experiment_.descent;
    const auto depth = static_cast<Index>(linear_.depth);
    const bool flow = linear_.dynamics == Dynamics::kFlow;
    const double curvature = fit_.norm() * fit_.norm();
    if (depth == 1 && !flow && schedule.step_size.value_or(0) * curvature >= 2) {
      throw bad_input(
          R"(descent.step_size = {:g} diverges; keep it below 2 / |X|^2 = {:.4g}, or set it to "auto")",
          *schedule.step_size, 2 / curvature);
    }
    const auto network = layers.empty() ? finetune::rank_one_network(source_, depth, linear_.frozen)
                                        : finetune::layered_network(layers, linear_.frozen);
    LinearDescents::Row row;
    if (shown_) {
      row = [&, risk = quick_risk()](std::int64_t step, const Trajectory& path) {
        return csv_line({step, path.loss(), to_json(risk(path.predictor())),
                         (path.predictor() - limit).norm()});
      };
    }
    const Descended end = descents.run(
        *network, sample_, schedule,
        finetune::safe_step(sample_, fit_.norm(), source_, limit, depth, linear_.frozen), flow,
        row);
    const bool converged = (sample_.x * (end.predictor - limit)).norm() <=
                           kRemainingShare * (sample_.x * (source_ - limit)).norm() +
                               1e-12 * fit_.norm() * limit.norm();
    Json& simulated = outcome_.result["simulated"] = describe(end.predictor);
    simulated.update({{"steps", schedule.steps},
                      {"step_size", end.step_size},
                      {"converged", converged},
                      {"gap", (end.predictor - limit).norm() /
                                  std::max({limit.norm(), source_.norm(), 1e-300})}});
    if (converged || stalls_) return;
    warn(outcome_.warnings, "{}",
         linear_.frozen > 0 && linear_.init == Init::kGaussian
             ? "descent has not ended at the limit of frozen balanced layers; layers that are only "
               "nearly balanced slowly leave it"
             : "descent has not reached the limit that the theory describes; raise descent.steps");
  }

  /// Tells which risks are heavy-tailed over the draws of the sample, which few draws cannot show.
  void add_tails() {
    const Index count = sample_.x.rows();
    if (task_.rows && count == task_.rows->rows()) return;
    const finetune::Covariance& sigma =
        task_.rows ? *task_.covariance : task_.distribution->covariance;
    const Index rank = (sigma.values().array() > 0).count();
    const double noise =
        task_.noiseless(sample_) ? INFINITY : finetune::tail_from_noise(count, rank);
    const double rescaling = finetune::tail_from_rescaling(count);
    const auto at_depth = [&](double depth) {
      return depth == kInfiniteDepth && count < rank ? std::min(noise, rescaling) : noise;
    };
    const auto tell = [](Json& run, double tail, const Names& names = {"risk", "test_error"}) {
      for (const std::string_view name : names) {
        if (tail < kLightTail && at(run, name).is_number()) run[std::string(name) + "_tail"] = tail;
      }
    };
    Json& result = outcome_.result;
    const double tuned = linear_.frozen > 0 ? rescaling : at_depth(linear_.depth);
    tell(result["theory"], tuned);
    // Finitely many steps leave the weakest directions unfitted, so that the mean exists.
    tell(result["simulated"], linear_.frozen > 0 ? tuned : std::max(tuned, 1.5));
    tell(result["scratch"], noise);
    // At depth 1, both runs fit the same noise, and it leaves their difference.
    if (linear_.depth > 1) tell(result["scratch"], std::min(tuned, noise), {"gain"});
    for (const double depth : linear_.depths)
      tell(result["limits"][depth_name(depth)], at_depth(depth));
  }

  /// At depth 1 the predictor is linear in the labels, so the learning curve can take each sample's
  /// exact mean risk over their noise.
  void average_over_noise() {
    if (task_.noise == 0 || !task_.risk(source_) || linear_.depth > 1 ||
        linear_.init != Init::kBalanced)
      return;
    finetune::Task quiet = task_;
    quiet.noise = 0;
    const Fit fit(quiet.sample(sample_.x.rows(), draw_));
    const auto risk = [&](const Vector& start, const Vector& progress) {
      const Vector way = fit.basis.transpose() * (fit.predictor - start);
      return *task_.risk(start + fit.basis * progress.cwiseProduct(way)) +
             task_.noise * task_.noise * finetune::risk_of_noise(fit, *task_.covariance, progress);
    };
    const Eigen::ArrayXd rates =
        number(outcome_.result, "simulated.step_size") * fit.singular.array().square();
    const auto steps = static_cast<double>(experiment_.descent.steps);
    const Vector left = linear_.dynamics == Dynamics::kFlow ? Vector((-steps * rates).exp())
                                                            : Vector((1 - rates).pow(steps));
    const Vector whole = Vector::Ones(left.size());
    const double tuned = risk(source_, whole);
    const double scratch = risk(Vector::Zero(source_.size()), whole);
    Json& curve = outcome_.for_curve;
    curve["simulated"]["risk"] = risk(source_, whole - left);
    curve["theory"]["risk"] = tuned;
    curve["scratch"]["risk"] = scratch;
    if (fit.basis.cols() < source_.size()) curve["scratch"]["gain"] = scratch - tuned;
    if (std::ranges::count(linear_.depths, 1) > 0) curve["limits"]["1"]["risk"] = tuned;
  }

  /// A formula bounds the risk only if the labels have no noise.
  [[nodiscard]] Json if_noiseless(const Json& bound) const {
    return task_.noiseless(sample_) ? bound : Json();
  }

  [[nodiscard]] Json rank_bounds() const {
    const finetune::Covariance& sigma = *task_.covariance;
    const Vector difference = *task_.target - source_;
    double error = sigma.distance_to(sample_.x);
    // Sigma holds the sample's own rows, so the other rows' covariance is this much further off.
    if (samples_risk())
      error *= static_cast<double>(task_.rows->rows()) / static_cast<double>(untrained_.size());
    const double g = finetune::concentration(sigma, sample_.x.rows(), linear_.c, linear_.delta);
    const Vector measured = finetune::rank_bounds(sigma, difference, error);
    const Vector expected = finetune::rank_bounds(sigma, difference, g);
    Json json = {{"applies", task_.noiseless(sample_)},
                 {"covariance_error", error},
                 {"simple", if_noiseless(error * difference.squaredNorm())},
                 {"best", nullptr},
                 {"best_rank", nullptr},
                 {"g", g},
                 {"best_with_g", nullptr}};
    if (Index best = 0; measured.size() > 0 && task_.noiseless(sample_)) {
      json["best"] = measured.minCoeff(&best);
      json["best_rank"] = best + 1;
      json["best_with_g"] = expected.minCoeff();
    }
    if (shown_)
      json.update({{"by_rank", flatten(measured)}, {"by_rank_with_g", flatten(expected)}});
    return json;
  }

  [[nodiscard]] Json depth_bounds() const {
    if (samples_risk() || !task_.covariance->isotropic()) return nullptr;
    const auto bounds = finetune::depth_bounds(fit_, source_, *task_.target);
    if (!bounds) return nullptr;
    const double variance = task_.covariance->values()(0);
    return {{"applies", task_.noiseless(sample_)},
            {"epsilon", bounds->epsilon},
            {"printed", if_noiseless(variance * bounds->printed)},
            {"corrected", if_noiseless(variance * bounds->corrected)},
            {"depth_one", if_noiseless(variance * bounds->depth_one)},
            {"depth_one_mean", if_noiseless(variance * bounds->depth_one_mean)}};
  }

  const FinetuneExperiment& experiment_;
  const finetune::Task& task_;
  const LinearSettings& linear_;
  const Vector& source_;
  bool shown_;
  finetune::Draw draw_;
  Sample sample_;
  Fit fit_;
  std::vector<Index> untrained_;
  bool stalls_ = false;

  DrawOutcome outcome_;
};

}  // namespace

double linear_repeat_bytes(const FinetuneExperiment& experiment) {
  const auto dim = static_cast<double>(experiment.dim);
  const auto width = static_cast<double>(experiment.width);
  const double depth = experiment.linear.depth;
  const double layers = depth == kInfiniteDepth ? 0 : width * (dim + (depth - 1) * (width + 8));
  const auto& rows = experiment.held_out.given ? experiment.held_out.given : experiment.task.rows;
  return (rows && experiment.task.target ? 24 * static_cast<double>(rows->size()) : 0) +
         48 * dim *
             static_cast<double>(experiment.counts.back() + experiment.pretraining.count + 8) +
         (experiment.linear.dynamics == Dynamics::kFlow ? 120 : 56) * layers;
}

std::vector<DrawOutcome> run_linear_repeat(const FinetuneExperiment& experiment,
                                           const Repeat& repeat) {
  LinearDescents descents(repeat.checkpoints, repeat.progress);
  const Pretrained pretrained = pretrain_layers(experiment, repeat, descents);
  std::vector<DrawOutcome> outcomes;
  for (const Index count : experiment.counts)
    outcomes.push_back(LinearDraw(experiment, repeat, count).run(pretrained, descents));
  return outcomes;
}

}  // namespace warmstart
