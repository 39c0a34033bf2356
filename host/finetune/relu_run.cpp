#include "host/finetune/relu_run.hpp"

#include <cmath>
#include <numbers>
#include <numeric>

#include "host/bad_input.hpp"
#include "host/warn.hpp"

namespace warmstart::finetune {

// The names in a checkpoint are those of the result, which earlier releases saved whole.
void keep(Archive& archive, Residuals& residuals) {
  archive("step_size", residuals.step_size);
  archive("start_residual", residuals.start);
  archive("residual", residuals.residual);
}

void keep(Archive& archive, ReluRun& run) {
  archive("loss", run.loss);
  archive.if_present("risk_bound", run.risk_bound);
  keep(archive, static_cast<Residuals&>(run));
  for (const auto& [name, score] : {std::pair{"risk", &run.risk},
                                    {"squared_risk", &run.squared_risk},
                                    {"test_error", &run.test_error},
                                    {"accuracy", &run.accuracy},
                                    {"gain", &run.gain}}) {
    archive.if_present(name, score->value);
    archive.if_present(name + std::string("_stderr"), score->error);
  }
}

/// What fine-tuning found. The rest is filled in when the repeat ends.
void keep(Archive& archive, ReluResult& result) {
  archive("simulated", result.simulated);
  archive("theory.residual", result.theory.residual);
  archive("theory.residual_bound", result.theory.residual_bound);
  archive("theory.unfittable", result.theory.unfittable);
  archive("theory.complexity", result.theory.complexity);
  archive("theory.risk_bound", result.simulated.risk_bound);
  archive("movement.largest_bound", result.theory.move_bound);
  archive("movement.total", result.movement.total);
  archive("movement.largest", result.movement.largest);
  archive("kernel.start_gap", result.kernel.start_gap);
  archive("kernel.end_gap", result.kernel.end_gap);
}

namespace {

/// Times after the start at which the history has H(t) and the weights' movement.
constexpr std::int64_t kLooks = 8;

/// Above these shares, of the first residual and of |H-infinity|, a run gets a warning.
constexpr double kUnfinishedPretraining = 0.1;
constexpr double kRoughKernel = 0.1;

/// Whether float32 has the range for these values and their products.
bool fits_float(const MatrixView& values) {
  constexpr double kLargest = 1e9;
  const double size = values.cwiseAbs().maxCoeff();
  return size == 0 || (size > 1 / kLargest && size < kLargest);
}

std::string singular_warning(const Matrix& x) {
  const auto pairs = parallel_rows(x);
  std::string cause = pairs.empty() ? "opposite or zero rows"
                                    : fmt::format("duplicate directions in rows {} and {}",
                                                  pairs[0].first + 1, pairs[0].second + 1);
  if (pairs.size() > 1) cause += fmt::format(", the first of {} such pairs", pairs.size());
  return fmt::format(
      "the kernel is singular ({}); the theory takes its pseudo-inverse, and theory.unfittable is "
      "what no training can fit",
      cause);
}

/// At the held-out inputs.
struct Predictions {
  Vector outputs, wanted;
};

/// The training sample at one count, and what has been found on it.
struct Stage {
  Sample sample;
  Kernel kernel;
  bool shown;
  Index samples;
  std::optional<ReluRun> scratch = {};
  std::optional<ReluResult> result = {};
  Vector scratch_errors = {};
  std::string scratch_history = {};
  std::string history = {};  // of the latest descent

  void keep(Archive& archive) {
    archive.if_present("samples", samples);
    archive("scratch", scratch);
    archive("outcome.result", result);
    archive("scratch_errors", scratch_errors);
    archive("outcome.history", scratch_history);
    archive("history", history);
  }
};

/// Holds one set of weights at a time, which is why training from scratch comes first.
class ReluRepeat {
 public:
  ReluRepeat(const Experiment& experiment, const Repeat& repeat, kernels::Backend& backend)
      : experiment_(experiment), repeat_(repeat), backend_(backend) {}

  std::vector<ReluResult> run() {
    for (const Index count : experiment_.counts) {
      if (count == 0) continue;
      repeat_.progress("the kernel", 0);
      const Sample sample = task_.sample(count, repeat_.draw);
      stages_.push_back({sample, Kernel(sample.x, repeat_.threads),
                         repeat_.shows(experiment_, count), experiment_.held_out.count});
    }
    const Resumable resumable(repeat_.checkpoints, "relu", [&](Archive& saved) { keep(saved); });
    if (!pretraining_ && (!experiment_.neurons || experiment_.scratch)) {
      neurons_ = random_neurons(experiment_.width, experiment_.dim, experiment_.init_scale,
                                repeat_.draw.seed, repeat_.draw.first(), repeat_.threads);
    }
    for (Stage& stage : stages_) {
      if (experiment_.scratch && !stage.scratch) train_from_scratch(stage);
    }
    if (experiment_.neurons) neurons_ = *experiment_.neurons;
    if (!experiment_.neurons && !pretraining_) pretrain();
    // A network needs a sample, though it takes no step here.
    const Sample idle{Matrix::Zero(1, experiment_.dim), Vector::Zero(1)};
    const Predictions untuned = [&] {
      Relu network = open(idle);
      return predict(network);
    }();
    for (Stage& stage : stages_) {
      if (!stage.result) fine_tune(stage);
    }
    std::vector<ReluResult> results;
    if (experiment_.counts[0] == 0) {
      ReluResult& result = results.emplace_back();
      result.samples = score(untuned, task_.sample(0, repeat_.draw), result.untuned).size();
      result.simulated = result.untuned;
      result.pretrain = pretraining_;
    }
    for (Stage& stage : stages_)
      score(untuned, stage.sample, results.emplace_back(finish(stage)).untuned);
    return results;
  }

 private:
  void keep(Archive& archive) {
    for (Stage& stage : stages_) archive(fmt::format("stage{}", stage.sample.y.size()), stage);
    archive("pretraining", pretraining_);
    archive("used_double", used_double_);
    archive("step", live_ != nullptr ? live_->step : saved_step_);
    if (pretraining_) {
      archive("weights", neurons_.weights);
      archive("signs", neurons_.signs);
    }
    Matrix moves = live_ != nullptr && live_->step > 0 ? live_->network.moves() : Matrix();
    archive("moves", live_ != nullptr ? moves : saved_moves_);
  }

  Relu open(const Sample& sample) {
    const bool fits = fits_float(neurons_.weights) && fits_float(sample.x) && fits_float(sample.y);
    if (!fits && experiment_.precision == Precision::kMixed) {
      throw bad_input(
          R"(the weights, inputs or labels are too large or too small for float32; set estimate.precision = "double")");
    }
    const bool in_double = !fits || experiment_.precision == Precision::kDouble;
    used_double_ = used_double_ || in_double;
    return {backend_, neurons_, sample, in_double};
  }

  /// Takes the descent to where a checkpoint left it, and gives what reports its progress.
  std::function<void()> enter(ReluDescent& descent, const char* name, std::int64_t steps) {
    descent.step = std::exchange(saved_step_, 0);
    if (descent.step > 0) descent.network.set_moves(std::exchange(saved_moves_, {}));
    live_ = &descent;
    return [this, name, steps] {
      repeat_.progress(name, static_cast<double>(live_->step) / static_cast<double>(steps));
    };
  }

  void pretrain() {
    const OtherInputs& inputs = experiment_.pretraining;
    const std::int64_t steps = experiment_.pretrain.steps;
    Sample sample{inputs.rows(task_, repeat_.draw), {}};
    sample.y = inputs.labels ? *inputs.labels : Vector(sample.x * *task_.source);
    Relu network = open(sample);
    ReluDescent descent(network, sample, experiment_.pretrain);
    descent.run_to(steps, {}, enter(descent, "pretraining", steps));
    live_ = nullptr;
    pretraining_ = descent.end();
    network.add_moves(neurons_.weights);
  }

  Predictions predict(Relu& network) const {
    constexpr Index kPortion = Index{4} * kernels::kMostPredictions;
    const OtherInputs& inputs = experiment_.held_out;
    Vector outputs(inputs.count);
    Vector wanted = inputs.labels.value_or(Vector(inputs.count));
    for (Index first = 0; first < inputs.count; first += kPortion) {
      repeat_.progress("held-out risk",
                       static_cast<double>(first) / static_cast<double>(inputs.count));
      const Matrix x = inputs.rows(task_, repeat_.draw, first, kPortion);
      outputs.segment(first, x.rows()) = network.predict(x);
      if (!inputs.labels) wanted.segment(first, x.rows()) = x * *task_.target;
    }
    return {outputs, wanted};
  }

  /// Scores the run. Returns its errors at the held-out rows that it was not trained on.
  Vector score(const Predictions& predictions, const Sample& sample, ReluRun& run) const {
    const OtherInputs& inputs = experiment_.held_out;
    const auto& [outputs, wanted] = predictions;
    std::vector<Index> places(inputs.count);
    std::iota(places.begin(), places.end(), 0);
    if (experiment_.shares_rows) {
      drop_trained(places, inputs.rows(task_, repeat_.draw), sample,
                   experiment_.pretraining.rows(task_, repeat_.draw));
    }
    Vector errors = (outputs - wanted)(places);
    if (inputs.labels) score_labels(inputs, outputs, places, run);
    run.risk = mean_over_rows(bounded_loss(errors));
    run.squared_risk = mean_over_rows(errors.cwiseAbs2());
    return errors;
  }

  ReluRun train(ReluDescent& descent, Stage& stage, const char* name, Vector& errors) {
    const std::int64_t steps = experiment_.descent.steps;
    Relu& network = descent.network;
    const auto add_row = [&](double residual, double gap, double movement) {
      const auto time = static_cast<double>(descent.step);
      const double predicted = descent.forecast.residual(descent.step_size, time);
      const double bound = descent.forecast.residual_bound(descent.step_size, time);
      stage.history += history_cells(descent.step, {residual * residual / 2, residual, predicted,
                                                    bound, gap, movement}) +
                       "," + name + "\n";
    };
    const std::function<void()> report = enter(descent, name, steps);
    if (stage.shown && stage.history.empty()) add_row(descent.start, descent.start_gap, 0);
    // Looks come at doubling times, since most of the movement is early.
    for (std::int64_t look = stage.shown ? kLooks - 1 : 0; look >= 0; --look) {
      const std::int64_t until = steps >> look;
      if (until <= descent.step) continue;
      const auto after_step = [&](double residual) {
        if (stage.shown && descent.step < until && in_history(descent.step, steps))
          add_row(residual, NAN, NAN);
      };
      descent.run_to(until, after_step, report);
      if (stage.shown) {
        add_row(descent.residual(), stage.kernel.distance_to(network.kernel()),
                network.movement().total);
      }
    }
    ReluRun run{{.loss = std::pow(descent.residual(), 2) / 2}, descent.end()};
    if (unit_inputs_) run.risk_bound = descent.forecast.risk_bound();
    errors = score(predict(network), stage.sample, run);
    stage.samples = errors.size();
    live_ = nullptr;
    return run;
  }

  void train_from_scratch(Stage& stage) {
    Relu network = open(stage.sample);
    ReluDescent descent(network, stage.sample, experiment_.descent, &stage.kernel);
    stage.scratch = train(descent, stage, "scratch", stage.scratch_errors);
    stage.scratch_history = std::exchange(stage.history, "");
  }

  void fine_tune(Stage& stage) {
    Relu network = open(stage.sample);
    ReluDescent descent(network, stage.sample, experiment_.descent, &stage.kernel);
    Vector errors;
    ReluResult& result =
        stage.result.emplace(ReluResult{train(descent, stage, "fine-tuning", errors)});
    if (auto& scratch = stage.scratch)
      scratch->gain = mean_over_rows(bounded_loss(stage.scratch_errors) - bounded_loss(errors));
    const Kernel::Forecast& forecast = descent.forecast;
    const auto steps = static_cast<double>(descent.step);
    result.theory = {forecast.residual(descent.step_size, steps),
                     forecast.residual_bound(descent.step_size, steps), forecast.unfittable,
                     forecast.complexity};
    if (unit_inputs_) result.theory.move_bound = forecast.move_bound(experiment_.width);
    result.movement = network.movement();
    result.kernel.start_gap = descent.start_gap;
    result.kernel.end_gap = stage.kernel.distance_to(network.kernel());
    if (!stage.shown) return;
    network.add_moves(neurons_.weights);  // no stage follows that would need the pretrained ones
    result.arrays = {network.outputs(), std::move(neurons_), stage.kernel.matrix(),
                     network.kernel()};
  }

  ReluResult finish(Stage& stage) const {
    ReluResult result = std::move(*stage.result);
    result.count = stage.sample.y.size();
    result.samples = stage.samples;
    result.used_double = used_double_;
    result.pretrain = pretraining_;
    result.scratch = stage.scratch;
    result.history = stage.history + stage.scratch_history;
    result.kernel.smallest = stage.kernel.smallest();
    result.kernel.largest = stage.kernel.largest();
    result.kernel.rank = stage.kernel.rank();
    if (unit_inputs_ && task_.noiseless(stage.sample)) {
      const double root = std::sqrt(result.count);
      result.theory.scratch_teacher_bound = 3 * std::numbers::sqrt2 * task_.target->norm() / root;
      if (task_.source) {
        const Vector difference = *task_.target - *task_.source;
        result.theory.teacher_bound = 6 * difference.norm() / root;
        result.theory.sharp_teacher_bound = 4 * Fit(stage.sample).seen(difference).norm() / root;
      }
    }
    add_warnings(stage, result);
    return result;
  }

  void add_warnings(const Stage& stage, ReluResult& result) const {
    std::vector<std::string>& warnings = result.warnings;
    const Vector& labels = stage.sample.y;
    if (result.simulated.grew(labels) || (result.scratch && result.scratch->grew(labels)))
      warn(warnings, "the residual grew; lower descent.step_size, or raise network.width");
    if (result.samples == 0 && (task_.target || experiment_.held_out.labels))
      warn(warnings, "{}", kNoRowsLeft);
    if (result.kernel.end_gap > kRoughKernel * result.kernel.largest) {
      warn(warnings,
           "H(t) is more than 10% from its infinite-width limit, so the forecast is rough; raise "
           "network.width or network.init_scale");
    }
    if (stage.shown && result.kernel.rank < result.count)
      warn(warnings, "{}", singular_warning(stage.sample.x));
    if (pretraining_ && pretraining_->residual > kUnfinishedPretraining * pretraining_->start) {
      warn(warnings,
           "pretraining has left more than a tenth of its residual; raise pretrain.steps");
    }
  }

  const Experiment& experiment_;
  const Task& task_ = experiment_.task;
  const bool unit_inputs_ = task_.has_unit_inputs();
  const Repeat& repeat_;
  kernels::Backend& backend_;
  std::vector<Stage> stages_;
  Neurons neurons_;
  std::optional<Residuals> pretraining_;  // once that is done
  ReluDescent* live_ = nullptr;           // the descent under way
  std::int64_t saved_step_ = 0;           // of the descent that a checkpoint held
  Matrix saved_moves_;
  bool used_double_ = false;
};

}  // namespace

double relu_repeat_bytes(const Experiment& experiment) {
  const auto d = static_cast<double>(experiment.dim);
  const auto m = static_cast<double>(experiment.width);
  const auto n =
      static_cast<double>(std::max(experiment.counts.back(), experiment.pretraining.count));
  // A weight is held here, in the back end as a start and a move, and in the first repeat's result.
  const int weight =
      (experiment.precision == Precision::kDouble ? 24 : 16) + (experiment.repeats > 1 ? 8 : 0);
  double bytes = m * ((d + 1) * weight + n / 8) + n * (72 * d + 8192) + 40 * d * 4096;
  const auto held_out = static_cast<double>(experiment.held_out.count);
  for (const Index count : experiment.counts) bytes += 16 * std::pow(count, 2) + 8 * held_out;
  return bytes + 40 * std::pow(experiment.counts.back(), 2) + 8 * held_out;
}

std::vector<ReluResult> run_relu(const Experiment& experiment, const Repeat& repeat,
                                 kernels::Backend& backend) {
  return ReluRepeat(experiment, repeat, backend).run();
}

}  // namespace warmstart::finetune
