// From the descents of a `train` file to its result and files.
#include <algorithm>

#include "host/commands/train/command.hpp"
#include "host/commands/train/phases.hpp"
#include "host/numerics/statistics.hpp"
#include "host/runtime/machine.hpp"

namespace warmstart {
namespace {

using Runs = std::vector<TrainRun>;

Json phase_json(const TrainRun& run) {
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
               {"seconds", result.seconds}};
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
  }
  return json;
}

Json spread_json(const std::vector<double>& values) {
  if (values.empty()) return nullptr;
  return {{"median", median(Vector::Map(values.data(), std::ssize(values)))},
          {"min", std::ranges::min(values)},
          {"max", std::ranges::max(values)}};
}

/// One entry for each model and phase, over all starts.
Json starts_json(const Runs& runs) {
  Json entries = Json::array();
  for (const TrainRun& first : runs) {
    if (first.start > 0) break;
    std::vector<double> steps;
    std::vector<double> losses;
    std::vector<double> held_out;
    std::vector<double> errors;
    for (const TrainRun& run : runs) {
      if (run.model != first.model || run.phase != first.phase) continue;
      const TrainResult& result = run.result;
      losses.push_back(result.loss.value);
      if (result.converged()) steps.push_back(static_cast<double>(result.steps()));
      if (result.held_out) held_out.push_back(result.held_out->value);
      if (const auto error = result.history.back().subspace_error) errors.push_back(*error);
    }
    entries.push_back({{"model", first.model},
                       {"phase", first.phase},
                       {"count", losses.size()},
                       {"share_converged",
                        static_cast<double>(steps.size()) / static_cast<double>(losses.size())},
                       {"steps", spread_json(steps)},
                       {"loss", spread_json(losses)},
                       {"held_out", spread_json(held_out)},
                       {"subspace_error", spread_json(errors)},
                       {"first", phase_json(first)}});
  }
  return entries;
}

void write_history(std::ostream& out, const Runs& runs) {
  out << "phase,step,loss,loss_stderr,held_out,gradient_norm,gradient_stderr,step_size,"
         "subspace_error,means_error,smallest,largest,start,model\n";
  for (const TrainRun& run : runs) {
    for (const HistoryRow& row : run.result.history) {
      out << csv_line({run.phase, row.step, row.loss, row.loss_error, to_json(row.held_out),
                       row.gradient_norm, row.gradient_error, to_json(row.step_size),
                       to_json(row.subspace_error), to_json(row.means_error), to_json(row.smallest),
                       to_json(row.largest), run.start, run.model});
    }
  }
}

/// Every run's samples, one run after another, and a picture with a line of each.
void add_generated(RunFolder& folder, const Runs& runs, const SampleOptions& options) {
  const Index columns = std::min<Index>(options.count, 16);
  Matrix all;
  Matrix shown;
  const auto append = [](Matrix& to, const MatrixView& rows) {
    to.conservativeResize(to.rows() + rows.rows(), rows.cols());
    to.bottomRows(rows.rows()) = rows;
  };
  for (const TrainRun& run : runs) {
    if (!run.generated) continue;
    append(all, run.generated->samples);
    append(shown, run.generated->samples.topRows(columns));
  }
  if (all.size() == 0) return;
  folder.add_matrix("samples.npy", all);
  add_picture(folder, shown, columns, options);
}

void add_train_files(RunFolder& folder, const Runs& runs,
                     const std::optional<SampleOptions>& sample) {
  const auto add_model = [&](const std::string& prefix, const TrainRun& run) {
    folder.add_matrix(prefix + "basis.npy", run.result.model.basis);
    folder.add_matrix(prefix + "means.npy", run.result.model.means);
  };
  const bool both = runs.size() > 1 && runs[1].phase != runs[0].phase;
  if (both) add_model("pretrained_", runs[0]);
  add_model("", runs.back().result.stop == Stop::kDiverged ? runs.back() : runs[both ? 1 : 0]);
  folder.add("history.csv", [&](std::ostream& out) { write_history(out, runs); });
  if (sample) add_generated(folder, runs, *sample);
}

FinishedRun run_train(Config config, const RunOptions& run) {
  const kernels::SerialBlas serial;
  const TrainExperiment experiment = load_train_experiment(config, resolve_threads(run.threads));
  std::vector<std::string> warnings;
  const auto runs = std::make_shared<Runs>(run_training(experiment, run, warnings));

  const TrainResult& first = runs->front().result;
  Json result =
      run_json(first.backend, first.device, first.method, first.precision, experiment.estimate);
  double seconds = 0;
  for (const TrainRun& entry : *runs) {
    seconds += entry.result.seconds;
    if (entry.result.precision == Precision::kDouble) result["precision"] = "double";
    if (entry.start == 0 && entry.model == "good") result[entry.phase] = phase_json(entry);
  }
  result["seconds"] = seconds;
  if (experiment.starts) result["starts"] = starts_json(*runs);

  if (const TrainRun& last = runs->back(); last.result.stop == Stop::kDiverged)
    result["failure"] = last.phase + " " + last.result.divergence;
  result["warnings"] = warnings;
  return {.result = std::move(result),
          .config = std::move(config),
          .files = [runs, sample = experiment.sample](RunFolder& folder, const Json& /*result*/) {
            add_train_files(folder, *runs, sample);
          }};
}

Json starts_columns(const Json& point) {
  Json columns = Json::object();
  for (const Json& entry : at(point, "starts")) {
    Json& own = columns["starts." + text(entry, "model") + "." + text(entry, "phase")] = entry;
    for (const char* name : {"model", "phase", "first"}) own.erase(name);
  }
  return columns;
}

bool ends_unconverged(const Json& point) {
  return at(point, "pretrain.converged") == false || at(point, "fewshot.converged") == false ||
         std::ranges::any_of(at(point, "starts"), [](const Json& entry) {
           return entry.at("model") == "good" && entry.at("share_converged") < 1;
         });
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
          .files = {"basis.npy", "means.npy", "pretrained_basis.npy", "pretrained_means.npy",
                    "history.csv", "samples.npy", "samples.png"},
          .run = run_train,
          .view = &view::train_view(),
          .resumes = true,
          .limits = {"pretrain.steps", "fewshot.steps"},
          .more_columns = starts_columns,
          .sweep_warning = unconverged_warning};
}

}  // namespace warmstart
