// From the descents of a `train` file to its result and files.
#include <algorithm>

#include "host/commands/spectrum.hpp"
#include "host/commands/train/command.hpp"
#include "host/commands/train/phases.hpp"
#include "host/estimate/repeats.hpp"
#include "host/io/array.hpp"
#include "host/runtime/machine.hpp"

namespace warmstart {
namespace {

using Runs = std::vector<TrainRun>;

Json phase_json(const TrainRun& run, const TrainExperiment& experiment) {
  const TrainResult& result = run.result;
  const HistoryRow& last = result.history.back();
  Json json = {{"steps", result.steps()},
               {"converged", result.converged()},
               {"stop", name_of(result.stop)},
               {"loss", to_json(result.loss)},
               {"held_out", result.held_out ? to_json(*result.held_out) : Json()},
               {"gradient_norm", last.gradient_norm},
               {"tolerance", result.tolerance},
               {"step_size", to_json(last.step_size)},
               {"subspace_error", to_json(last.subspace_error)},
               {"means_error", to_json(last.means_error)},
               {"rate",
                {{"fitted", to_json(result.rate.fitted)},
                 {"predicted", to_json(result.rate.predicted)},
                 {"condition_number", to_json(result.rate.condition_number)}}},
               {"seconds", result.seconds},
               {"excess", result.excess ? to_json(*result.excess) : Json()}};
  if (const std::optional<double>& target = experiment.phase(run.phase).descent.target_error) {
    json["target_error"] = *target;
    json["steps_to_target"] = result.steps_to_target ? Json(*result.steps_to_target) : Json();
  }
  experiment.keys->add_to_phase(result, json);
  add_ends(json, last.lowest, last.highest);
  if (const auto& first = result.history[0].smallest_interval)
    json["smallest_at_start"] = to_json(*first);
  if (last.smallest_interval) json["smallest"] = to_json(*last.smallest_interval);
  for (const HistoryRow& row : result.history) {
    if (row.parameters.size() > 0) json["path_steps"].push_back(row.step);
    if (!row.lowest.values.empty()) json["spectrum_steps"].push_back(row.step);
  }
  if (result.held_out) {  // a sketch of history.csv
    for (const HistoryRow& row : result.history) {
      const std::string digits = std::to_string(row.step);
      const bool round = digits.find_first_not_of('0', 1) == std::string::npos &&
                         (digits[0] == '1' || digits[0] == '3');
      if (row.step == 0 || (round && row.step >= 10) || row.step == last.step) {
        json["held_out_curve"].push_back({{"step", row.step}, {"value", to_json(row.held_out)}});
      }
    }
  }
  if (run.generated) {
    json["generated"] = {{"distance", to_json(run.generated->distance)},
                         {"held_out_distance", to_json(run.generated->held_out_distance)}};
    if (run.generated->t_high > 0)
      json["generated"]["t"] = {run.generated->t_low, run.generated->t_high};
    add_shares(json, *run.generated, experiment.sample.value());
  }
  return json;
}

Json spread_json(const std::vector<double>& values,
                 Support::Range range = Support::Range::kPositive) {
  if (values.empty()) return nullptr;
  Repeats mean;
  for (const double value : values) mean.add(value);
  const Support support{.range = range, .unbounded = false};
  const Interval interval = mean.mean_interval(support);
  return {{"median", median(Vector::Map(values.data(), std::ssize(values)))},
          {"min", std::ranges::min(values)},
          {"max", std::ranges::max(values)},
          {"mean", mean.mean()},
          {"stderr", finite_json(mean.standard_error(support))},
          {"low", to_json(interval.low)},
          {"high", to_json(interval.high)},
          {"values", values}};
}

/// One entry for each model and phase, over all starts.
Json starts_json(const Runs& runs, const TrainExperiment& experiment) {
  Json entries = Json::array();
  for (const TrainRun& first : runs) {
    if (first.start > 0) break;
    std::map<std::string, std::vector<double>> values;
    for (const TrainRun& run : runs) {
      if (run.model != first.model || run.phase != first.phase) continue;
      const TrainResult& result = run.result;
      values["loss"].push_back(result.loss.value);
      if (result.converged()) values["steps"].push_back(static_cast<double>(result.steps()));
      if (result.held_out) values["held_out"].push_back(result.held_out->value);
      if (const auto error = result.history.back().subspace_error)
        values["subspace_error"].push_back(*error);
      if (result.excess) values["excess"].push_back(result.excess->value);
      Json own = Json::object();
      experiment.keys->add_to_phase(result, own);
      for (const std::string_view name : experiment.keys->summarised_over_starts()) {
        if (own[name].is_number()) values[std::string(name)].push_back(own[name]);
      }
      if (const auto& smallest = result.history[0].smallest_interval)
        values["smallest_at_start"].push_back(smallest->value);
      if (result.steps_to_target)
        values["steps_to_target"].push_back(static_cast<double>(*result.steps_to_target));
    }
    const std::size_t count = values["loss"].size();
    const auto share = [&](const std::string& name) {
      return static_cast<double>(values[name].size()) / static_cast<double>(count);
    };
    Json entry = {{"model", first.model},
                  {"phase", first.phase},
                  {"count", count},
                  {"share_converged", share("steps")}};
    // A mean over the starts that got there would flatter the settings at which others did not.
    const auto over_all = [&](const std::string& name) {
      entry[name] = share(name) == 1 ? spread_json(values[name]) : Json();
    };
    for (const char* name : {"steps", "loss", "held_out", "subspace_error", "excess"})
      over_all(name);
    if (experiment.phase(first.phase).descent.target_error) {
      entry["share_reached"] = share("steps_to_target");
      over_all("steps_to_target");
    }
    for (const std::string_view name : experiment.keys->summarised_over_starts())
      over_all(std::string(name));
    if (share("smallest_at_start") == 1)
      entry["smallest_at_start"] = spread_json(values["smallest_at_start"], Support::Range::kAny);
    entry["first"] = phase_json(first, experiment);
    entries.push_back(std::move(entry));
  }
  return entries;
}

/// Which rows of samples.npy each model drew.
Json drawn_by_json(const Runs& runs) {
  Json entries = Json::array();
  for (Index row = 0; const TrainRun& run : runs) {
    if (!run.generated) continue;
    const Index count = run.generated->samples.rows();
    entries.push_back(
        {{"model", run.model}, {"phase", run.phase}, {"first_row", row}, {"count", count}});
    row += count;
  }
  return entries;
}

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

void write_history(std::ostream& out, const Runs& runs) {
  Json names = Json::array();
  const Json first = history_json(runs[0], {});
  for (const auto& column : first.items()) names.push_back(column.key());
  out << csv_line(names);
  for (const TrainRun& run : runs) {
    for (const HistoryRow& row : run.result.history) out << csv_line(history_json(run, row));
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

/// The matrices that some rows of a history have.
void add_path(RunFolder& folder, const TrainRun& run) {
  std::map<std::string, std::vector<Matrix>> files;
  for (const HistoryRow& row : run.result.history) {
    if (row.parameters.size() > 0) files["_path.npy"].emplace_back(row.parameters.transpose());
    if (row.lowest.values.empty()) continue;
    files["_lowest_vectors.npy"].push_back(row.lowest.vectors);
    files["_highest_vectors.npy"].push_back(row.highest.vectors);
  }
  for (const auto& [name, blocks] : files) folder.add_matrix(run.phase + name, stacked(blocks));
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

/// All that there can be.
std::vector<std::string> train_file_names() {
  std::vector<std::string> names{"center.npy", "history.csv", "spectrum.csv", "samples.npy",
                                 "samples.png"};
  for (const FamilyKeys* family : families_with_keys()) {
    for (const char* prefix : {"", "pretrained_"})
      std::ranges::move(family->file_names(prefix), std::back_inserter(names));
  }
  for (const std::string phase : {"pretrain", "fewshot"}) {
    for (const char* name : {"_path.npy", "_lowest_vectors.npy", "_highest_vectors.npy"})
      names.push_back(phase + name);
    for (const char* model : {"good", "underfit", "overfit"})
      names.push_back(picture_name(model, phase));
  }
  return names;
}

/// `offset` is the mean that centred the points, if any did.
void add_train_files(RunFolder& folder, const Runs& runs,
                     const std::optional<SampleOptions>& sample, const Vector& offset) {
  const bool both = runs.size() > 1 && runs[1].phase != runs[0].phase;
  if (both) add_model_files(folder, "pretrained_", runs[0].result.model);
  const TrainRun& last =
      runs.back().result.stop == Stop::kDiverged ? runs.back() : runs[both ? 1 : 0];
  add_model_files(folder, "", last.result.model);
  if (offset.size() > 0) folder.add_vector("center.npy", offset);
  folder.add("history.csv", [&](std::ostream& out) { write_history(out, runs); });
  if (!runs[0].result.history[0].lowest.values.empty())
    folder.add("spectrum.csv", [&](std::ostream& out) { write_spectrum(out, runs); });
  add_path(folder, runs[0]);
  if (both) add_path(folder, runs[1]);
  if (sample) add_generated(folder, runs, *sample);
}

FinishedRun run_train(Config config, const RunOptions& run) {
  const kernels::SerialBlas serial;
  const TrainExperiment experiment = load_train_experiment(config, resolve_threads(run.threads));
  std::vector<std::string> warnings;
  const auto runs = std::make_shared<Runs>(run_training(experiment, run, warnings));

  const TrainResult& first = runs->front().result;
  Json result = run_json(
      {first.backend, first.device, first.method, first.precision,
       std::max(first.samples, experiment.estimate.samples), first.controlled, first.importance},
      experiment.estimate);
  if (!is_default(*experiment.keys)) result["family"] = experiment.keys->name();
  double seconds = 0;
  for (const TrainRun& entry : *runs) {
    seconds += entry.result.seconds;
    if (entry.result.precision == Precision::kDouble) result["precision"] = "double";
    if (entry.start == 0 && entry.model == "good")
      result[entry.phase] = phase_json(entry, experiment);
  }
  result["seconds"] = seconds;
  if (experiment.starts) result["starts"] = starts_json(*runs, experiment);
  if (experiment.sample) result["drawn_by"] = drawn_by_json(*runs);

  const TrainRun& last = runs->back();
  if (last.result.stop == Stop::kDiverged)
    result["failure"] = last.phase + " " + last.result.divergence;
  if (experiment.abandoned())
    result["failure"] =
        fmt::format("the callback failed at step {} of {}", last.result.steps(), last.phase);
  result["warnings"] = warnings;
  return {.result = std::move(result),
          .config = std::move(config),
          .files = [runs, sample = experiment.sample, offset = experiment.offset](
                       RunFolder& folder, const Json& /*result*/) {
            add_train_files(folder, *runs, sample, offset);
          }};
}

Json starts_columns(const Json& point) {
  Json columns = Json::object();
  for (const Json& entry : optional(point, "starts")) {
    Json& own = columns["starts." + text(entry, "model") + "." + text(entry, "phase")] = entry;
    for (const char* name : {"model", "phase", "first"}) own.erase(name);
  }
  return columns;
}

bool ends_unconverged(const Json& point) {
  const Json summed = view::over_starts(point, "good");
  return view::fell_short(optional(summed, "pretrain")) ||
         view::fell_short(optional(summed, "fewshot"));
}

std::string unconverged_warning(std::span<const Json> points) {
  const auto count = std::ranges::count_if(points, ends_unconverged);
  if (count == 0) return "";
  return fmt::format(
      "at {} of {} points, a descent did not converge, so its figures are those of its last step; "
      "sweep.csv says which",
      count, points.size());
}

}  // namespace

Command train_command() {
  return {.name = "train",
          .help = "Pretraining, then few-shot training",
          .keys = train_keys(),
          .files = train_file_names(),
          .run = run_train,
          .view = &view::train_view(),
          .resumes = true,
          .limits = {"pretrain.steps", "fewshot.steps"},
          .more_columns = starts_columns,
          .sweep_warning = unconverged_warning};
}

}  // namespace warmstart
