// How `train` shows its results.
#include "host/commands/sample/command.hpp"
#include "host/commands/train/command.hpp"
#include "host/view/sweep_page.hpp"
#include "host/view/terminal.hpp"

namespace warmstart::view {
namespace {

std::string ending_text(const Json& phase) {
  const std::map<std::string, std::string> reasons{{"tolerance", "converged"},
                                                   {"noise", "converged to the sampling noise"},
                                                   {"rounding", "converged to rounding"},
                                                   {"steps", "not converged"},
                                                   {"diverged", "diverged"}};
  const bool untested = phase["stop"] == "steps" && phase["tolerance"] == 0;
  return fmt::format("{} after {}", untested ? "stopped" : reasons.at(phase["stop"]),
                     counted(phase["steps"], "step"));
}

std::string rate_text(const Json& rate) {
  std::string fitted = number_text(rate["fitted"]) + " fitted";
  if (rate["predicted"].is_null()) return fitted;
  return fmt::format("{}, {} predicted (condition number {})", fitted,
                     number_text(rate["predicted"]), number_text(rate["condition_number"]));
}

/// A sweep shows the few-shot phase first, and only the losses of pretraining.
Fields phase_fields(const std::string& phase) {
  const bool fewshot = phase == "fewshot";
  const auto loss = [&](const std::string& label, int order, const char* figure) {
    return InSweeps{.label = (fewshot ? "few-shot " : "pretraining ") + label,
                    .order = fewshot ? order : order + 10,
                    .figure = phase + figure};
  };
  const InSweeps steps{
      .label = fewshot ? "few-shot steps" : "", .order = 3, .figure = "fewshot-steps"};
  const InSweeps error{
      .label = fewshot ? "subspace error" : "", .order = 4, .figure = "subspace-error"};
  Fields fields{
      {"steps", phase, "steps", steps, ending_text},
      {.name = "stop", .page = "stop"},
      {"loss", "  loss", "loss", loss("loss", 2, "-loss")},
      {"held_out", "  held-out loss", "held-out loss", loss("held-out loss", 1, "-held-out")},
      {"gradient_norm", "  gradient norm"},
      {"subspace_error", "  subspace error", "subspace error", error},
      {"means_error", "  means error", "means error"},
      {"step_size", "  last step size"},
      {.name = "rate.fitted",
       .terminal = "  rate a step",
       .page = "fitted rate",
       .text = rate_text},
      {.name = "rate.predicted", .page = "predicted rate"}};
  for (Field& field : fields) field.name = phase + "." + field.name;
  return fields;
}

Fields train_fields() {
  Fields fields = phase_fields("pretrain");
  std::ranges::move(phase_fields("fewshot"), std::back_inserter(fields));
  return fields;
}

std::string starts_text(const Json& starts) {
  const auto median = [](const Json& spread) {
    return number_text(spread.is_null() ? spread : spread["median"]);
  };
  const auto name = [](const Json& entry) {
    return text(entry["model"]) + " " + text(entry["phase"]);
  };
  constexpr const char* kLine = "{:<21}{:<11}{:<8}{:<11}{:<11}{}\n";
  std::string out = fmt::format("\nMedians over {}; steps are those of the runs that converged\n",
                                counted(starts[0]["count"], "start"));
  out += fmt::format(kLine, "", "converged", "steps", "loss", "held-out", "subspace error");
  std::string curves;
  std::string distances;
  for (const Json& entry : starts) {
    out += fmt::format(kLine, name(entry),
                       entry["first"]["tolerance"] == 0
                           ? "-"
                           : fmt::format("{:.0f}%", 100 * entry["share_converged"].get<double>()),
                       median(entry["steps"]), median(entry["loss"]), median(entry["held_out"]),
                       median(entry["subspace_error"]));
    const Json& first = entry["first"];
    if (entry["phase"] == "fewshot" && first.contains("held_out_curve")) {
      std::string curve;
      for (const Json& point : first["held_out_curve"]) {
        curve += fmt::format("{}{}: {}", curve.empty() ? "" : "  ", point["step"].dump(),
                             number_text(point["value"]));
      }
      curves += row(name(entry), curve);
    }
    if (first.contains("generated") && !first["generated"]["distance"].is_null()) {
      distances +=
          row(name(entry),
              fmt::format("{} (held-out points: {})", number_text(first["generated"]["distance"]),
                          number_text(first["generated"]["held_out_distance"])));
    }
  }
  if (!curves.empty()) out += "\nHeld-out loss by step, first start\n" + curves;
  if (!distances.empty())
    out += "\nDistance from a generated point to the nearest training point\n" + distances;
  return out;
}

std::string train_summary(const Json& result) {
  const bool starts = result.contains("starts");
  return method_line(result, " a step") + (starts ? "The first start\n" : "") +
         field_rows(result, train_view().fields) + (starts ? starts_text(result["starts"]) : "");
}

/// On held-out data where there is some, and over all starts.
std::string phase_finding(const Json& result, const std::string& name) {
  const Json& phase = result.at(name);
  const char* loss = at(phase, "held_out").is_null() ? "loss" : "held_out";
  const char* loss_name = at(phase, "held_out").is_null() ? "loss" : "held-out loss";
  for (const Json& entry : at(result, "starts")) {
    if (text(entry, "model") != "good" || text(entry, "phase") != name || at(entry, "count") == 1)
      continue;
    return fmt::format(
        "{} converged in {:.0f} of {} starts, and ended at a median {} of {}, from {} to {}.",
        phase_title(name), number(entry, "share_converged") * number(entry, "count"),
        text(entry, "count"), loss_name, shown(at(entry, loss), "median"),
        shown(at(entry, loss), "min"), shown(at(entry, loss), "max"));
  }
  const char* ending = at(phase, "converged") == true
                           ? "converged"
                           : (text(phase, "stop") == "diverged" ? "diverged" : "stopped");
  return fmt::format("{} {} after {} steps, at a {} of {}.", phase_title(name), ending,
                     text(phase, "steps"), loss_name, shown(phase, loss));
}

void fill_train(const SavedRun& run, Page& page) {
  Table phases{"phases",
               fmt::format("Each phase{} at its end. ± is one standard error.",
                           run.result.contains("starts") ? " of the first start" : ""),
               {"phase"}};
  for (const Field& field : phase_fields("")) {
    if (!field.page.empty()) phases.columns.push_back(field.page);
  }
  std::vector<std::string> labels;
  for (const std::string name : {"pretrain", "fewshot"}) {
    const Json& phase = at(run.result, name);
    if (phase.is_null()) continue;
    page.finding += (page.finding.empty() ? "" : " ") + phase_finding(run.result, name);
    add_curves(run, name, page);
    std::vector<Cell>& row = phases.rows.emplace_back(1, name);
    for (const Field& field : phase_fields(name)) {
      if (!field.page.empty()) row.push_back(cell(run.result, field.name));
    }
    if (phase.contains("generated") && !run.result.contains("starts")) labels.push_back(name);
  }
  page.add(std::move(phases));

  Table starts{"starts",
               "Medians over the starts. Steps are those of the runs that converged.",
               {"model", "phase", "share converged", "steps", "loss", "held-out loss",
                "subspace error", "generated distance", "held-out distance"}};
  for (const Json& entry : at(run.result, "starts")) {
    std::vector<Cell>& row = starts.rows.emplace_back();
    for (const char* key :
         {"model", "phase", "share_converged", "steps.median", "loss.median", "held_out.median",
          "subspace_error.median", "first.generated.distance", "first.generated.held_out_distance"})
      row.push_back(cell(entry, key));
    if (at(entry, "first").contains("generated"))
      labels.push_back(text(entry, "model") + " " + text(entry, "phase"));
  }
  if (!labels.empty()) {
    starts.caption +=
        " The distances are from the first start's generated points, and from held-out ones, to "
        "the nearest training point.";
  }
  page.add(std::move(starts));
  if (!labels.empty()) add_samples(run, labels, page);
}

/// A `train` result in which the good model's phases speak for all starts. Their steps, losses and
/// subspace errors have the median as `value`, and the least and the greatest as `low` and `high`.
Json over_starts(Json result) {
  for (const Json& entry : result.value("starts", Json::array())) {
    if (entry.at("model") != "good") continue;
    for (const char* name : {"steps", "loss", "held_out", "subspace_error"}) {
      const Json& spread = entry.at(name);
      result[entry.at("phase").get<std::string>()][name] =
          spread.is_null() ? Json()
                           : Json{{"value", spread.at("median")},
                                  {"low", spread.at("min")},
                                  {"high", spread.at("max")}};
    }
  }
  return result;
}

/// Losses rank the points only if all of them are one loss of one distribution, on data that was
/// not trained on or on the whole of it.
const Field* ranking_field(const SweepPage& sweep, const Json& points) {
  const bool other_losses = std::ranges::any_of(sweep.keys, [](const SweptKey& key) {
    const std::string& name = key.name;
    const bool data = (name.starts_with("source.") || name.starts_with("target.")) &&
                      !name.ends_with(".count") && !name.ends_with(".held_out");
    return (data || name.starts_with("loss.")) && key.values.size() > 1;
  });
  for (const Field& field : sweep.fields) {
    const std::string& name = field.name;
    const bool loss = name.ends_with(".loss") || name.ends_with(".held_out");
    if (name.ends_with(".steps") || (loss && other_losses)) continue;
    const auto lacks = [&](const Json& point) {
      return point.contains("format") && at(point, name).is_null();
    };
    if (!loss || std::ranges::none_of(points, lacks)) return &field;
    if (name.ends_with(".held_out")) break;
  }
  return nullptr;
}

void train_sweep(const Json& points, Page& page) {
  Json summed = Json::array();
  for (const Json& point : points) summed.push_back(over_starts(point));
  SweepPage sweep(summed, train_view().fields, page);
  sweep.medians = sweep.has("starts");
  for (Field& field : sweep.fields) {
    if (sweep.medians && field.name == "fewshot.steps")
      field.sweep.caption = "The few-shot steps, over the starts that converged";
  }
  sweep.fill(sweep.lowest(ranking_field(sweep, summed)));
}

std::string starts_note(const Json& points) {
  if (std::ranges::none_of(points, [](const Json& point) { return point.contains("starts"); }))
    return "";
  return "\nThe figures are medians over the starts, and steps over those that converged.\n";
}

}  // namespace

const View& train_view() {
  static const View view{.title = "Training",
                         .fields = train_fields(),
                         .summary = train_summary,
                         .page = fill_train,
                         .sweep_page = train_sweep,
                         .sweep_point = over_starts,
                         .sweep_note = starts_note};
  return view;
}

}  // namespace warmstart::view
