// From the descents of a `train` file to its result.
#include <algorithm>

#include "host/commands/spectrum.hpp"
#include "host/commands/train/command.hpp"
#include "host/commands/train/files.hpp"
#include "host/estimate/batches.hpp"
#include "host/estimate/repeats.hpp"
#include "host/runtime/machine.hpp"

namespace warmstart {
namespace {

Json baseline_json(const Baseline& baseline) {
  return {{"loss", to_json(baseline.loss)},
          {"held_out", baseline.held_out ? to_json(*baseline.held_out) : Json()},
          {"excess", baseline.excess ? to_json(*baseline.excess) : Json()}};
}

/// Whether the last model is clearly worse than the untuned one: by the excess loss, or else by the
/// held-out loss, or else by the loss.
bool is_worse(const TrainResult& result) {
  if (!result.untuned) return false;
  const Baseline& first = *result.untuned;
  std::pair ends{first.loss, result.loss};
  if (first.held_out && result.held_out) ends = {*first.held_out, *result.held_out};
  if (first.excess && result.excess) ends = {*first.excess, *result.excess};
  const auto reach = [](const Measured& loss) {
    return kStudent * loss.standard_error.value_or(0) + loss.rounding;
  };
  return ends.second.value - ends.first.value > std::hypot(reach(ends.first), reach(ends.second));
}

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
  const bool angles = result.angles.size() > 0;
  json["angles"] = angles ? Json(flatten(result.angles)) : Json();
  json["largest_angle"] = angles ? Json(result.angles.maxCoeff()) : Json();
  json["untuned"] = result.untuned ? baseline_json(*result.untuned) : Json();
  json["best"] = result.best ? baseline_json(*result.best) : Json();
  if (result.best) json["best"]["step"] = result.best->step;
  json["worse"] = is_worse(result);
  if (experiment.phase(run.phase).descent.early_stopping) json["early_stopping"] = true;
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
      if (result.angles.size() > 0) values["largest_angle"].push_back(result.angles.maxCoeff());
      if (is_worse(result)) values["worse"].push_back(1);
      if (result.best) values["best.step"].push_back(static_cast<double>(result.best->step));
      for (const auto& [name, baseline] :
           {std::pair{"untuned", result.untuned}, {"best", result.best}}) {
        if (!baseline) continue;
        values[name + std::string(".loss")].push_back(baseline->loss.value);
        if (baseline->held_out)
          values[name + std::string(".held_out")].push_back(baseline->held_out->value);
        if (baseline->excess)
          values[name + std::string(".excess")].push_back(baseline->excess->value);
      }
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
                  {"own_data", static_cast<bool>(experiment.phase(first.phase).redraw)},
                  {"share_converged", share("steps")},
                  {"share_worse", share("worse")}};
    // A mean over the starts that got there would flatter the settings at which others did not.
    const auto over_all = [&](const std::string& name) {
      make_at(entry, name) = share(name) == 1 ? spread_json(values[name]) : Json();
    };
    for (const char* name : kSummarised) over_all(name);
    if (has_value(entry, "largest_angle.high"))
      entry["largest_angle"]["high"] = std::min(number(entry, "largest_angle.high"), 90.0);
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

FinishedRun run_train(Config config, const RunOptions& run) {
  const kernels::SerialBlas serial;
  const auto loaded = std::make_shared<TrainExperiment>(
      load_train_experiment(config, resolve_threads(run.threads)));
  const TrainExperiment& experiment = *loaded;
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
          .files = [runs, loaded](RunFolder& folder, const Json& /*result*/) {
            add_train_files(folder, *runs, *loaded);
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
