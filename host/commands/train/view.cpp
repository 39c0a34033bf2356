// How `train` shows its results.
#include "host/commands/sample/command.hpp"
#include "host/commands/spectrum.hpp"
#include "host/commands/train/command.hpp"
#include "host/view/parts.hpp"
#include "host/view/terminal.hpp"

namespace warmstart::view {
namespace {

std::string ending_text(const Json& phase) {
  const std::map<std::string, std::string> reasons{{"tolerance", "converged"},
                                                   {"noise", "converged to the sampling noise"},
                                                   {"rounding", "converged to rounding"},
                                                   {"steps", "not converged"},
                                                   {"diverged", "diverged"},
                                                   {"callback", "stopped by the callback"}};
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
  const InSweeps error{
      .label = fewshot ? "subspace error" : "", .order = 4, .figure = "subspace-error"};
  Fields fields{
      {"steps", phase, "steps", steps, ending_text},
      {.name = "stop", .page = "stop"},
      {.name = "share_converged",
       .sweep = {.label = fewshot ? "share of starts that converge" : "", .order = 3}},
      {"loss", "  loss", "loss", loss("loss", 2, "-loss")},
      {"held_out", "  held-out loss", "held-out loss", loss("held-out loss", 1, "-held-out")},
      {"excess", "  excess loss", "excess loss", loss("excess loss", 2, "-excess"), excess_text},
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
      {"best.step", "  best at", "step of the least held-out loss"},
      {"memorization_step", "  overfitting from", "step of overfitting",
       loss("step of overfitting", 3, "-memorization")},
      {"memorized", "  memorised", "memorised share", loss("memorised share", 3, "-memorized"),
       memorized_text},
      {"same_mode", "  in the same mode", "share of pairs in the same mode"},
      {"smallest_at_start", "  smallest at first", "smallest eigenvalue at the start",
       loss("smallest eigenvalue at the start", 3, "-smallest-at-start")},
      {"smallest", "  smallest at last", "smallest eigenvalue at the end"},
      {"gradient_norm", "  gradient norm"},
      {"subspace_error", "  subspace error", "subspace error", error},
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

std::string entry_name(const Json& entry) {
  return text(entry, "model") + " " + text(entry, "phase");
}

std::string starts_text(const Json& starts) {
  constexpr const char* kLine = "{:<21}{:<11}{:<8}{:<11}{:<11}{}\n";
  std::string out = fmt::format("\nMedians over {}; steps only if all converged\n",
                                counted(required(starts[0], "count"), "start"));
  out += fmt::format(kLine, "", "converged", "steps", "loss", "held-out", "subspace error");
  std::string curves;
  std::string distances;
  std::string shares;
  for (const Json& entry : starts) {
    out += fmt::format(kLine, entry_name(entry),
                       required(entry, "first.tolerance") == 0
                           ? "-"
                           : fmt::format("{:.0f}%", 100 * number(entry, "share_converged")),
                       number_text(without_lucky_steps(entry), "steps.median"),
                       number_text(entry, "loss.median"), number_text(entry, "held_out.median"),
                       number_text(entry, "subspace_error.median"));
    const Json& first = required(entry, "first");
    if (required(entry, "phase") == "fewshot" && has_value(first, "held_out_curve")) {
      std::string curve;
      for (const Json& point : required(first, "held_out_curve")) {
        curve += fmt::format("{}{}: {}", curve.empty() ? "" : "  ", text(point, "step"),
                             number_text(point, "value"));
      }
      curves += row(entry_name(entry), curve);
    }
    if (has_value(first, "generated.distance")) {
      distances +=
          row(entry_name(entry),
              fmt::format("{} (held-out points: {})", number_text(first, "generated.distance"),
                          number_text(first, "generated.held_out_distance")));
    }
    if (has_value(first, "memorized")) shares += row(entry_name(entry), memorized_text(first));
  }
  if (!curves.empty()) out += "\nHeld-out loss by step, first start\n" + curves;
  if (!distances.empty())
    out += "\nDistance from a generated point to the nearest training point\n" + distances;
  if (!shares.empty()) out += "\nMemorised share of the first start's generated points\n" + shares;
  return out;
}

/// The means over the starts, for the phases that have a target.
std::string targets_text(const Json& starts) {
  const auto mean = [](const Json& spread) { return cell(centre_of(spread)).ascii(); };
  constexpr const char* kLine = "{:<21}{:<35} {:<9}{}\n";
  std::string out;
  for (const Json& entry : starts) {
    if (!has_value(entry, "share_reached")) continue;
    out += fmt::format(kLine, entry_name(entry), mean(required(entry, "excess")),
                       fmt::format("{:.0f}%", 100 * number(entry, "share_reached")),
                       mean(required(entry, "steps_to_target")));
  }
  if (out.empty()) return out;
  return "\nMeans over the starts, with 95% intervals; steps only if all reach the target\n" +
         fmt::format(kLine, "", "excess loss", "reached", "steps to the target") + out;
}

std::string train_summary(const Json& result) {
  const bool starts = has_value(result, "starts");
  return method_line(result, is_of_features(result) ? " in all" : " a step") +
         (starts ? "The first start\n" : "") + field_rows(result, train_view().fields) +
         (starts
              ? starts_text(required(result, "starts")) + targets_text(required(result, "starts"))
              : "");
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
  page.add(std::move(phases));
  add_end_table(optional(run.result, "pretrain"), "pretrain-", " after pretraining", page);
  add_end_table(optional(run.result, "fewshot"), "fewshot-", " after few-shot training", page);

  Table starts{
      "starts",
      "Medians over the starts. Steps are given only if all converged.",
      {"model", "phase", "share converged", "steps", "loss", "held-out loss", "subspace error",
       "excess loss", "share at the target", "steps to the target", "generated distance",
       "held-out distance", "memorised share", "the same by chance"}};
  for (const Json& saved : optional(run.result, "starts")) {
    const Json entry = without_lucky_steps(saved);
    std::vector<Cell>& row = starts.rows.emplace_back();
    for (const char* key :
         {"model", "phase", "share_converged", "steps.median", "loss.median", "held_out.median",
          "subspace_error.median", "excess.median", "share_reached", "steps_to_target.median",
          "first.generated.distance", "first.generated.held_out_distance", "first.memorized",
          "first.memorized.chance"})
      row.push_back(cell(entry, key));
    if (has_value(entry, "first.generated"))
      labels.push_back(model_words(text(entry, "model"), text(entry, "phase")));
  }
  if (!labels.empty()) {
    starts.caption +=
        " The distances are from the first start's generated points, and from held-out ones, to "
        "the nearest training point. The memorised shares are those of the same two sets.";
  }
  page.add(std::move(starts));
  if (!labels.empty()) add_samples(run, labels, page);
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
