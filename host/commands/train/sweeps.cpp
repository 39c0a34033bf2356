// How a sweep of `train` shows its points, each of which may have several starts.
#include <set>
#include "host/commands/train/command.hpp"
#include "host/view/sweep_page.hpp"

namespace warmstart::view {
namespace {

/// The field that picks the best point. A loss serves only if every point has it, for the same
/// distribution and times. A training loss does not stand in for a held-out one that some lack.
const Field* ranking_field(const SweepPage& sweep, const Json& points) {
  const bool other_losses = std::ranges::any_of(sweep.keys, [](const SweptKey& key) {
    const std::string& name = key.name;
    const bool data = (name.starts_with("source.") || name.starts_with("target.")) &&
                      !name.ends_with(".count") && !name.ends_with(".seed") &&
                      !name.ends_with(".held_out");
    return (data || name.starts_with("loss.")) && key.values.size() > 1;
  });
  for (const Field& field : sweep.fields) {
    const std::string& name = field.name;
    const bool loss =
        name.ends_with(".loss") || name.ends_with(".held_out") || name.ends_with(".excess");
    if (!(loss || name.ends_with(".subspace_error")) || (loss && other_losses)) continue;
    const auto lacks = [&](const Json& point) {
      return gave_result(point) && !has_value(point, name);
    };
    if (!loss || std::ranges::none_of(points, lacks)) return &field;
    if (name.ends_with(".held_out")) break;
  }
  return nullptr;
}

/// Those of the first point that has any.
const Json& starts_of(const Json& points) {
  const auto found =
      std::ranges::find_if(points, [](const Json& point) { return has_value(point, "starts"); });
  return optional(found == points.end() ? points[0] : *found, "starts");
}

bool has_means(const Json& starts) { return has_value(starts.at(0), "loss.mean"); }

/// "8 starts", unless the sweep varies their number.
std::string starts_in_words(const Json& points) {
  const Json& count = required(starts_of(points).at(0), "count");
  const bool same = std::ranges::all_of(points, [&](const Json& point) {
    return !has_value(point, "starts") ||
           required(required(point, "starts").at(0), "count") == count;
  });
  return same ? text(count) + (count == 1 ? " start" : " starts") : "the starts";
}

/// A phase with a target leads with its excess and its steps to that target.
void lead_with_target(const Json& points, const std::string& phase, Fields& fields,
                      std::vector<std::string>& brief) {
  std::set<double> targets;
  for (const Json& point : points) {
    if (const Json& target = optional(point, phase + ".target_error"); target.is_number())
      targets.insert(number(target));
  }
  if (targets.empty()) return;
  const std::string target =
      targets.size() == 1 ? Cell::number(*targets.begin()).plain() : "its target";
  for (Field& field : fields) {
    if (field.name == phase + ".excess") {
      field.sweep.caption =
          phase_title(phase) +
          ": the excess loss at its end, which is the score loss against the true mixture";
    } else if (field.name == phase + ".steps_to_target") {
      field.sweep.label = "steps to an excess loss of " + target;
      if (targets.size() > 1) field.sweep.label = "steps to the target";
      field.sweep.caption = fmt::format(
          "{}: the steps until the excess loss first falls below {}. A point is left out unless "
          "every run there gets so far",
          phase_title(phase), target);
    } else if (field.name != phase + ".share_reached") {
      continue;
    }
    field.sweep.order -= 5;
    brief.push_back(field.name);
  }
}

/// The pretrained models that each start compares.
std::vector<std::string> models_of(const Json& points) {
  std::vector<std::string> models{"good"};
  for (const Json& entry : starts_of(points)) {
    if (std::ranges::count(models, text(entry, "model")) == 0)
      models.push_back(text(entry, "model"));
  }
  return models;
}

/// `summed` are the points by over_starts().
SweepPage page_of_models(const Json& points, const Json& summed, const Keys& keys, Page& page) {
  Fields fields = train_view().fields;
  std::vector<std::string> brief;
  for (const char* phase : {"fewshot", "pretrain"}) lead_with_target(points, phase, fields, brief);
  for (Field& field : fields) {
    field.sweep.may_be_negative = field.name.ends_with(".smallest_at_start");
    field.sweep.is_share =
        field.name.ends_with(".memorized") || field.name.find(".share_") != std::string::npos;
    const auto has = [&](const Json& point) { return has_value(point, field.name); };
    const bool leads = field.name.ends_with("ization_step") || field.name.ends_with(".memorized") ||
                       field.name.ends_with(".wasserstein") ||
                       field.name.ends_with(".smallest_at_start");
    if (leads && std::ranges::any_of(summed, has)) brief.push_back(field.name);
  }
  SweepPage sweep(summed, keys, fields, page);
  sweep.brief = brief;
  sweep.least = 0;
  sweep.own_data = std::ranges::any_of(
      starts_of(points), [](const Json& entry) { return optional(entry, "own_data") == true; });
  for (const char* name : {"pretrain.loss", "pretrain.held_out", "pretrain.excess", "fewshot.loss",
                           "fewshot.held_out", "fewshot.excess"}) {
    if (sweep.has(name)) sweep.compared = name;
  }
  if (!brief.empty()) sweep.brief.push_back(sweep.compared);
  const auto unconverged = std::ranges::count_if(summed, [](const Json& point) {
    return fell_short(optional(point, has_value(point, "fewshot") ? "fewshot" : "pretrain"));
  });
  if (unconverged > 0)
    sweep.caveat = fmt::format(
        " In {} of {} runs a last descent did not converge, and gives the figures of its last "
        "step.",
        unconverged, summed.size());
  if (const Json& starts = starts_of(points); !starts.empty()) {
    sweep.centre = has_means(starts) ? "mean" : "median";
    sweep.spread = has_means(starts)
                       ? "are 95% intervals of the mean over " + starts_in_words(points)
                       : "reach from the lowest start to the highest, around the median";
    for (Field& field : sweep.fields) {
      if (field.name == "fewshot.steps")
        field.sweep.caption = "The few-shot steps, where every start converged";
      if (field.name.ends_with(".memorized") || field.name.ends_with(".wasserstein")) {
        sweep.table_note = " Those of the first start are over its generated points.";
        field.sweep.label += " of the first start";
        field.sweep.spread = "are 95% intervals over its generated points";
      }
    }
  }
  return sweep;
}

/// Empty unless few-shot training did harm at some points.
std::string worse_note(const Json& points) {
  const auto count = std::ranges::count_if(points, [](const Json& point) {
    const Json summed = over_starts(point, "good");
    return optional(summed, "fewshot.worse") == true;
  });
  if (count == 0) return "";
  return fmt::format("At {} of {} points, few-shot training made the model worse{}.", count,
                     points.size(), starts_of(points).empty() ? "" : " in most starts");
}

}  // namespace

bool excess_is_news(const Json& phase) {
  const Json& excess = optional(phase, "excess");
  return has_value(phase, "target_error") ||
         (excess != required(phase, "loss") && excess != required(phase, "held_out"));
}

bool fell_short(const Json& phase) {
  if (has_value(phase, "early_stopping")) return optional(phase, "stop") == "diverged";
  if (has_value(phase, "share_converged")) return number(phase, "share_converged") < 1;
  // A tolerance of 0 asks for a fixed number of steps, so running out of them is no failure.
  return optional(phase, "converged") == false &&
         (required(phase, "tolerance") != 0 || required(phase, "stop") != "steps");
}

Json centre_of(const Json& spread) {
  if (spread.is_null()) return nullptr;
  const bool mean = has_value(spread, "mean");
  return {{"value", required(spread, mean ? "mean" : "median")},
          {"low", required(spread, mean ? "low" : "min")},
          {"high", required(spread, mean ? "high" : "max")}};
}

Json without_lucky_steps(Json entry) {
  if (number(entry, "share_converged") < 1) entry["steps"] = nullptr;
  return entry;
}

Json over_starts(Json result, const std::string& model) {
  for (const Json& saved : result.value("starts", Json::array())) {
    if (required(saved, "model") != model) continue;
    const Json entry = without_lucky_steps(saved);
    Json& phase = result[text(entry, "phase")] = required(entry, "first");
    for (const char* name : kSummarised) make_at(phase, name) = centre_of(optional(entry, name));
    for (const char* name : {"steps_to_target", "generalization_step", "memorization_step"})
      phase[name] = centre_of(optional(entry, name));
    phase["worse"] = number(optional(entry, "share_worse")) > 0.5;
    if (has_value(entry, "smallest_at_start") && required(entry, "count") > 1)
      phase["smallest_at_start"] = centre_of(required(entry, "smallest_at_start"));
    phase["share_reached"] = optional(entry, "share_reached");
    if (required(phase, "tolerance") != 0 && !has_value(phase, "early_stopping"))
      phase["share_converged"] = required(entry, "share_converged");
  }
  // A limit that was hit is no count of the steps that the descent needs.
  if (!has_value(result, "starts") && optional(result, "fewshot.converged") == false &&
      fell_short(result["fewshot"]))
    result["fewshot"]["steps"] = nullptr;
  for (const char* phase : {"pretrain", "fewshot"}) {
    if (has_value(result, phase) && !excess_is_news(result[phase])) result[phase].erase("excess");
  }
  return result;
}

void train_sweep(const Json& points, const Keys& keys, Page& page) {
  const std::vector<std::string> models = models_of(points);
  const auto with_models = [&](std::span<const std::string> shown) {
    Json summed = Json::array();
    for (const Json& point : points) {
      for (const std::string& model : shown) {
        summed.push_back(over_starts(point, model));
        if (models.size() > 1) summed.back()["settings"]["pretraining"] = model;
      }
    }
    return summed;
  };
  // The models share their figures if all the curves fit.
  const Json all = with_models(models);
  const std::size_t curves = page_of_models(points, all, keys, page).curves_over_seeds();
  const std::size_t together = SweepPage::few_of(curves).size() == curves ? models.size() : 1;
  std::string finding;
  for (std::size_t first = 0; first < models.size(); first += together) {
    const Json summed = with_models({&models[first], together});
    SweepPage sweep = page_of_models(points, summed, keys, page);
    if (first > 0) sweep.suffix = "-" + models[first];
    if (together < models.size()) sweep.subject = ", after " + models[first] + " pretraining";
    sweep.fill_ranked(ranking_field(sweep, summed));
    if (first == 0) finding = page.finding;
  }
  const std::string note = worse_note(points);
  page.finding = finding + (note.empty() ? "" : " " + note);
}

std::string starts_note(const Json& points) {
  const Json& starts = starts_of(points);
  std::string worse = worse_note(points);
  if (!worse.empty()) worse = "\n" + worse + "\n";
  if (starts.empty()) return worse;
  return worse +
         fmt::format(
             "\nThe figures are {} over the starts{}. Steps are given only if all converge,\n"
             "and steps to a target only if all reach it.\n{}",
             has_means(starts) ? "means" : "medians",
             models_of(points).size() > 1 ? ", after good pretraining" : "",
             has_value(starts.at(0), "first.generated") ? "Only the first start generates points.\n"
                                                        : "");
}

}  // namespace warmstart::view
