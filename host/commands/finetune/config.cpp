// The keys of `finetune`, and those that describe the network and its training.
#include "host/commands/finetune/config.hpp"
#include "host/warn.hpp"

namespace warmstart {
namespace {

using finetune::Dynamics;
using finetune::kInfiniteDepth;
using finetune::NetworkKind;

constexpr Index kMostWidth = Index{1} << 26;
constexpr double kMostDepth = 1e6;

finetune::Schedule read_schedule(Section& table, std::uint64_t steps) {
  steps = table.whole("steps", steps);
  if (steps > 1'000'000'000'000) throw table.wrong("steps", "at most 1e12");
  const bool automatic = table.is_auto("step_size");
  const std::optional<double> size = as_number(*table.find("step_size"));
  if (!automatic && !(size > 0 && std::isfinite(*size)))
    throw table.wrong("step_size", "a number above 0, or \"auto\"");
  return {table.name(), static_cast<std::int64_t>(steps), size};
}

double depth_of(const toml::node& node, const Section& table, std::string_view key) {
  const double depth =
      node.value_or(std::string()) == "inf" ? kInfiniteDepth : as_number(node).value_or(0);
  if (depth == kInfiniteDepth || (depth >= 1 && depth <= kMostDepth && depth == std::floor(depth)))
    return depth;
  throw table.wrong(key, "a whole number from 1 to 1e6, or \"inf\"");
}

std::string for_kind(const FinetuneFile& file) {
  return fmt::format("for network.kind = \"{}\"", name_of(file.experiment.kind));
}

Index read_width(Section& network, Index otherwise) {
  const Index width = network.size("width", otherwise);
  if (width > kMostWidth) throw network.wrong("width", "at most 2^26");
  return width;
}

double read_init_scale(Section& network, double otherwise) {
  const double scale = network.number("init_scale", otherwise);
  if (scale >= kSmallestEntry && scale <= kLargestEntry) return scale;
  throw network.wrong("init_scale", "a standard deviation above 0, from 1e-30 to 1e30");
}

void read_depth(Section& network, finetune::LinearSettings& linear) {
  linear.depth = depth_of(network.ensure("depth", 3), network, "depth");
  linear.depths = {1, linear.depth, kInfiniteDepth};
  const std::uint64_t frozen = network.whole("frozen", 0);
  if (static_cast<double>(frozen) >= std::min(linear.depth, kMostDepth))
    throw network.wrong("frozen", "fewer layers than network.depth, so that one can learn");
  linear.frozen = static_cast<Index>(frozen);
  linear.init = network.choice("init", finetune::Init::kBalanced);
  if (linear.init == finetune::Init::kGaussian && linear.depth == kInfiniteDepth)
    throw network.wrong("depth", R"(a finite depth for network.init = "gaussian")");
}

void read_dynamics(FinetuneFile& file, bool deep) {
  finetune::Experiment& experiment = file.experiment;
  Dynamics& dynamics = experiment.linear.dynamics;
  const bool gaussian = experiment.linear.init == finetune::Init::kGaussian;
  dynamics = file.descent.choice("method", Dynamics::kAuto);
  if (dynamics == Dynamics::kAuto)
    dynamics =
        gaussian || (deep && file.network.has("width")) ? Dynamics::kLayers : Dynamics::kRecursion;
  if (gaussian && dynamics == Dynamics::kRecursion)
    throw file.descent.wrong("method", R"("layers" or "flow", as Gaussian layers are unbalanced)");
  if (deep && (gaussian || dynamics == Dynamics::kLayers))
    experiment.width = read_width(file.network, std::min<Index>(experiment.dim, 64));
  if (gaussian) {
    experiment.init_scale = read_init_scale(file.network, 0.01);
    experiment.pretrain = read_schedule(file.pretrain, 10'000);
    if (file.pretrain.has("count") || file.pretrain.has("inputs")) read_pretraining_inputs(file);
    return;
  }
  const std::string reason = deep ? R"(without network.init = "gaussian")" : for_kind(file);
  if (deep) file.ignore(file.network, {"init_scale"}, reason);
  if (!file.pretrain.has("labels")) file.ignore(file.pretrain, {"count", "inputs"}, reason);
  file.ignore(file.pretrain, {"steps", "step_size"}, reason);
}

void read_linear(FinetuneFile& file) {
  const finetune::Task& task = file.experiment.task;
  finetune::LinearSettings& linear = file.experiment.linear;
  const bool deep = file.experiment.kind == NetworkKind::kDeepLinear;
  const std::string reason = for_kind(file);
  if (!task.source) {
    throw file.task.wrong(
        "source",
        "the source teacher, or pretrain.inputs and pretrain.labels; 0 trains from scratch");
  }
  file.ignore(file.network, {"weights", "signs", "scratch"}, reason);
  if (task.samples_risk() && file.task.has("held_out")) read_held_out(file);
  if (!file.experiment.held_out.given) {
    file.ignore(file.task, {"held_out"}, "without task.held_out_labels");
    file.ignore(file.estimate, {"samples"}, reason + "; task.count and task.repeats set the draws");
  }
  if (deep) read_depth(file.network, linear);
  if (!deep) file.ignore(file.network, {"depth", "frozen", "width", "init", "init_scale"}, reason);
  read_dynamics(file, deep);
  linear.concentration = read_concentration(file.theory);
  if (file.theory.has("ridge") && !file.theory.is_auto("ridge"))
    linear.ridge = file.theory.nonnegative("ridge", 0);
  const toml::node* depths = file.theory.find("depths");
  if (depths != nullptr) {
    if (!depths->is_array()) throw file.theory.wrong("depths", R"(a list such as [2, 7, "inf"])");
    for (const toml::node& depth : *depths->as_array())
      linear.depths.insert(depth_of(depth, file.theory, "depths"));
  }
  const bool deeper = depths != nullptr && linear.depths.upper_bound(1) != linear.depths.end();
  if (task.source->isZero(0) && (linear.depth > 1 || deeper)) {
    throw bad_input(
        "task.source is zero, a saddle that a deep network never leaves; give a source that is "
        "not zero, or train from scratch with network.kind = \"linear\"");
  }
}

finetune::Neurons read_neurons(Section& network, Config& config, Index dim) {
  if (!network.has("weights"))
    throw network.wrong("weights", "one neuron a row, or remove network.signs");
  const char* signs = "+1 or -1 for each row of network.weights";
  if (!network.has("signs")) throw network.wrong("signs", signs);
  finetune::Neurons neurons{*read_matrix(network, "weights", config),
                            read_vector(network, "signs", config)};
  const Index width = neurons.weights.rows();
  if (neurons.weights.cols() != dim) {
    throw bad_input("network.weights has {} columns; give one neuron of dimension {} a row",
                    neurons.weights.cols(), dim);
  }
  check_magnitude(neurons.weights, "network.weights");
  if (neurons.signs.size() != width || (neurons.signs.array().abs() != 1).any())
    throw network.wrong("signs", fmt::format("{}, which has {}", signs, width));
  if (network.size("width").value_or(width) != width)
    throw network.wrong("width", fmt::format("{}, the rows of network.weights", width));
  return neurons;
}

void read_relu(FinetuneFile& file) {
  finetune::Experiment& experiment = file.experiment;
  file.ignore(file.network, {"depth", "frozen", "init"}, for_kind(file));
  file.ignore(file.descent, {"method"}, for_kind(file));
  if (file.pretrain.has("labels")) file.ignore(file.pretrain, {"cutoff"}, for_kind(file));
  file.ignore(file.theory, {"c", "delta", "depths", "ridge"}, for_kind(file));
  if (experiment.counts.back() > kMostEigenRows) {
    throw bad_input("the kernel of {} samples is too large; set task.count to at most {}",
                    experiment.counts.back(), kMostEigenRows);
  }
  if (!experiment.task.has_unit_inputs()) {
    warn(file.warnings,
         "the bounds that assume inputs of unit length are null; task.normalize = true rescales "
         "the inputs");
  }
  if (file.network.has("weights") || file.network.has("signs")) {
    experiment.neurons = read_neurons(file.network, file.config, experiment.dim);
    experiment.width = experiment.neurons->weights.rows();
    file.ignore(file.pretrain, {"count", "inputs", "labels", "steps", "step_size"},
                "with network.weights, which are pretrained already");
  } else if (experiment.task.source || experiment.pretraining.labels) {
    experiment.width = read_width(file.network, 4096);
    experiment.pretrain = read_schedule(file.pretrain, 1000);
    read_pretraining_inputs(file);
  } else {
    throw file.task.wrong("source",
                          "the teacher to pretrain on, or pretrain.inputs and pretrain.labels, or "
                          "network.weights and network.signs");
  }
  experiment.scratch = file.network.flag("scratch", !experiment.neurons);
  if (experiment.scratch || !experiment.neurons)
    experiment.init_scale = read_init_scale(file.network, 0.1);
  if (experiment.task.target) read_held_out(file);
  if (!experiment.held_out.given)
    file.ignore(file.task, {"held_out"}, "without task.target or task.held_out_labels");
}

}  // namespace

void FinetuneFile::ignore(const Section& table, const Names& keys, const std::string& reason) {
  for (const std::string_view key : keys) {
    if (table.has(key)) warn(warnings, "{}", table.path(key) + " has no effect " + reason);
  }
}

finetune::Concentration read_concentration(Section& theory) {
  const finetune::Concentration constants{theory.nonnegative("c", 1), theory.number("delta", 1)};
  if (constants.delta < 1) throw theory.wrong("delta", "a number of 1 or more");
  return constants;
}

Keys finetune_keys() {
  using key::called, key::matrix, key::table, key::whole;
  const Keys distribution{"distribution", called(whole("dim"), "dimension d"),
                          matrix("spectrum", {Keys{whole("top"), "rest", "decay"}}),
                          matrix("covariance")};
  const std::vector<Keys> teacher{
      key::with_file_keys({key::file("fit"), "center", "cutoff"}),
      {called("norm", "length of the {}"), called("scale", "scale of the {}"),
       called("noise", "noise in the {}"), "along", whole("rank"), key::file("fit")}};
  const Keys pretrain{called(whole("count"), "pretraining samples"),
                      matrix("inputs", {}, {"task", "gaussian"}),
                      matrix("labels"),
                      "classes",
                      "cutoff",
                      whole("steps"),
                      "step_size"};
  return {
      table("task",
            {matrix("inputs", {distribution}), called(whole("count"), "training samples n"),
             whole("repeats"), called(matrix("source", teacher, {"random"}), "source teacher"),
             called(matrix("target", teacher, {"random"}), "target teacher"), matrix("labels"),
             called("noise", "noise in the labels"), matrix("covariance"), "normalize",
             matrix("held_out"), matrix("held_out_labels"), "classes", whole("seed")}),
      table("network", {"kind", called(whole("depth"), "depth L"),
                        called(whole("frozen"), "frozen layers"), called(whole("width"), "width m"),
                        "init", called("init_scale", "scale κ of the first weights"),
                        matrix("weights"), matrix("signs"), "scratch"}),
      table("descent", {whole("steps"), "step_size", "method"}),
      called(table("pretrain", pretrain), "pretraining"),
      table("theory", {"c", "delta", whole("depths"), called("ridge", "penalty of the ridge")}),
      table("estimate", {whole("samples"), whole("seed"), "precision"})};
}

FinetuneFile read_finetune_file(Config& config) {
  FinetuneFile file{config};
  finetune::Experiment& experiment = file.experiment;
  for (const auto& [key, kind] :
       {std::pair{"depth", "deep-linear"}, {"frozen", "deep-linear"}, {"weights", "relu"}}) {
    if (file.network.has(key) && !file.network.has("kind"))
      throw file.network.wrong("kind", fmt::format(R"("{}", which has network.{})", kind, key));
  }
  experiment.kind = file.network.choice("kind", NetworkKind::kLinear);
  experiment.descent = read_schedule(file.descent, 1000);
  experiment.seed = file.estimate.whole("seed", 0);
  experiment.precision = file.estimate.choice("precision", Precision::kAuto);
  read_task(file);
  read_all_labels(file);
  experiment.kind == NetworkKind::kRelu ? read_relu(file) : read_linear(file);
  find_shared_rows(experiment, file.source_rows);
  for (const char* table : {"pretrain", "theory"}) {
    if (config.root[table].as_table()->empty()) file.root.erase(table);
  }
  return file;
}

}  // namespace warmstart
