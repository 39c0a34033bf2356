#include "host/commands/finetune/config.hpp"

#include <algorithm>
#include <cmath>

#include "host/bad_input.hpp"
#include "host/run/matrix_config.hpp"

namespace warmstart {
namespace {

using finetune::kInfiniteDepth;

constexpr Index kMostWidth = Index{1} << 26;
constexpr Index kMostReluCount = kMostEigenRows;

/// What pretrain.inputs may name in place of a matrix.
enum class DrawnFrom { kTask, kGaussian };
Names names_of(DrawnFrom /*tag*/) { return {"task", "gaussian"}; }

Schedule read_schedule(Section& table, std::uint64_t steps) {
  steps = table.whole("steps", steps);
  if (steps > 1'000'000'000'000) throw table.wrong("steps", "at most 1e12");
  Schedule schedule{table.name(), static_cast<std::int64_t>(steps), {}};
  const toml::node& size = table.ensure("step_size", "auto");
  if (size.value_or(std::string()) == "auto") return schedule;
  schedule.step_size = as_number(size);
  if (!(schedule.step_size > 0) || !std::isfinite(*schedule.step_size)) {
    throw table.wrong("step_size", "a number above 0, or \"auto\"");
  }
  return schedule;
}

double depth_of(const toml::node& node, const Section& table, std::string_view key) {
  const double depth =
      node.value_or(std::string()) == "inf" ? kInfiniteDepth : as_number(node).value_or(0);
  if (depth == kInfiniteDepth || (depth >= 1 && depth <= 1e6 && depth == std::floor(depth)))
    return depth;
  throw table.wrong(key, "a whole number from 1 to 1e6, or \"inf\"");
}

/// Earlier releases pretrained on Gaussian inputs, unasked, when too few rows were left. The
/// settings that they saved spell out every default, except the newer one of pretrain.inputs.
bool from_earlier_release(const Config& config) {
  const auto has = [&](const char* key) { return static_cast<bool>(config.root.at_path(key)); };
  const std::array defaults{"task.normalize", "task.noise",         "task.seed",
                            "pretrain.count", "pretrain.step_size", "descent.step_size",
                            "estimate.seed",  "estimate.precision"};
  return !has("pretrain.inputs") &&
         (config.began_in_format_1 || std::ranges::all_of(defaults, has));
}

class Reader {
 public:
  Reader(Config& config, FinetuneExperiment& experiment)
      : config_(config),
        experiment_(experiment),
        earlier_release_(from_earlier_release(config)),
        root_(config.root, "", finetune_keys()),
        task_(root_.child("task")),
        network_(root_.child("network")),
        descent_(root_.child("descent")),
        pretrain_(root_.child("pretrain")),
        theory_(root_.child("theory")),
        estimate_(root_.child("estimate")) {}

  void read() {
    for (const char* key : {"depth", "frozen", "weights"}) {
      if (network_.has(key) && !network_.has("kind")) {
        throw network_.wrong(
            "kind", fmt::format(R"("{}", the kind that has network.{})",
                                key == std::string_view("weights") ? "relu" : "deep-linear", key));
      }
    }
    experiment_.kind = network_.choice("kind", NetworkKind::kLinear);
    const bool relu = experiment_.kind == NetworkKind::kRelu;
    experiment_.descent = read_schedule(descent_, 1000);
    experiment_.seed = estimate_.whole("seed", 0);
    experiment_.precision = estimate_.choice("precision", Precision::kAuto);
    if (!task_.has("target")) {
      default_to_file_labels(task_, "labels", "inputs");
      default_to_file_labels(task_, "held_out_labels", "held_out");
    }
    if (!task_.has("source") && !network_.has("weights"))
      default_to_file_labels(pretrain_, "labels", "inputs");
    static_cast<TaskSettings&>(experiment_) = read_task(task_, config_, relu);
    if (pretrain_.has("labels")) read_pretraining_labels();
    if (task_.has("held_out_labels")) read_held_out_labels();
    if (!pretrain_.has("labels"))
      ignore(pretrain_, {"classes", "cutoff"}, "without pretrain.labels");
    if (!task_.has("labels") && !task_.has("held_out_labels"))
      ignore(task_, {"classes"}, "without task.labels");
    relu ? read_relu() : read_linear();
    find_shared_rows();
    for (const char* table : {"pretrain", "theory"}) {
      if (config_.root[table].as_table()->empty()) root_.erase(table);
    }
  }

 private:
  /// A warning, not an error, so that one file serves for several kinds of network.
  void ignore(const Section& table, const Names& keys, const std::string& reason) {
    for (const std::string_view key : keys) {
      if (table.has(key))
        experiment_.warnings.push_back(fmt::format("{} has no effect {}", table.path(key), reason));
    }
  }

  /// A linear network ends its pretraining at the least-squares fit, which is thus its source.
  void read_pretraining_labels() {
    if (!holds_matrix(pretrain_, "inputs"))
      throw pretrain_.wrong("inputs", "the rows that pretrain.labels belong to");
    finetune::Task& task = experiment_.task;
    if (task.source)
      throw bad_input("task.source and pretrain.labels both say what to pretrain on; remove one");
    read_pretraining_inputs();
    const OtherInputs& inputs = experiment_.pretraining;
    const Vector labels = read_labels(pretrain_, "labels", "inputs", inputs.given->rows(), config_)
                              .head(inputs.count);
    if (experiment_.kind == NetworkKind::kRelu) {
      experiment_.pretraining_labels = labels;
      return;
    }
    task.source = fit_teacher({inputs.given->topRows(inputs.count), labels}, pretrain_, "source",
                              experiment_);
  }

  void read_held_out_labels() {
    if (!task_.has("held_out"))
      throw task_.wrong("held_out", "the rows that task.held_out_labels belong to");
    read_held_out();
    experiment_.held_out_labels.emplace(
        read_labels(task_, "held_out_labels", "held_out", experiment_.held_out.count, config_),
        experiment_.task.labels.value_or(Vector()));
  }

  [[nodiscard]] std::string for_kind() const {
    return fmt::format("for network.kind = \"{}\"", name_of(experiment_.kind));
  }

  void read_size(Index width, double init_scale) {
    experiment_.width = network_.size("width", width);
    if (experiment_.width > kMostWidth) throw network_.wrong("width", "at most 2^26");
    if (init_scale == 0) return;
    experiment_.init_scale = network_.number("init_scale", init_scale);
    if (!(experiment_.init_scale >= 1e-30 && experiment_.init_scale <= 1e30)) {
      throw network_.wrong("init_scale", "a standard deviation above 0, from 1e-30 to 1e30");
    }
  }

  void read_linear() {
    const finetune::Task& task = experiment_.task;
    LinearSettings& linear = experiment_.linear;
    if (!task.source)
      throw task_.wrong(
          "source",
          "the source teacher, or pretrain.inputs and pretrain.labels; 0 trains from scratch");
    ignore(network_, {"weights", "signs", "scratch"}, for_kind());
    if (!experiment_.held_out_labels) {
      if (task.target && task.own_covariance && task_.has("held_out")) {
        read_held_out();
      } else {
        ignore(task_, {"held_out"}, "without task.held_out_labels");
        ignore(estimate_, {"samples"}, for_kind() + "; task.count and task.repeats set the draws");
      }
    }
    if (experiment_.kind == NetworkKind::kDeepLinear) {
      read_depth();
    } else {
      ignore(network_, {"depth", "frozen", "width", "init", "init_scale"}, for_kind());
    }
    read_dynamics();
    read_concentration(theory_, linear.c, linear.delta);
    if (experiment_.kind == NetworkKind::kDeepLinear)
      linear.depths = {1, linear.depth, kInfiniteDepth};
    if (theory_.has("depths")) {
      if (!theory_.find("depths")->is_array())
        throw theory_.wrong("depths", R"(a list such as [2, 7, "inf"])");
      for (const toml::node& depth : *theory_.find("depths")->as_array()) {
        linear.depths.push_back(depth_of(depth, theory_, "depths"));
      }
    }
    std::ranges::sort(linear.depths);
    linear.depths.erase(std::unique(linear.depths.begin(), linear.depths.end()),
                        linear.depths.end());
    if (task.source->isZero(0) &&
        std::max(linear.depth,
                 theory_.has("depths") && !linear.depths.empty() ? linear.depths.back() : 1) > 1) {
      throw bad_input(
          R"(task.source is zero, a saddle that a deep network never leaves; give a source that is not zero, or train from scratch with network.kind = "linear")");
    }
  }

  void read_depth() {
    LinearSettings& linear = experiment_.linear;
    linear.depth = depth_of(network_.ensure("depth", 3), network_, "depth");
    const std::uint64_t frozen = network_.whole("frozen", 0);
    if (static_cast<double>(frozen) >= std::min(linear.depth, 1e6)) {
      throw network_.wrong("frozen", "fewer layers than network.depth, so that one can learn");
    }
    linear.frozen = static_cast<Index>(frozen);
    linear.init = network_.choice("init", Init::kBalanced);
    if (linear.init == Init::kGaussian && linear.depth == kInfiniteDepth) {
      throw network_.wrong("depth", R"(a finite depth for network.init = "gaussian")");
    }
  }

  void read_dynamics() {
    LinearSettings& linear = experiment_.linear;
    const bool gaussian = linear.init == Init::kGaussian;
    const bool deep = experiment_.kind == NetworkKind::kDeepLinear;
    linear.dynamics = descent_.choice("method", Dynamics::kAuto);
    if (linear.dynamics == Dynamics::kAuto) {
      linear.dynamics =
          gaussian || (deep && network_.has("width")) ? Dynamics::kLayers : Dynamics::kRecursion;
    }
    if (gaussian && linear.dynamics == Dynamics::kRecursion) {
      throw descent_.wrong("method",
                           R"("layers" or "flow", since Gaussian weights are not balanced)");
    }
    experiment_.width = 1;
    if (deep && (gaussian || linear.dynamics == Dynamics::kLayers)) {
      read_size(std::min<Index>(experiment_.dim, 64), gaussian ? 0.01 : 0);
    }
    if (gaussian) {
      experiment_.pretrain = read_schedule(pretrain_, 10'000);
      if (pretrain_.has("count") || pretrain_.has("inputs")) read_pretraining_inputs();
    } else {
      const std::string reason = deep ? R"(without network.init = "gaussian")" : for_kind();
      if (deep) ignore(network_, {"init_scale"}, reason);
      if (!pretrain_.has("labels")) ignore(pretrain_, {"count", "inputs"}, reason);
      ignore(pretrain_, {"steps", "step_size"}, reason);
    }
  }

  void read_relu() {
    const finetune::Task& task = experiment_.task;
    ignore(network_, {"depth", "frozen", "init"}, for_kind());
    ignore(descent_, {"method"}, for_kind());
    if (pretrain_.has("labels")) ignore(pretrain_, {"cutoff"}, for_kind());
    ignore(theory_, {"c", "delta", "depths"}, for_kind());
    if (experiment_.counts.back() > kMostReluCount) {
      throw bad_input("the kernel of {} samples is too large; set task.count to at most {}",
                      experiment_.counts.back(), kMostReluCount);
    }
    experiment_.unit_inputs = unit_inputs();
    if (!experiment_.unit_inputs) {
      experiment_.warnings.emplace_back(
          "the bounds that assume inputs of unit length are null; task.normalize = true rescales "
          "the inputs");
    }
    if (network_.has("weights") || network_.has("signs")) {
      read_neurons();
      ignore(pretrain_, {"count", "inputs", "labels", "steps", "step_size"},
             "with network.weights, which are pretrained already");
    } else {
      if (!task.source && !experiment_.pretraining_labels)
        throw task_.wrong("source",
                          "the teacher to pretrain on, or pretrain.inputs and pretrain.labels, or "
                          "network.weights and network.signs");
      read_size(4096, 0.1);
      experiment_.pretrain = read_schedule(pretrain_, 1000);
      read_pretraining_inputs();
    }
    experiment_.scratch = network_.flag("scratch", !experiment_.weights);
    if (experiment_.scratch && experiment_.weights) read_size(experiment_.width, 0.1);
    if (experiment_.held_out_labels) return;
    if (task.target)
      read_held_out();
    else
      ignore(task_, {"held_out"}, "without task.target or task.held_out_labels");
  }

  void read_neurons() {
    if (!network_.has("weights"))
      throw network_.wrong("weights", "one neuron a row, or remove network.signs");
    if (!network_.has("signs"))
      throw network_.wrong("signs", "+1 or -1 for each row of network.weights");
    experiment_.weights = read_matrix(network_, "weights", config_);
    experiment_.signs = read_vector(network_, "signs", config_);
    experiment_.width = experiment_.weights->rows();
    if (experiment_.weights->cols() != experiment_.dim) {
      throw bad_input("network.weights has {} columns; give one neuron of dimension {} a row",
                      experiment_.weights->cols(), experiment_.dim);
    }
    check_magnitude(*experiment_.weights, "network.weights");
    if (experiment_.signs.size() != experiment_.width ||
        (experiment_.signs.array().abs() != 1).any()) {
      throw network_.wrong(
          "signs",
          fmt::format("+1 or -1 for each of the {} rows of network.weights", experiment_.width));
    }
    if (network_.size("width").value_or(experiment_.width) != experiment_.width) {
      throw network_.wrong("width",
                           fmt::format("{}, the rows of network.weights", experiment_.width));
    }
  }

  [[nodiscard]] bool unit_inputs() const {
    if (!experiment_.task.rows) return experiment_.normalize;
    return ((experiment_.task.rows->rowwise().norm().array() - 1).abs() < 1e-3).all();
  }

  /// Gaussian inputs with the task's covariance, as long as the training inputs are.
  [[nodiscard]] std::shared_ptr<const finetune::Distribution> stand_in() const {
    const finetune::Task& task = experiment_.task;
    return std::make_shared<finetune::Distribution>(
        finetune::Distribution{*task.covariance, unit_inputs()});
  }

  void read_pretraining_inputs() {
    OtherInputs& inputs = experiment_.pretraining;
    if (inputs.given) return;  // with their labels
    if (holds_matrix(pretrain_, "inputs")) {
      inputs.given = read_more_inputs(pretrain_, "inputs", config_, experiment_);
      inputs.count = pretrain_.size("count", inputs.given->rows());
      if (inputs.count <= inputs.given->rows()) return;
      throw pretrain_.wrong(
          "count", fmt::format("at most {}, the rows of pretrain.inputs", inputs.given->rows()));
    }
    const finetune::Task& task = experiment_.task;
    const bool gaussian = pretrain_.choice("inputs", DrawnFrom::kTask) == DrawnFrom::kGaussian;
    const Index spare = task.rows ? task.rows->rows() - experiment_.counts.back() : 0;
    const bool enough = !gaussian && spare >= kFewestSpareRows;
    const Index count = std::max<Index>(200, 4 * experiment_.dim);
    const bool own_count = pretrain_.has("count");
    inputs.count = pretrain_.size("count", enough ? std::min(count, spare / 2) : count);
    if (inputs.count > 10'000'000) throw pretrain_.wrong("count", "at most 1e7");
    inputs.first_spare = experiment_.counts.back();
    inputs.distribution = gaussian ? stand_in() : task.distribution;
    if (gaussian && task.own_covariance && task_.has("held_out") &&
        task.rows->rows() < experiment_.dim) {
      throw bad_input(
          "the {} rows of task.inputs do not span the {} dimensions of task.held_out, so they "
          "cannot stand for the inputs to pretrain on; give rows as pretrain.inputs, or "
          "task.covariance",
          task.rows->rows(), experiment_.dim);
    }
    if (inputs.distribution) return;
    if (inputs.count <= spare && (enough || (own_count && !earlier_release_))) return;
    if (!earlier_release_) {
      throw bad_input(
          "task.count leaves {} of the rows of task.inputs, and pretraining needs {}; give other "
          "rows as "
          "pretrain.inputs, lower task.count or pretrain.count, or set pretrain.inputs = "
          "\"gaussian\" to draw inputs with the task's covariance",
          spare, own_count ? inputs.count : kFewestSpareRows);
    }
    inputs.distribution = stand_in();
    pretrain_.erase("inputs");
    pretrain_.ensure("inputs", "gaussian");
    experiment_.warnings.emplace_back(
        "pretraining takes Gaussian inputs with the task's covariance, as in the release that "
        "saved these settings; for real ones give pretrain.inputs");
  }

  void read_held_out() {
    OtherInputs& inputs = experiment_.held_out;
    if (task_.has("held_out")) {
      inputs.given = read_more_inputs(task_, "held_out", config_, experiment_);
      inputs.count = inputs.given->rows();
      return ignore(estimate_, {"samples"}, "with task.held_out");
    }
    inputs.count = estimate_.size("samples", 10'000);
    const OtherInputs& before = experiment_.pretraining;
    const Index taken = before.given || before.distribution ? 0 : before.count;
    if (!experiment_.task.own_covariance) {
      inputs.distribution = stand_in();
      return;
    }
    inputs.first_spare = experiment_.counts.back() + taken;
    const Index spare = experiment_.task.rows->rows() - inputs.first_spare;
    inputs.count = spare >= kFewestRiskRows ? std::min(inputs.count, spare) : 0;
  }

  void find_shared_rows() {
    const finetune::Task& task = experiment_.task;
    const OtherInputs& pretraining = experiment_.pretraining;
    const bool given = experiment_.held_out.given != nullptr;
    if (!given && !(task.own_covariance && task.target && pretraining.given)) return;
    const finetune::RowKeys held_out =
        finetune::row_keys(given ? *experiment_.held_out.given : *task.rows);
    // A saved run keeps that teacher, and not its rows, so it could not leave them out again.
    if (experiment_.held_out_labels && finetune::share_rows(held_out, experiment_.source_rows)) {
      throw bad_input(
          "task.source is fitted to rows of task.held_out; hold out other rows, or pretrain on "
          "these as pretrain.inputs, which leaves them out of the test");
    }
    finetune::RowKeys trained;
    if (given && task.rows) finetune::add_row_keys(*task.rows, trained);
    if (pretraining.given)
      finetune::add_row_keys(pretraining.given->topRows(pretraining.count), trained);
    experiment_.shares_rows = finetune::share_rows(held_out, std::move(trained));
  }

  Config& config_;
  FinetuneExperiment& experiment_;
  bool earlier_release_;
  Section root_, task_, network_, descent_, pretrain_, theory_, estimate_;
};

}  // namespace

Matrix OtherInputs::rows(const finetune::Task& task, const finetune::Draw& draw,
                         kernels::Purpose purpose, Index skip, Index taken) const {
  if (given) return given->middleRows(skip, taken);
  if (distribution) return distribution->rows(taken, draw, purpose, skip);
  const std::vector<Index> order =
      finetune::random_rows(task.rows->rows(), first_spare + skip + taken, draw);
  return (*task.rows)(std::vector(order.end() - taken, order.end()), Eigen::indexing::all);
}

finetune::RowKeys FinetuneExperiment::trained_rows(const Matrix& sample,
                                                   const finetune::Draw& draw) const {
  finetune::RowKeys keys = finetune::row_keys(sample);
  if (pretraining.count > 0) {
    finetune::add_row_keys(
        pretraining.rows(task, draw, kernels::Purpose::kPretraining, 0, pretraining.count), keys);
  }
  return keys;
}

Keys finetune_keys() {
  using key::called;
  using key::matrix;
  using key::table;
  using key::whole;
  return {
      table("task", task_keys()),
      table("network", {"kind", called(whole("depth"), "depth L"),
                        called(whole("frozen"), "frozen layers"), called(whole("width"), "width m"),
                        "init", called("init_scale", "scale κ of the first weights"),
                        matrix("weights"), matrix("signs"), "scratch"}),
      table("descent", {whole("steps"), "step_size", "method"}),
      called(table("pretrain", {called(whole("count"), "pretraining samples"),
                                matrix("inputs", {}, names_of(DrawnFrom{})), matrix("labels"),
                                "classes", "cutoff", whole("steps"), "step_size"}),
             "pretraining"),
      table("theory", {"c", "delta", whole("depths")}),
      table("estimate", {whole("samples"), whole("seed"), "precision"})};
}

FinetuneExperiment load_finetune_experiment(Config& config) {
  FinetuneExperiment experiment;
  Reader(config, experiment).read();
  return experiment;
}

}  // namespace warmstart
