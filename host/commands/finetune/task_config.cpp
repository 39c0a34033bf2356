#include "host/commands/finetune/task_config.hpp"

#include "host/bad_input.hpp"
#include "host/commands/finetune/labels.hpp"
#include "host/commands/problem_config.hpp"
#include "host/config/held_out.hpp"
#include "host/config/matrix_config.hpp"
#include "host/finetune/teacher_fit.hpp"
#include "host/numerics/random.hpp"
#include "host/runtime/machine.hpp"

namespace warmstart {
namespace {

using finetune::Covariance;

constexpr Index kMostInputDim = 10'000'000;

enum class InputLaw { kGaussian, kSphere };
Names names_of(InputLaw /*tag*/) { return {"gaussian", "sphere"}; }

enum class Along { kAny, kTop, kBottom };
Names names_of(Along /*tag*/) { return {"any", "top", "bottom"}; }

std::shared_ptr<const Matrix> read_rows(Section& table, std::string_view key, Config& config,
                                        bool normalize) {
  std::shared_ptr<const Matrix> rows = key == "held_out"
                                           ? read_held_out_like(table, "inputs", config)
                                           : read_matrix(table, key, config);
  if (normalize) {
    auto unit = std::make_shared<Matrix>(*rows);
    finetune::normalize_rows(*unit);
    return unit;
  }
  check_magnitude(*rows, table.path(key));
  return rows;
}

Covariance read_covariance(Section& table, Config& config, SharedSize& dim) {
  const std::string key = table.path("covariance");
  const Matrix sigma = *read_matrix(table, "covariance", config);
  if (sigma.rows() != sigma.cols()) {
    throw bad_input("{} is {} x {}; give a square matrix", key, sigma.rows(), sigma.cols());
  }
  dim.state(sigma.rows(), "the rows of " + key);
  check_magnitude(sigma, key);
  // Both limits leave room for a matrix that was saved in float32 or as short text.
  if ((sigma - sigma.transpose()).cwiseAbs().maxCoeff() > 1e-6 * sigma.cwiseAbs().maxCoeff()) {
    throw bad_input("{} is not symmetric; give E[x x']", key);
  }
  Covariance result = Covariance::of_matrix((sigma + sigma.transpose()) / 2);
  if (const double least = result.values().minCoeff(); least < -1e-6 * result.values()(0)) {
    throw bad_input("{} has the eigenvalue {:.3g}; give a positive semidefinite matrix", key,
                    least);
  }
  result.drop_negative_values();
  return result;
}

/// The variances of a distribution without a matrix or a list.
Vector shaped_spectrum(Section& inputs, Index dim) {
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
    return Vector::LinSpaced(dim, 1, static_cast<double>(dim))
        .array()
        .pow(-shape.nonnegative("decay", 1));
  }
  const Index top = shape.size("top", 1);
  if (top > dim) throw shape.wrong("top", fmt::format("at most dim = {}", dim));
  variances.tail(dim - top).setConstant(shape.nonnegative("rest", 0.01));
  return variances;
}

Index required_dim(const SharedSize& dim) {
  const Index value = dim.required("task.inputs");
  if (value > kMostInputDim) throw bad_input("dim = {} is too large; give at most 1e7", value);
  return value;
}

Covariance read_input_covariance(Section& inputs, Config& config, SharedSize& dim) {
  if (inputs.has("covariance")) {
    if (inputs.has("spectrum"))
      throw bad_input("task.inputs has a covariance and a spectrum; remove one");
    return read_covariance(inputs, config, dim);
  }
  const Vector variances = holds_matrix(inputs, "spectrum")
                               ? read_vector(inputs, "spectrum", config)
                               : shaped_spectrum(inputs, required_dim(dim));
  dim.state(variances.size(), "the length of task.inputs.spectrum");
  if (variances.minCoeff() < 0) throw inputs.wrong("spectrum", "variances of 0 or more");
  check_magnitude(variances, "task.inputs.spectrum");
  return Covariance::diagonal(variances);
}

void read_distribution(Section& table, Config& config, SharedSize& dim, bool relu,
                       TaskSettings& settings) {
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
  settings.normalize = sphere || table.flag("normalize", relu);
  if (settings.normalize && !sphere && !relu) {
    throw bad_input(
        R"(normalised Gaussian inputs have no exact risk; remove task.normalize, or take the distribution "sphere")");
  }
  finetune::Task& task = settings.task;
  task.distribution = std::make_shared<finetune::Distribution>(
      finetune::Distribution{read_input_covariance(inputs, config, dim), settings.normalize});
  if (task.covariance) return;
  task.covariance =
      sphere ? std::make_shared<const Covariance>(Covariance::diagonal(
                   Vector::Constant(dim.known(), 1 / static_cast<double>(dim.known()))))
             : std::shared_ptr<const Covariance>(task.distribution, &task.distribution->covariance);
}

finetune::Sample read_fitted_rows(Section& table, Config& config) {
  const LabelledFile file(table, "fit", config);
  if (table.has("classes") && file.classes().size() != 2) {
    throw table.wrong("classes", "two labels, of which the first becomes +1 and the second -1");
  }
  Matrix x = file.rows(file.classes());
  Vector y = file.labels(file.classes());
  if (table.has("classes")) y = (y.array() == file.classes()[0]).cast<double>() * 2 - 1;
  if (table.flag("center", false)) x.rowwise() -= x.colwise().mean().eval();
  return {std::move(x), std::move(y)};
}

/// A teacher that does not depend on the inputs, which may then take their dimension from it.
std::optional<Vector> read_given_teacher(Section& table, const char* key, Config& config,
                                         SharedSize& dim, TaskSettings& settings) {
  Vector teacher;
  if (holds_matrix(table, key)) {
    teacher = read_vector(table, key, config);
  } else if (table.has(key, "fit")) {
    Section fit = table.child(key, "cutoff");
    const finetune::Sample sample = read_fitted_rows(fit, config);
    teacher = fit_teacher(sample, fit, key, settings);
    if (key == std::string_view("source")) settings.source_rows = finetune::row_keys(sample.x);
    config.inputs[table.path(key)] = std::make_shared<Matrix>(teacher);
  } else {
    return std::nullopt;
  }
  dim.state(teacher.size(), "the length of " + table.path(key));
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

void read_counts(Section& table, TaskSettings& settings) {
  const finetune::Task& task = settings.task;
  if (!task.rows && !table.has("count")) {
    throw table.wrong("count",
                      "the number of samples to draw, or a list of them for a learning curve");
  }
  settings.counts = table.has("count") ? table.sizes("count") : std::vector{task.rows->rows()};
  if (task.rows && settings.counts.back() > task.rows->rows()) {
    throw table.wrong("count",
                      fmt::format("at most {}, the rows of task.inputs", task.rows->rows()));
  }
  settings.repeats = table.size("repeats", 1);
  if (settings.repeats > 1'000'000) throw table.wrong("repeats", "at most 1e6");
}

}  // namespace

Keys task_keys() {
  using key::called;
  using key::matrix;
  using key::whole;
  const Keys distribution{"distribution", called(whole("dim"), "dimension d"),
                          matrix("spectrum", {Keys{whole("top"), "rest", "decay"}}),
                          matrix("covariance")};
  const std::vector<Keys> teacher{
      key::with_file_keys({key::file("fit"), "center", "cutoff"}),
      {called("norm", "length of the {}"), called("scale", "scale of the {}"),
       called("noise", "noise in the {}"), "along", whole("rank"), key::file("fit")}};
  return {matrix("inputs", {distribution}),
          called(whole("count"), "training samples n"),
          whole("repeats"),
          called(matrix("source", teacher, {"random"}), "source teacher"),
          called(matrix("target", teacher, {"random"}), "target teacher"),
          matrix("labels"),
          called("noise", "noise in the labels"),
          matrix("covariance"),
          "normalize",
          matrix("held_out"),
          matrix("held_out_labels"),
          "classes",
          whole("seed")};
}

TaskSettings read_task(Section table, Config& config, bool relu) {
  TaskSettings settings;
  finetune::Task& task = settings.task;
  SharedSize dim("dim");
  if (holds_matrix(table, "inputs")) {
    settings.normalize = table.flag("normalize", false);
    task.rows = read_rows(table, "inputs", config, settings.normalize);
    dim.state(task.rows->cols(), "the columns of task.inputs (one sample a row)");
  }
  task.source = read_given_teacher(table, "source", config, dim, settings);
  task.target = read_given_teacher(table, "target", config, dim, settings);
  if (table.has("covariance")) {
    task.covariance = std::make_shared<Covariance>(read_covariance(table, config, dim));
  }
  if (!task.rows) read_distribution(table, config, dim, relu, settings);
  settings.dim = dim.known();
  read_counts(table, settings);
  task.noise = table.nonnegative("noise", 0);
  if (task.noise > 1e30) throw table.wrong("noise", "at most 1e30");
  if (table.has("labels")) {
    if (!task.rows)
      throw bad_input(
          "task.labels cannot label inputs that are yet to be drawn; give task.inputs as a matrix");
    task.labels = read_labels(table, "labels", "inputs", task.rows->rows(), config);
  }
  if (!task.covariance) {
    require_memory(32 * static_cast<double>(task.rows->size()), "take fewer rows of task.inputs");
    task.covariance = std::make_shared<Covariance>(Covariance::of_rows(*task.rows));
    task.own_covariance = true;
  }
  table.whole("seed", 0);
  make_teachers(table, task);
  if (!task.target && !task.labels)
    throw table.wrong("target", "the target teacher, or task.labels");
  return settings;
}

std::shared_ptr<const Matrix> read_more_inputs(Section& table, std::string_view key, Config& config,
                                               const TaskSettings& settings) {
  std::shared_ptr<const Matrix> rows = read_rows(table, key, config, settings.normalize);
  if (rows->cols() == settings.dim) return rows;
  throw bad_input("{} has {} columns; give one sample of dimension {} a row", table.path(key),
                  rows->cols(), settings.dim);
}

void check_magnitude(const MatrixView& values, const std::string& key) {
  const double largest = values.cwiseAbs().maxCoeff();
  if (largest == 0 || (largest >= 1e-30 && largest <= 1e30)) return;
  throw bad_input("the largest entry of {} is {:.3g}; rescale it to between 1e-30 and 1e30", key,
                  largest);
}

void read_concentration(Section& theory, double& c, double& delta) {
  c = theory.nonnegative("c", 1);
  delta = theory.number("delta", 1);
  if (delta < 1) throw theory.wrong("delta", "a number of 1 or more");
}

Vector fit_teacher(const finetune::Sample& sample, Section& table, const char* name,
                   TaskSettings& settings) {
  const toml::node& given = table.ensure("cutoff", "auto");
  const std::optional<double> cutoff = as_number(given);
  if (given.value_or(std::string()) != "auto") check_cutoff(table, cutoff.value_or(NAN));
  require_memory(40 * static_cast<double>(sample.x.size()),
                 fmt::format("fit the {} to fewer rows", name));
  const finetune::FittedTeacher fit = finetune::fitted_teacher(sample, cutoff);
  settings.cutoffs[name] = fit.cutoff;
  return fit.teacher;
}

void check_cutoff(const Section& table, double cutoff) {
  if (!(cutoff >= 0 && cutoff <= 1))
    throw table.wrong("cutoff", "a share of the largest variance, from 0 to 1");
}

}  // namespace warmstart
