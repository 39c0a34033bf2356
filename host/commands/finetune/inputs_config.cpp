// The keys of `finetune` that give labels, and inputs to pretrain on or to hold out.
#include <numeric>

#include "host/commands/finetune/config.hpp"
#include "host/warn.hpp"

namespace warmstart {
namespace {

/// What pretrain.inputs may name in place of a matrix.
enum class DrawnFrom { kTask, kGaussian };
Names names_of(DrawnFrom /*tag*/) { return {"task", "gaussian"}; }

/// If the table's key `inputs` picks two classes of a labelled file, its missing `key` becomes
/// those rows' labels.
void default_to_file_labels(Section& table, const char* key, const char* inputs) {
  if (table.has(key) || !table.has(inputs, "labels") || !table.has(inputs, "classes")) return;
  const toml::table& rows = *table.find(inputs)->as_table();
  const toml::array* classes = rows["classes"].as_array();
  if (classes == nullptr || classes->size() != 2) return;
  toml::table labels;
  labels.insert("file", rows["labels"]);
  for (const char* name : {"labels", "classes", "skip", "rows"}) labels.insert(name, rows[name]);
  table.ensure("classes", *classes);
  table.ensure(key, std::move(labels));
}

/// Whether the table has the labels `key`, which then need their `inputs` as a matrix.
bool has_labels(const Section& table, const char* key, const char* inputs) {
  if (table.has(key) && !holds_matrix(table, inputs))
    throw table.wrong(inputs, fmt::format("the rows that {} belong to", table.path(key)));
  return table.has(key);
}

Vector read_labels(Section& table, const char* key, const char* inputs, Index rows,
                   Config& config) {
  const Vector labels = read_vector(table, key, config);
  check_magnitude(labels, table.path(key));
  if (labels.size() == rows) return as_two_classes(table, key, labels);
  throw bad_input("{} has {} entries; give one for each of the {} rows of {}{}", table.path(key),
                  labels.size(), rows, table.path(inputs),
                  labels.size() == rows + 1 && labels(0) == 0
                      ? ", or set header = true if the first 0 is the column's name"
                      : "");
}

void read_pretraining_labels(FinetuneFile& file) {
  std::optional<Vector>& source = file.experiment.task.source;
  finetune::OtherInputs& inputs = file.experiment.pretraining;
  if (source)
    throw bad_input("task.source and pretrain.labels both say what to pretrain on; remove one");
  read_pretraining_inputs(file);
  inputs.labels = read_labels(file.pretrain, "labels", "inputs", inputs.given->rows(), file.config)
                      .head(inputs.count);
  if (file.experiment.kind == finetune::NetworkKind::kRelu) return;
  // A linear network ends its pretraining at the least-squares fit, which is thus its source.
  source = fit_teacher(file, file.pretrain, "source",
                       {inputs.given->topRows(inputs.count), *inputs.labels});
}

}  // namespace

Vector as_two_classes(const Section& table, std::string_view key, Vector labels) {
  if (!table.has("classes")) return labels;
  const std::vector<double> classes = table.numbers("classes");
  if (classes.size() != 2 || classes[0] == classes[1])
    throw table.wrong("classes", "two labels, of which the first becomes +1 and the second -1");
  for (double& label : labels) {
    if (std::ranges::count(classes, label) == 0) {
      throw bad_input("{} holds {}, which is not among {}; keep only the rows of those two classes",
                      table.path(key), label, table.path("classes"));
    }
    label = label == classes[0] ? 1 : -1;
  }
  return labels;
}

void read_all_labels(FinetuneFile& file) {
  finetune::Task& task = file.experiment.task;
  finetune::OtherInputs& held_out = file.experiment.held_out;
  if (!task.target) {
    default_to_file_labels(file.task, "labels", "inputs");
    default_to_file_labels(file.task, "held_out_labels", "held_out");
  }
  if (!task.source && !file.network.has("weights"))
    default_to_file_labels(file.pretrain, "labels", "inputs");
  if (has_labels(file.task, "labels", "inputs"))
    task.labels = read_labels(file.task, "labels", "inputs", task.rows->rows(), file.config);
  if (!task.target && !task.labels)
    throw file.task.wrong("target", "the target teacher, or task.labels");
  if (has_labels(file.pretrain, "labels", "inputs")) read_pretraining_labels(file);
  if (has_labels(file.task, "held_out_labels", "held_out")) {
    read_held_out(file);
    held_out.labels =
        read_labels(file.task, "held_out_labels", "held_out", held_out.count, file.config);
    std::set<double> kinds(held_out.labels->begin(), held_out.labels->end());
    if (task.labels) kinds.insert(task.labels->begin(), task.labels->end());
    if (kinds.size() == 2) held_out.threshold = std::midpoint(*kinds.begin(), *kinds.rbegin());
  }
  if (!file.pretrain.has("labels"))
    file.ignore(file.pretrain, {"classes", "cutoff"}, "without pretrain.labels");
  if (!task.labels && !held_out.labels) file.ignore(file.task, {"classes"}, "without task.labels");
}

std::shared_ptr<const Matrix> read_rows(FinetuneFile& file, Section& table, std::string_view key) {
  std::shared_ptr<const Matrix> rows = key == "held_out"
                                           ? read_held_out_like(table, "inputs", file.config)
                                           : read_matrix(table, key, file.config);
  if (const Index dim = file.experiment.dim; dim > 0 && rows->cols() != dim) {
    throw bad_input("{} has {} columns; give one sample of dimension {} a row", table.path(key),
                    rows->cols(), dim);
  }
  if (file.normalize) return std::make_shared<Matrix>(finetune::unit_rows(*rows));
  check_magnitude(*rows, table.path(key));
  return rows;
}

void read_pretraining_inputs(FinetuneFile& file) {
  Section& table = file.pretrain;
  const finetune::Task& task = file.experiment.task;
  finetune::OtherInputs& inputs = file.experiment.pretraining;
  if (inputs.given) return;  // with their labels
  if (holds_matrix(table, "inputs")) {
    inputs.given = read_rows(file, table, "inputs");
    const Index rows = inputs.given->rows();
    inputs.count = table.size("count", rows);
    if (inputs.count <= rows) return;
    throw table.wrong("count", fmt::format("at most {}, the rows of pretrain.inputs", rows));
  }
  const bool gaussian = table.choice("inputs", DrawnFrom::kTask) == DrawnFrom::kGaussian;
  inputs.distribution = gaussian ? task.gaussian_inputs() : task.distribution;
  inputs.first_spare = file.experiment.counts.back();
  const Index spare = inputs.distribution ? 0 : task.rows->rows() - inputs.first_spare;
  const bool enough = spare >= finetune::kFewestSpareRows;
  const bool own_count = table.has("count");
  const Index usual = std::max<Index>(200, 4 * file.experiment.dim);
  inputs.count = table.size("count", enough ? std::min(usual, spare / 2) : usual);
  if (inputs.count > 10'000'000) throw table.wrong("count", "at most 1e7");
  if (gaussian && task.own_covariance && file.task.has("held_out") &&
      task.rows->rows() < task.rows->cols()) {
    throw bad_input(
        "the {} rows of task.inputs do not span the {} dimensions of task.held_out, so they "
        "cannot stand for the inputs to pretrain on; give pretrain.inputs rows, or task.covariance",
        task.rows->rows(), task.rows->cols());
  }
  if (inputs.distribution || (inputs.count <= spare && (enough || !file.earlier_release))) return;
  if (!file.earlier_release) {
    throw bad_input(
        "task.count leaves {} of the rows of task.inputs, and pretraining needs {}; give other "
        "rows as pretrain.inputs, set pretrain.count to what is left, or set pretrain.inputs = "
        "\"gaussian\" to draw inputs with the task's covariance",
        spare, own_count ? inputs.count : finetune::kFewestSpareRows);
  }
  inputs.distribution = task.gaussian_inputs();
  *table.find("inputs")->as_string() = "gaussian";
  warn(file.warnings,
       "pretraining takes Gaussian inputs with the task's covariance, as in the release that "
       "saved these settings; for real ones give pretrain.inputs");
}

void read_held_out(FinetuneFile& file) {
  finetune::OtherInputs& inputs = file.experiment.held_out;
  if (inputs.given) return;  // with their labels
  if (!file.task.has("held_out"))
    return hold_out(file.experiment, file.estimate.size("samples", 10'000));
  inputs.given = read_rows(file, file.task, "held_out");
  inputs.count = inputs.given->rows();
  file.ignore(file.estimate, {"samples"}, "with task.held_out");
}

}  // namespace warmstart
