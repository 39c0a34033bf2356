// How `train` shows its results.
#include "host/commands/sample/command.hpp"
#include "host/commands/spectrum.hpp"
#include "host/commands/train/command.hpp"
#include "host/view/parts.hpp"
#include "host/view/terminal.hpp"

namespace warmstart::view {
namespace {

std::string ending_text(const Json& phase) {
  const std::map<std::string, std::string> reasons{
      {"tolerance", "converged"},
      {"noise", "converged to the sampling noise"},
      {"rounding", "converged to rounding"},
      {"steps", "not converged"},
      {"diverged", "diverged"},
      {"callback", "stopped by the callback"},
      {"best", "went back to its best model, which came"}};
  const bool untested = required(phase, "stop") == "steps" && required(phase, "tolerance") == 0;
  return fmt::format("{} after {}", untested ? "stopped" : reasons.at(required(phase, "stop")),
                     counted(required(phase, "steps"), "step"));
}

std::string rate_text(const Json& rate) {
  std::string fitted = number_text(rate, "fitted") + " fitted";
  if (required(rate, "predicted").is_null()) return fitted;
  return fmt::format("{}, {} predicted (condition number {})", fitted,
                     number_text(rate, "predicted"), number_text(rate, "condition_number"));
}

std::string excess_text(const Json& phase) {
  return excess_is_news(phase) ? measured_text(required(phase, "excess")) : "";
}

std::string angles_text(const Json& phase) {
  constexpr std::size_t kMostShown = 8;
  const Json& angles = required(phase, "angles");
  if (angles.size() > kMostShown)
    return "up to " + number_text(phase, "largest_angle") + " degrees";
  std::string out;
  for (const Json& angle : angles)
    out += fmt::format("{}{:.2f}", out.empty() ? "" : ", ", number(angle));
  return out + " degrees";
}

std::string target_text(const Json& phase) {
  const Json& steps = required(phase, "steps_to_target");
  return number_text(phase, "target_error") +
         (steps.is_null() ? ", not reached" : ", reached after " + counted(steps, "step"));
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
  const InSweeps error{.label = fewshot ? "subspace error" : "",
                       .order = 4,
                       .figure = "subspace-error",
                       .is_error = true};
  const auto beside_untuned = [&](InSweeps sweep, const std::string& name) {
    if (fewshot)
      sweep.companions = {{"untuned", phase + ".untuned." + name, Mark::kDashed, 6, true}};
    sweep.is_error = name == "excess";
    return sweep;
  };
  InSweeps wasserstein = loss("sliced Wasserstein distance", 3, "-wasserstein");
  wasserstein.companions = {{"floor", phase + ".wasserstein.floor", Mark::kDashed, 6, true}};
  Fields fields{
      {"steps", phase, "steps", steps, ending_text},
      {.name = "stop", .page = "stop"},
      {.name = "share_converged",
       .sweep = {.label = fewshot ? "share of starts that converge" : "", .order = 3}},
      {"loss", "  loss", "loss", loss("loss", 2, "-loss")},
      {"held_out", "  held-out loss", "held-out loss",
       beside_untuned(loss("held-out loss", 1, "-held-out"), "held_out")},
      {"excess", "  excess loss", "excess loss",
       beside_untuned(loss("excess loss", 2, "-excess"), "excess"), excess_text},
      {.name = "untuned", .terminal = "  untuned", .text = untuned_text},
      {.name = "best", .terminal = "  best", .text = best_text},
      {.name = "target_error", .terminal = "  its target", .text = target_text},
      {.name = "steps_to_target",
       .page = "steps to the target",
       .sweep = loss("steps to the target", 2, "-steps-to-target")},
      {.name = "share_reached",
       .sweep = {.label = fewshot ? "share of starts that reach it"
                                  : "share of pretrainings that reach it",
                 .order = fewshot ? 2 : 12}},
      {"generalization_step", "  generalised at", "step of generalising",
       loss("step of generalising", 3, "-generalization")},
      {"memorization_step", "  overfitting from", "step of overfitting",
       loss("step of overfitting", 3, "-memorization")},
      {"memorized", "  memorised", "memorised share", loss("memorised share", 3, "-memorized"),
       memorized_text},
      {"wasserstein", "  sliced Wasserstein", "sliced Wasserstein distance", wasserstein,
       wasserstein_text},
      {"same_mode", "  in the same mode", "share of pairs in the same mode"},
      {"smallest_at_start", "  smallest at first", "smallest eigenvalue at the start",
       loss("smallest eigenvalue at the start", 3, "-smallest-at-start")},
      {"smallest", "  smallest at last", "smallest eigenvalue at the end"},
      {"gradient_norm", "  gradient norm"},
      {"subspace_error", "  subspace error", "subspace error", error},
      {.name = "angles", .terminal = "  principal angles", .text = angles_text},
      {"largest_angle", "", "largest angle", {.label = fewshot ? "largest angle" : "", .order = 5}},
      {"means_error", "  means error", "means error"},
      {"step_size", "  last step size"},
      {.name = "rate.fitted",
       .terminal = "  rate a step",
       .page = "fitted rate",
       .text = rate_text},
      {.name = "rate.predicted", .page = "predicted rate"}};
  for (Field field : end_fields()) {
    field.terminal = "  " + field.name;
    fields.push_back(std::move(field));
  }
  for (Field& field : fields) field.name = phase + "." + field.name;
  return fields;
}

Fields train_fields() {
  Fields fields = phase_fields("pretrain");
  std::ranges::move(phase_fields("fewshot"), std::back_inserter(fields));
  return fields;
}

/// Labels, and names within an entry of `starts`.
using StartsColumns = std::vector<std::pair<const char*, const char*>>;

const StartsColumns kMedianColumns{{"share converged", "share_converged"},
                                   {"steps", "steps.median"},
                                   {"loss", "loss.median"},
                                   {"held-out loss", "held_out.median"},
                                   {"untuned", "untuned.held_out.median"},
                                   {"at the best step", "best.held_out.median"},
                                   {"subspace error", "subspace_error.median"}};
const StartsColumns kGeneratedColumns{{"ends at t", "first.generated.t"},
                                      {"generated distance", "first.generated.distance"},
                                      {"held-out distance", "first.generated.held_out_distance"},
                                      {"memorised share", "first.memorized"},
                                      {"the same by chance", "first.memorized.chance"}};
constexpr const char* kMedianCaption =
    "Medians over the starts. Steps are given only if all converged.";
constexpr const char* kGeneratedCaption =
    "The distances are from the first start's generated points, and from held-out ones, to the\n"
    "nearest training point. The memorised shares are those of the same two sets.";

/// A row for each model and phase. The name of a whole spread gives its mean.
Table starts_table(const Json& starts, const std::string& caption,
                   std::initializer_list<StartsColumns> groups) {
  Table table{"starts", caption, {"model", "phase"}};
  for (const Json& saved : starts) {
    Json entry = without_lucky_steps(saved);
    if (required(entry, "first.tolerance") == 0) entry["share_converged"] = nullptr;
    table.rows.push_back({text(entry, "model"), text(entry, "phase")});
    for (const StartsColumns& group : groups) {
      for (const auto& [label, name] : group) {
        if (table.rows.size() == 1) table.columns.emplace_back(label);
        const Json& found = optional(entry, name);
        const Json& value = found.is_array() ? found[0] : found;  // a range gives its lower end
        table.rows.back().push_back(cell(has_value(value, "median") ? centre_of(value) : value));
      }
    }
  }
  table.drop_empty_columns();
  return table;
}

std::string starts_text(const Json& starts) {
  const auto any_has = [&](const char* name) {
    return std::ranges::any_of(starts, [&](const Json& entry) { return has_value(entry, name); });
  };
  std::string out = "\n" + starts_table(starts, kMedianCaption, {kMedianColumns}).ascii();
  std::string curves;
  for (const Json& entry : starts) {
    std::string curve;
    for (const Json& point : optional(entry, "first.held_out_curve"))
      curve += fmt::format("{}{}: {}", curve.empty() ? "" : "  ", text(point, "step"),
                           number_text(point, "value"));
    if (text(entry, "phase") == "fewshot" && !curve.empty())
      curves += row(text(entry, "model") + " fewshot", curve);
  }
  if (!curves.empty()) out += "\nHeld-out loss by step, first start\n" + curves;
  if (any_has("first.generated.distance") || any_has("first.memorized"))
    out += "\n" + starts_table(starts, kGeneratedCaption, {kGeneratedColumns}).ascii();
  if (!any_has("share_reached")) return out;
  const StartsColumns targets{{"excess loss", "excess"},
                              {"share at the target", "share_reached"},
                              {"steps to the target", "steps_to_target"}};
  return out + "\n" +
         starts_table(starts,
                      "Means with 95% intervals. Steps are given only if all reach the target.",
                      {targets})
             .ascii();
}

std::string train_summary(const Json& result) {
  std::string method = method_line(result, is_of_features(result) ? " in all" : " a step");
  if (std::string harm = harm_text(result); !harm.empty())
    method += harm.replace(harm.size() - 1, 1, "\n\n");
  std::string rows = field_rows(result, train_view().fields);
  for (const std::string phase : {"pretrain", "fewshot"}) {
    if (const Json& t = optional(result, phase + ".generated.t"); t.is_array())
      rows += row(phase + " samples", "end at t = " + number_text(t.at(0)));
  }
  const Json& starts = optional(result, "starts");
  if (starts.empty()) return method + rows;
  return method + "The first of " + counted(required(starts.at(0), "count"), "start") + "\n" +
         rows + starts_text(starts);
}

/// On held-out data where there is some, and over all starts.
std::string phase_finding(const Json& result, const std::string& name) {
  const Json& phase = required(result, name);
  const char* loss = has_value(phase, "held_out") ? "held_out" : "loss";
  const char* loss_name = has_value(phase, "held_out") ? "held-out loss" : "loss";
  for (const Json& entry : optional(result, "starts")) {
    if (text(entry, "model") != "good" || text(entry, "phase") != name ||
        required(entry, "count") == 1)
      continue;
    const std::string ending =
        is_of_features(result) && required(phase, "tolerance") == 0 && !has_value(result, "failure")
            ? "ran from"
            : fmt::format("converged in {:.0f} of",
                          number(entry, "share_converged") * number(entry, "count"));
    const Json& spread = required(entry, loss);
    return fmt::format("{} {} {} starts, and ended at a median {} of {}, from {} to {}.",
                       phase_title(name), ending, text(entry, "count"), loss_name,
                       shown(spread, "median"), shown(spread, "min"), shown(spread, "max"));
  }
  const char* ending = required(phase, "converged") == true
                           ? "converged"
                           : (text(phase, "stop") == "diverged" ? "diverged" : "stopped");
  return fmt::format("{} {} after {} steps, at a {} of {}.", phase_title(name), ending,
                     text(phase, "steps"), loss_name, shown(phase, loss));
}

std::string model_words(const std::string& model, const std::string& phase) {
  return (model.empty() ? "" : model + ", ") +
         (phase == "pretrain" ? "pretrained" : "after few-shot");
}

void fill_train(const SavedRun& run, Page& page) {
  Table phases{"phases",
               fmt::format("Each phase{} at its end. ± is one standard error.",
                           has_value(run.result, "starts") ? " of the first start" : ""),
               {"phase"}};
  if (is_of_features(run.result)) {
    phases.caption +=
        " The step of overfitting is where the held-out loss has risen 5% above its least.";
  }
  for (const Field& field : phase_fields("")) {
    if (!field.page.empty()) phases.columns.push_back(field.page);
  }
  std::vector<std::string> labels;
  for (const std::string name : {"pretrain", "fewshot"}) {
    const Json& phase = optional(run.result, name);
    if (phase.is_null()) continue;
    page.finding += (page.finding.empty() ? "" : " ") + phase_finding(run.result, name);
    add_curves(run, name, page);
    std::vector<Cell>& row = phases.rows.emplace_back(1, name);
    for (const Field& field : phase_fields(name)) {
      if (!field.page.empty()) row.push_back(cell(run.result, field.name));
    }
    if (has_value(phase, "generated") && !has_value(run.result, "starts"))
      labels.push_back(model_words("", name));
  }
  page.finding.insert(0, harm_text(run.result));
  page.add(std::move(phases));
  page.add(baselines_table(run.result));
  add_end_table(optional(run.result, "pretrain"), "pretrain-", " after pretraining", page);
  add_end_table(optional(run.result, "fewshot"), "fewshot-", " after few-shot training", page);

  const Json& starts = optional(run.result, "starts");
  for (const Json& entry : starts) {
    if (has_value(entry, "first.generated"))
      labels.push_back(model_words(text(entry, "model"), text(entry, "phase")));
  }
  const StartsColumns targets{{"excess loss", "excess.median"},
                              {"share at the target", "share_reached"},
                              {"steps to the target", "steps_to_target.median"}};
  page.add(starts_table(
      starts, kMedianCaption + (labels.empty() ? "" : std::string(" ") + kGeneratedCaption),
      {kMedianColumns, targets, kGeneratedColumns}));
  if (labels.empty()) return;
  add_samples(run, labels, page);
  const bool both =
      has_value(run.result, "pretrain.generated") && has_value(run.result, "fewshot.generated");
  add_samples_beside_data(run, both ? 1 : 0, std::ssize(labels), page);
}

}  // namespace

const View& train_view() {
  static const View view{
      .title = "Training",
      .fields = train_fields(),
      .summary = train_summary,
      .page = fill_train,
      .sweep_page = train_sweep,
      .sweep_point = [](Json point) { return over_starts(std::move(point), "good"); },
      .sweep_note = starts_note};
  return view;
}

}  // namespace warmstart::view
