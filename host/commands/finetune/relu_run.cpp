// A two-layer ReLU network from scratch and after pretraining, beside its kernel's forecast.
#include <cmath>
#include <numbers>
#include <numeric>

#include "host/bad_input.hpp"
#include "host/commands/finetune/repeat.hpp"
#include "host/estimate/lanczos.hpp"
#include "host/finetune/ntk.hpp"
#include "host/warn.hpp"

namespace warmstart {
namespace {

using finetune::Kernel;
using finetune::Neurons;
using finetune::Relu;
using finetune::ReluDescent;
using kernels::Purpose;

/// Times after the start at which history.csv has H(t) and the weights' movement.
constexpr std::int64_t kLooks = 8;

/// The loss of Theorem 6.1, at each held-out point.
Vector bounded(const Vector& errors) { return errors.cwiseAbs().cwiseMin(1); }

std::string singular_warning(const Matrix& x) {
  const auto pairs = finetune::parallel_rows(x);
  std::string cause = "opposite or zero rows";
  if (!pairs.empty()) {
    cause = "duplicate directions in rows";
    for (std::size_t i = 0; i < std::min<std::size_t>(pairs.size(), 5); ++i) {
      cause +=
          fmt::format("{} {} and {}", i > 0 ? "," : "", pairs[i].first + 1, pairs[i].second + 1);
    }
    if (pairs.size() > 5) cause += fmt::format(" and {} more pairs", pairs.size() - 5);
  }
  return fmt::format(
      "the kernel is singular ({}); the theory takes its pseudo-inverse, and theory.unfittable is "
      "what no training can fit",
      cause);
}

/// The training sample at one count, and what has been found on it.
struct Stage {
  finetune::Sample sample;
  Kernel kernel;
  bool shown;
  Vector scratch_errors = {};
  Json scratch = {};
  std::string history = {};  // of the descent under way
  DrawOutcome outcome = {};

  void keep(Archive& archive) {
    archive("scratch_errors", scratch_errors);
    archive("scratch", scratch);
    archive("history", history);
    archive("outcome", outcome);
  }
};

/// Holds one set of weights at a time, which is why training from scratch comes first.
class ReluRepeat {
 public:
  ReluRepeat(const FinetuneExperiment& experiment, const Repeat& repeat, kernels::Backend& backend)
      : experiment_(experiment), task_(experiment.task), repeat_(repeat), backend_(backend) {}

  std::vector<DrawOutcome> run() {
    std::vector<Stage> stages;
    for (const Index count : experiment_.counts) {
      repeat_.progress("the kernel", 0);
      finetune::Sample sample = task_.sample(count, repeat_.draw);
      Kernel kernel(sample.x, repeat_.threads);
      stages.push_back({.sample = std::move(sample),
                        .kernel = std::move(kernel),
                        .shown = repeat_.shows(experiment_, count)});
    }
    const Resumable resumable(repeat_.checkpoints, "relu",
                              [&](Archive& archive) { keep(archive, stages); });
    if (pretraining_.is_null() && (!experiment_.weights || experiment_.scratch)) {
      neurons_ =
          finetune::random_neurons(experiment_.width, experiment_.dim, experiment_.init_scale,
                                   repeat_.draw.seed, repeat_.draw.first(), repeat_.threads);
    }
    for (Stage& stage : stages) {
      if (experiment_.scratch && stage.scratch.is_null()) train_from_scratch(stage);
    }
    if (experiment_.weights) neurons_ = {*experiment_.weights, experiment_.signs};
    if (!experiment_.weights && pretraining_.is_null()) pretraining_ = pretrain();
    for (Stage& stage : stages) {
      if (stage.outcome.result.is_null()) fine_tune(stage);
    }
    std::vector<DrawOutcome> outcomes;
    for (Stage& stage : stages) {
      stage.outcome.result["pretrain"] = pretraining_;
      stage.outcome.result["precision"] = used_double_ ? "double" : "mixed";
      merge_warnings(stage.outcome.warnings, warnings_);
      outcomes.push_back(std::move(stage.outcome));
    }
    return outcomes;
  }

 private:
  void keep(Archive& archive, std::vector<Stage>& stages) {
    for (Stage& stage : stages) archive(fmt::format("stage{}", stage.sample.y.size()), stage);
    archive("pretraining", pretraining_);
    archive("used_double", used_double_);
    archive("warnings", warnings_);
    archive("step", live_ != nullptr ? live_->step : saved_step_);
    if (!pretraining_.is_null()) {
      archive("weights", neurons_.weights);
      archive("signs", neurons_.signs);
    }
    Matrix moves = live_ != nullptr && live_->step > 0 ? live_->network.moves() : Matrix();
    archive("moves", live_ != nullptr ? moves : saved_moves_);
  }

  /// Call once the start has been measured. A descent that a checkpoint holds goes on from there.
  void enter(ReluDescent& descent) {
    descent.step = std::exchange(saved_step_, 0);
    if (descent.step > 0) descent.network.set_moves(std::exchange(saved_moves_, {}));
    live_ = &descent;
  }

  Relu open(const finetune::Sample& sample) {
    const bool fits = finetune::fits_float(neurons_, sample);
    if (!fits && experiment_.precision == Precision::kMixed) {
      throw bad_input(
          R"(the weights, inputs or labels are too large or too small for float32; set estimate.precision = "double")");
    }
    const bool in_double = !fits || experiment_.precision == Precision::kDouble;
    used_double_ = used_double_ || in_double;
    return {backend_, neurons_, sample, in_double};
  }

  [[nodiscard]] std::function<void()> reporter(const char* stage, const Schedule& schedule) const {
    return [this, stage, steps = static_cast<double>(schedule.steps)] {
      repeat_.progress(stage, static_cast<double>(live_->step) / steps);
    };
  }

  Json pretrain() {
    const OtherInputs& inputs = experiment_.pretraining;
    const Schedule& schedule = experiment_.pretrain;
    finetune::Sample sample{
        inputs.rows(task_, repeat_.draw, Purpose::kPretraining, 0, inputs.count), {}};
    sample.y = experiment_.pretraining_labels ? *experiment_.pretraining_labels
                                              : Vector(sample.x * *task_.source);
    Relu network = open(sample);
    ReluDescent descent(network, sample, schedule);
    enter(descent);
    descent.run_to(schedule.steps, {}, reporter("pretraining", schedule));
    live_ = nullptr;
    if (descent.check_growth() || descent.residual() > 0.1 * descent.start) {
      warn(warnings_,
           "pretraining has left more than a tenth of its residual; raise pretrain.steps");
    }
    network.add_moves(neurons_.weights);
    return {{"count", inputs.count},
            {"steps", schedule.steps},
            {"step_size", descent.step_size},
            {"start_residual", descent.start},
            {"residual", descent.residual()}};
  }

  struct HeldOut {
    Vector outputs;
    Vector errors;            // at `rows`
    std::vector<Index> rows;  // that the network was not trained on
  };

  HeldOut predict_held_out(Relu& network, const Stage& stage) const {
    constexpr Index kPortion = Index{4} * kernels::kMostPredictions;
    const OtherInputs& inputs = experiment_.held_out;
    const auto& labels = experiment_.held_out_labels;
    Vector outputs(inputs.count);
    Vector wanted = labels ? labels->values : Vector(inputs.count);
    finetune::RowKeys keys;
    for (Index first = 0; first < inputs.count; first += kPortion) {
      repeat_.progress("held-out risk",
                       static_cast<double>(first) / static_cast<double>(inputs.count));
      const Matrix x = inputs.rows(task_, repeat_.draw, Purpose::kHeldOut, first,
                                   std::min(kPortion, inputs.count - first));
      outputs.segment(first, x.rows()) = network.predict(x);
      if (!labels) wanted.segment(first, x.rows()) = x * *task_.target;
      if (experiment_.shares_rows) finetune::add_row_keys(x, keys);
    }
    std::vector<Index> rows(inputs.count);
    std::iota(rows.begin(), rows.end(), 0);
    if (experiment_.shares_rows)
      finetune::drop_trained(rows, keys, experiment_.trained_rows(stage.sample.x, repeat_.draw));
    return {outputs, (outputs - wanted)(rows), rows};
  }

  struct Trained {
    Kernel::Forecast forecast;
    double step_size;
    double start_gap;  // |H(0) - H-infinity|
    Json result = {};
    Vector errors = {};
  };

  Trained train(Relu& network, Stage& stage, const char* name) {
    const Schedule& schedule = experiment_.descent;
    const Matrix first_kernel = network.kernel();
    ReluDescent descent(network, stage.sample, schedule, stage.kernel, first_kernel);
    const double size = descent.step_size;
    Trained trained{.forecast = stage.kernel.forecast(stage.sample.y - network.outputs()),
                    .step_size = size,
                    .start_gap = symmetric_norm(first_kernel - stage.kernel.matrix())};
    const auto add_row = [&](std::int64_t step, double residual, const Json& gap,
                             const Json& movement) {
      const auto time = static_cast<double>(step);
      stage.history +=
          csv_line({step, residual * residual / 2, residual, trained.forecast.residual(size, time),
                    trained.forecast.residual_bound(size, time), gap, movement, name});
    };
    enter(descent);
    if (stage.shown && stage.history.empty()) add_row(0, descent.start, trained.start_gap, 0);
    // Looks come at doubling times, since most of the movement is early.
    for (std::int64_t look = stage.shown ? kLooks - 1 : 0; look >= 0; --look) {
      const std::int64_t until = schedule.steps >> look;
      if (until <= descent.step) continue;
      const auto after_step = [&](double residual) {
        if (stage.shown && descent.step < until &&
            finetune::in_history(descent.step, schedule.steps))
          add_row(descent.step, residual, {}, {});
      };
      descent.run_to(until, after_step, reporter(name, schedule));
      if (stage.shown)
        add_row(until, descent.residual(), gap(network, stage), network.movement().total);
    }
    const double residual = descent.residual();
    if (descent.check_growth()) {
      merge_warnings(stage.outcome.warnings,
                     {"the residual grew; lower descent.step_size, or raise network.width"});
    }
    const HeldOut held_out = predict_held_out(network, stage);
    trained.errors = held_out.errors;
    live_ = nullptr;
    trained.result = mean_over_rows("risk", bounded(trained.errors));
    trained.result.update(mean_over_rows("squared_risk", trained.errors.cwiseAbs2()));
    if (const auto& labels = experiment_.held_out_labels)
      trained.result.update(labels->scores(held_out.outputs, held_out.rows));
    trained.result.update({{"loss", residual * residual / 2},
                           {"residual", residual},
                           {"start_residual", descent.start},
                           {"steps", schedule.steps},
                           {"step_size", size}});
    return trained;
  }

  static double gap(Relu& network, const Stage& stage) {
    return symmetric_norm(network.kernel() - stage.kernel.matrix());
  }

  [[nodiscard]] Json if_unit_inputs(double bound) const {
    return experiment_.unit_inputs ? Json(bound) : Json();
  }

  void train_from_scratch(Stage& stage) {
    Relu network = open(stage.sample);
    Trained trained = train(network, stage, "scratch");
    stage.scratch = std::move(trained.result);
    stage.scratch["risk_bound"] =
        if_unit_inputs(2 * trained.forecast.complexity / std::sqrt(stage.sample.y.size()));
    stage.scratch_errors = std::move(trained.errors);
    stage.outcome.history = std::exchange(stage.history, "");
  }

  [[nodiscard]] Json theory_json(const Stage& stage, const Trained& trained) const {
    const Kernel::Forecast& forecast = trained.forecast;
    const auto steps = static_cast<double>(experiment_.descent.steps);
    const double root = std::sqrt(stage.sample.y.size());
    Json json = {{"residual", forecast.residual(trained.step_size, steps)},
                 {"residual_bound", forecast.residual_bound(trained.step_size, steps)},
                 {"unfittable", forecast.unfittable},
                 {"complexity", forecast.complexity},
                 {"risk_bound", if_unit_inputs(2 * forecast.complexity / root)},
                 {"teacher_bound", nullptr},
                 {"sharp_teacher_bound", nullptr},
                 {"scratch_teacher_bound", nullptr}};
    if (!experiment_.unit_inputs || !task_.noiseless(stage.sample)) return json;
    json["scratch_teacher_bound"] = 3 * std::numbers::sqrt2 * task_.target->norm() / root;
    if (task_.source) {
      const Vector difference = *task_.target - *task_.source;
      json["teacher_bound"] = 6 * difference.norm() / root;
      json["sharp_teacher_bound"] = 4 * finetune::Fit(stage.sample).seen(difference).norm() / root;
    }
    return json;
  }

  void fine_tune(Stage& stage) {
    Relu network = open(stage.sample);
    const Trained trained = train(network, stage, "fine-tuning");
    if (experiment_.scratch) {
      stage.scratch.update(
          mean_over_rows("gain", bounded(stage.scratch_errors) - bounded(trained.errors)));
    }
    if (trained.errors.size() == 0 && (task_.target || experiment_.held_out_labels))
      warn(stage.outcome.warnings, "{}", kNoRowsLeft);
    const finetune::Movement movement = network.movement();
    const Kernel& kernel = stage.kernel;
    const double end_gap = gap(network, stage);
    stage.outcome.result = {
        {"count", stage.sample.y.size()},
        {"samples", trained.errors.size()},
        {"simulated", trained.result},
        {"theory", theory_json(stage, trained)},
        {"scratch", stage.scratch},
        {"kernel",
         {{"smallest", kernel.smallest()},
          {"largest", kernel.largest()},
          {"rank", kernel.rank()},
          {"start_gap", trained.start_gap},
          {"end_gap", end_gap}}},
        {"movement",
         {{"total", movement.total},
          {"total_bound", trained.forecast.complexity},
          {"largest", movement.largest},
          {"largest_bound", if_unit_inputs(trained.forecast.move_bound(experiment_.width))}}}};
    if (end_gap > 0.1 * kernel.largest()) {
      warn(stage.outcome.warnings,
           "H(t) is more than 10% from its infinite-width limit, so the forecast is rough; raise "
           "network.width or network.init_scale");
    }
    if (!stage.shown) return;
    if (kernel.rank() < stage.sample.y.size())
      warn(stage.outcome.warnings, "{}", singular_warning(stage.sample.x));
    network.add_moves(neurons_.weights);
    stage.outcome.vectors = {{"outputs.npy", network.outputs()}, {"signs.npy", neurons_.signs}};
    stage.outcome.matrices = {{"ntk.npy", kernel.matrix()}, {"ntk_final.npy", network.kernel()}};
    stage.outcome.matrices["weights.npy"] = std::move(neurons_.weights);  // this stage is the last
    stage.outcome.history.insert(
        0, "step,loss,residual,predicted,bound,kernel_gap,movement,run\n" + stage.history);
  }

  const FinetuneExperiment& experiment_;
  const finetune::Task& task_;
  const Repeat& repeat_;
  kernels::Backend& backend_;
  Neurons neurons_;
  Json pretraining_;  // null until that is done
  ReluDescent* live_ = nullptr;
  std::int64_t saved_step_ = 0;  // of a descent that a checkpoint held
  Matrix saved_moves_;
  bool used_double_ = false;
  std::vector<std::string> warnings_;
};

}  // namespace

double relu_repeat_bytes(const FinetuneExperiment& experiment) {
  const auto dim = static_cast<double>(experiment.dim);
  const Index most = std::max(experiment.counts.back(), experiment.pretraining.count);
  double bytes = finetune::relu_bytes(experiment.width, experiment.dim, most,
                                      experiment.precision == Precision::kDouble) +
                 40 * std::pow(experiment.counts.back(), 2) +
                 40 * dim * static_cast<double>(most + 4096) +
                 8 * static_cast<double>(experiment.held_out.count) *
                     static_cast<double>(experiment.counts.size() + 1);
  for (const Index count : experiment.counts) bytes += 16 * std::pow(count, 2);
  return bytes + (experiment.repeats > 1 ? 8 * dim * static_cast<double>(experiment.width) : 0);
}

std::vector<DrawOutcome> run_relu_repeat(const FinetuneExperiment& experiment, const Repeat& repeat,
                                         kernels::Backend& backend) {
  return ReluRepeat(experiment, repeat, backend).run();
}

}  // namespace warmstart
