#include "host/commands/train/files.hpp"

#include "host/io/array.hpp"
#include "host/models/score/data.hpp"

namespace warmstart {
namespace {

/// A larger array of the data is not saved.
constexpr Index kMostDataEntries = 1 << 23;

Matrix stacked(const std::vector<Matrix>& blocks) {
  Index rows = 0;
  for (const Matrix& block : blocks) rows += block.rows();
  Matrix all(rows, blocks.front().cols());
  for (Index row = 0; const Matrix& block : blocks) {
    all.middleRows(row, block.rows()) = block;
    row += block.rows();
  }
  return all;
}

void write_history(std::ostream& out, const Runs& runs, const TrainExperiment& experiment) {
  Json names = Json::array();
  const Json first = history_json(runs[0], {}, {});
  for (const auto& column : first.items()) names.push_back(column.key());
  out << csv_line(names);
  for (const TrainRun& run : runs) {
    for (const HistoryRow& row : run.result.history)
      out << csv_line(history_json(run, row, experiment.phase(run.phase).descent));
  }
}

void write_spectrum(std::ostream& out, const Runs& runs) {
  out << "phase,step,end,rank,value,low,high,start,model\n";
  for (const TrainRun& run : runs) {
    for (const HistoryRow& row : run.result.history) {
      for (const auto& [name, end] :
           {std::pair{"lowest", &row.lowest}, {"highest", &row.highest}}) {
        for (int rank = 1; const Interval& value : end->values)
          out << csv_line({run.phase, row.step, name, rank++, value.value, to_json(value.low),
                           to_json(value.high), run.start, run.model});
      }
    }
  }
}

/// The matrices that some rows of a history have, and those of a low rank.
void add_path(RunFolder& folder, const TrainRun& run) {
  std::map<std::string, std::vector<Matrix>> files;
  for (const HistoryRow& row : run.result.history) {
    if (row.parameters.size() > 0) files["_path.npy"].emplace_back(row.parameters.transpose());
    if (row.lowest.values.empty()) continue;
    files["_lowest_vectors.npy"].push_back(row.lowest.vectors);
    files["_highest_vectors.npy"].push_back(row.highest.vectors);
  }
  for (const auto& [name, blocks] : files) folder.add_matrix(run.phase + name, stacked(blocks));
  if (const LowRank& update = run.result.low_rank; update.b.size() > 0) {
    folder.add_matrix(run.phase + "_b.npy", update.b);
    folder.add_matrix(run.phase + "_c.npy", update.c);
  }
}

void add_model_files(RunFolder& folder, const std::string& prefix, const Model& model) {
  keys_of(model).save(
      model, prefix,
      [&](const std::string& name, const Matrix& values, const std::vector<Index>& shape) {
        if (shape.empty()) return folder.add_matrix(name, values);
        folder.add(name, [&](std::ostream& out) { io::write_npy(out, flatten(values), shape); });
      });
}

std::string picture_name(const std::string& model, const std::string& phase) {
  return "samples_" + model + "_" + phase + ".png";
}

/// Every run's samples, one run after another, a picture with a line of each, and each run's own
/// picture under its name.
void add_generated(RunFolder& folder, const Runs& runs, const SampleOptions& options) {
  const Index columns = std::min<Index>(options.count, 16);
  std::vector<Matrix> all;
  std::vector<Matrix> shown;
  for (const TrainRun& run : runs) {
    if (!run.generated) continue;
    const Matrix& samples = all.emplace_back(run.generated->samples);
    shown.emplace_back(samples.topRows(columns));
    add_picture(folder, picture_name(run.model, run.phase),
                samples.topRows(std::min<Index>(options.count, 256)), columns, options);
  }
  if (all.empty()) return;
  folder.add_matrix("samples.npy", stacked(all));
  add_picture(folder, "samples.png", stacked(shown), columns, options);
}

/// The mixture as a model's files would have it, and any points that were drawn from it.
void add_data_files(RunFolder& folder, const std::string& table, const Data& data) {
  if (data.means.size() == 0 || data.basis.size() > kMostDataEntries) return;
  add_model_files(folder, table + "_",
                  {.basis = data.basis,
                   .means = data.means,
                   .weights = data.weights,
                   .subspaces = data.subspaces,
                   .factors = data.factors});
  if (data.latents.size() > 0 && data.latents.rows() * data.basis.rows() <= kMostDataEntries)
    folder.add_matrix(table + "_points.npy", training_points(data));
}

}  // namespace

std::vector<std::string> train_file_names() {
  std::vector<std::string> names{"center.npy",        "history.csv",    "spectrum.csv",
                                 "samples.npy",       "samples.png",    "source_points.npy",
                                 "target_points.npy", kTrueSamplesFile, kTrainingSamplesFile};
  for (const FamilyKeys* family : families_with_keys()) {
    for (const char* prefix : {"", "pretrained_", "source_", "target_"})
      std::ranges::move(family->file_names(prefix), std::back_inserter(names));
  }
  for (const std::string phase : {"pretrain", "fewshot"}) {
    for (const char* name :
         {"_path.npy", "_lowest_vectors.npy", "_highest_vectors.npy", "_b.npy", "_c.npy"})
      names.push_back(phase + name);
    for (const char* model : {"good", "underfit", "overfit"})
      names.push_back(picture_name(model, phase));
  }
  return names;
}

void add_train_files(RunFolder& folder, const Runs& runs, const TrainExperiment& experiment) {
  const bool both = runs.size() > 1 && runs[1].phase != runs[0].phase;
  if (both) add_model_files(folder, "pretrained_", runs[0].result.model);
  const TrainRun& last =
      runs.back().result.stop == Stop::kDiverged ? runs.back() : runs[both ? 1 : 0];
  add_model_files(folder, "", last.result.model);
  if (experiment.offset.size() > 0) folder.add_vector("center.npy", experiment.offset);
  add_data_files(folder, "source",
                 experiment.pretrain ? experiment.pretrain->data : experiment.source);
  if (experiment.fewshot) add_data_files(folder, "target", experiment.fewshot->data);
  folder.add("history.csv", [&](std::ostream& out) { write_history(out, runs, experiment); });
  if (!runs[0].result.history[0].lowest.values.empty())
    folder.add("spectrum.csv", [&](std::ostream& out) { write_spectrum(out, runs); });
  add_path(folder, runs[0]);
  if (both) add_path(folder, runs[1]);
  if (experiment.sample) add_generated(folder, runs, *experiment.sample);
  if (last.generated) add_real_samples(folder, *last.generated);
}

}  // namespace warmstart
