// [task] of a `finetune` file: the inputs and the teachers.
#include "host/commands/finetune/config.hpp"
#include "host/commands/problem_config.hpp"
#include "host/finetune/teacher_fit.hpp"
#include "host/numerics/random.hpp"
#include "host/runtime/machine.hpp"

namespace warmstart {
namespace {

using finetune::Covariance;

constexpr Index kMostInputDim = 10'000'000;

/// Of symmetry and of sign. It allows for a covariance that was saved in float32 or as short text.
constexpr double kCovarianceTolerance = 1e-6;

enum class InputLaw { kGaussian, kSphere };
Names names_of(InputLaw /*tag*/) { return {"gaussian", "sphere"}; }

enum class Along { kAny, kTop, kBottom };
Names names_of(Along /*tag*/) { return {"any", "top", "bottom"}; }

Covariance read_covariance(Section& table, Config& config, SharedSize& dim) {
  const std::string key = table.path("covariance");
  const Matrix sigma = *read_matrix(table, "covariance", config);
  if (sigma.rows() != sigma.cols())
    throw bad_input("{} is {} x {}; give a square matrix", key, sigma.rows(), sigma.cols());
  dim.state(sigma.rows(), "the rows of " + key);
  check_magnitude(sigma, key);
  const double asymmetry = (sigma - sigma.transpose()).cwiseAbs().maxCoeff();
  if (asymmetry > kCovarianceTolerance * sigma.cwiseAbs().maxCoeff())
    throw bad_input("{} is not symmetric; give E[x x']", key);
  Covariance result = Covariance::of_matrix((sigma + sigma.transpose()) / 2);
  const double least = result.values().minCoeff();
  if (least < -kCovarianceTolerance * result.values()(0))
    throw bad_input("{} has the eigenvalue {:.3g}; give a positive semidefinite matrix", key,
                    least);
  result.drop_negative_values();
  return result;
}

/// The variances of a distribution without a matrix or a list.
Vector shaped_spectrum(Section& inputs, Index dim) {
  if (dim > kMostInputDim) throw bad_input("dim = {} is too large; give at most 1e7", dim);
  Vector variances = Vector::Ones(dim);
  if (!inputs.has("spectrum")) return variances;
  Section shape = inputs.child("spectrum");
  if (shape.has("decay") == shape.has("top")) {
    throw inputs.wrong("spectrum",
                       "a list of variances, { top = 10, rest = 0.01 } or { decay = 1 }");
  }
  if (shape.has("decay")) {
    if (shape.has("rest"))
      throw bad_input("{} goes with top, not decay; remove it", shape.path("rest"));
    return finetune::power_spectrum(dim, shape.nonnegative("decay", 1));
  }
  const Index top = shape.size("top", 1);
  if (top > dim) throw shape.wrong("top", fmt::format("at most dim = {}", dim));
  variances.tail(dim - top).setConstant(shape.nonnegative("rest", 0.01));
  return variances;
}

Covariance read_input_covariance(Section& inputs, Config& config, SharedSize& dim) {
  if (inputs.has("covariance")) {
    if (inputs.has("spectrum"))
      throw bad_input("task.inputs has a covariance and a spectrum; remove one");
    return read_covariance(inputs, config, dim);
  }
  const Vector variances = holds_matrix(inputs, "spectrum")
                               ? read_vector(inputs, "spectrum", config)
                               : shaped_spectrum(inputs, dim.required("task.inputs"));
  dim.state(variances.size(), "the length of task.inputs.spectrum");
  if (variances.minCoeff() < 0) throw inputs.wrong("spectrum", "variances of 0 or more");
  check_magnitude(variances, "task.inputs.spectrum");
  return Covariance::diagonal(variances);
}

void read_distribution(FinetuneFile& file, SharedSize& dim) {
  Section& table = file.task;
  const bool relu = file.experiment.kind == finetune::NetworkKind::kRelu;
  if (!table.has("inputs") || !table.find("inputs")->is_table()) {
    throw table.wrong(
        "inputs", R"(a matrix with one sample a row, or { distribution = "gaussian", dim = 20 })");
  }
  Section inputs = table.child("inputs");
  const bool sphere = inputs.choice("distribution", InputLaw::kGaussian) == InputLaw::kSphere;
  dim.state(inputs.size("dim"), "task.inputs.dim");
  if (sphere && (inputs.has("spectrum") || inputs.has("covariance"))) {
    throw bad_input(
        R"(the sphere has no spectrum or covariance to choose; set task.inputs.distribution = "gaussian")");
  }
  file.normalize = sphere || table.flag("normalize", relu);
  if (file.normalize && !sphere && !relu) {
    throw bad_input(
        R"(normalised Gaussian inputs have no exact risk; remove task.normalize, or take the distribution "sphere")");
  }
  finetune::Task& task = file.experiment.task;
  task.distribution = std::make_shared<finetune::Distribution>(
      finetune::Distribution{read_input_covariance(inputs, file.config, dim), file.normalize});
  if (task.covariance) return;
  task.covariance =
      sphere ? std::make_shared<const Covariance>(Covariance::diagonal(
                   Vector::Constant(dim.known(), 1 / static_cast<double>(dim.known()))))
             : std::shared_ptr<const Covariance>(task.distribution, &task.distribution->covariance);
}

/// A teacher that does not depend on the inputs, which may then take their dimension from it.
std::optional<Vector> read_given_teacher(FinetuneFile& file, const char* key, SharedSize& dim) {
  Vector teacher;
  if (holds_matrix(file.task, key)) {
    teacher = read_vector(file.task, key, file.config);
  } else if (file.task.has(key, "fit")) {
    Section fit = file.task.child(key, "cutoff");
    const LabelledFile data(fit, "fit", file.config);
    finetune::Sample sample{data.rows(data.classes()),
                            as_two_classes(fit, "labels", data.labels(data.classes()))};
    if (fit.flag("center", false)) sample.x.rowwise() -= sample.x.colwise().mean().eval();
    teacher = fit_teacher(file, fit, key, sample);
    if (key == std::string_view("source")) file.source_rows = finetune::row_keys(sample.x);
    file.config.inputs[file.task.path(key)] = std::make_shared<Matrix>(teacher);
  } else {
    return std::nullopt;
  }
  dim.state(teacher.size(), "the length of " + file.task.path(key));
  return teacher;
}

bool follows_other(const Section& table, const char* key) {
  return table.has(key, "scale") || table.has(key, "noise");
}

Vector make_teacher(Section& table, const char* key, const std::optional<Vector>& other,
                    const Covariance& sigma) {
  if (table.find(key)->is_number()) return Vector::Constant(sigma.dim(), table.number(key, 0));
  const auto purpose = key == std::string_view("source") ? kernels::Purpose::kSourceTeacher
                                                         : kernels::Purpose::kTargetTeacher;
  Vector direction = random_normal(1, sigma.dim(), table.whole("seed", 0), purpose).transpose();
  if (table.find(key)->is_string()) return direction.normalized();
  if (!table.find(key)->is_table()) {
    throw table.wrong(key, R"(a vector, "random", { norm = 1 } or { scale = 1, noise = 0.1 })");
  }
  const bool follows = follows_other(table, key);
  Section recipe = table.child(key, "norm");
  const Along along = recipe.choice("along", Along::kAny);
  const Index rank = recipe.size("rank").value_or(0);
  if (rank > sigma.dim()) throw recipe.wrong("rank", fmt::format("at most dim = {}", sigma.dim()));
  if (rank > 0 && along == Along::kAny)
    throw recipe.wrong("along", R"("top" or "bottom" with a rank)");
  if (along == Along::kTop) direction = sigma.along_top(direction, rank);
  if (along == Along::kBottom) direction = sigma.along_bottom(direction, rank);
  direction.normalize();
  if (!follows) return recipe.nonnegative("norm", 1) * direction;
  if (!other || recipe.has("norm")) {
    throw bad_input("scale and noise derive {} from the other teacher; {}", table.path(key),
                    other ? "remove its norm" : "give that one outright");
  }
  return recipe.number("scale", 1) * *other + recipe.nonnegative("noise", 0) * direction;
}

void make_teachers(Section& table, finetune::Task& task) {
  const auto make = [&](const char* key, std::optional<Vector>& teacher,
                        const std::optional<Vector>& other) {
    if (!teacher && table.has(key)) teacher = make_teacher(table, key, other, *task.covariance);
    if (teacher) check_magnitude(*teacher, table.path(key));
  };
  if (follows_other(table, "source")) make("target", task.target, task.source);
  make("source", task.source, task.target);
  make("target", task.target, task.source);
}

std::vector<Index> read_counts(const Section& table, const Matrix* rows) {
  if (rows != nullptr && !table.has("count")) return {rows->rows()};
  if (!table.has("count"))
    throw table.wrong("count", "how many samples to draw, or a list of them for a learning curve");
  std::vector<Index> counts = table.sizes("count", 0);
  if (rows != nullptr && counts.back() > rows->rows())
    throw table.wrong("count", fmt::format("at most {}, the rows of task.inputs", rows->rows()));
  return counts;
}

}  // namespace

void read_task(FinetuneFile& file) {
  Section& table = file.task;
  finetune::Experiment& experiment = file.experiment;
  finetune::Task& task = experiment.task;
  SharedSize dim("dim");
  if (holds_matrix(table, "inputs")) {
    file.normalize = table.flag("normalize", false);
    task.rows = read_rows(file, table, "inputs");
    dim.state(task.rows->cols(), "the columns of task.inputs (one sample a row)");
  }
  task.source = read_given_teacher(file, "source", dim);
  task.target = read_given_teacher(file, "target", dim);
  if (table.has("covariance"))
    task.covariance = std::make_shared<Covariance>(read_covariance(table, file.config, dim));
  if (!task.rows) read_distribution(file, dim);
  experiment.dim = dim.known();
  experiment.counts = read_counts(table, task.rows.get());
  experiment.repeats = table.size("repeats", 1);
  if (experiment.repeats > 1'000'000) throw table.wrong("repeats", "at most 1e6");
  task.noise = table.nonnegative("noise", 0);
  if (task.noise > kLargestEntry) throw table.wrong("noise", "at most 1e30");
  if (!task.covariance) {
    require_memory(32 * static_cast<double>(task.rows->size()), "take fewer rows of task.inputs");
    task.covariance = std::make_shared<Covariance>(Covariance::of_rows(*task.rows));
    task.own_covariance = true;
  }
  table.whole("seed", 0);
  make_teachers(table, task);
}

void check_magnitude(const MatrixView& values, const std::string& key) {
  const double size = values.cwiseAbs().maxCoeff();
  if (size == 0 || (size >= kSmallestEntry && size <= kLargestEntry)) return;
  throw bad_input("{} has entries up to {:.3g}; rescale it to between 1e-30 and 1e30", key, size);
}

Vector fit_teacher(FinetuneFile& file, Section& table, const char* name,
                   const finetune::Sample& sample) {
  const bool automatic = table.is_auto("cutoff");
  const std::optional<double> cutoff = as_number(*table.find("cutoff"));
  if (!automatic) check_cutoff(table, cutoff.value_or(NAN));
  require_memory(40 * static_cast<double>(sample.x.size()),
                 fmt::format("fit the {} to fewer rows", name));
  const auto [teacher, used] = finetune::fitted_teacher(sample, cutoff);
  file.cutoffs[name] = used;
  return teacher;
}

void check_cutoff(const Section& table, double cutoff) {
  if (!(cutoff >= 0 && cutoff <= 1))
    throw table.wrong("cutoff", "a share of the largest variance, from 0 to 1");
}

}  // namespace warmstart
