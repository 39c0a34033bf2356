// A phase's last model beside its untuned one and its best.
#include "host/commands/train/command.hpp"
#include "host/view/parts.hpp"
#include "host/view/terminal.hpp"

namespace warmstart::view {
namespace {

/// The loss by which a phase is judged: its name, and its label.
std::pair<std::string, std::string> judged_by(const Json& phase) {
  if (has_value(phase, "excess")) return {"excess", "excess loss"};
  if (has_value(phase, "held_out")) return {"held_out", "held-out loss"};
  return {"loss", "loss"};
}

std::string baseline_text(const Json& phase, const std::string& baseline) {
  const auto [name, label] = judged_by(phase);
  const Json& loss = optional(phase, baseline + "." + name);
  return loss.is_null() ? "" : label + " " + cell(loss).ascii();
}

}  // namespace

std::string untuned_text(const Json& phase) { return baseline_text(phase, "untuned"); }

std::string best_text(const Json& phase) {
  const Json& step = required(phase, "best.step");
  if (required(phase, "stop") == "best") return "";
  if (step == required(phase, "steps")) return "the last step";
  return "step " + text(step) + (step == 0 ? "" : ", " + baseline_text(phase, "best"));
}

std::string harm_text(const Json& result) {
  const Json phases = over_starts(result, "good");
  std::string out;
  for (const std::string name : {"pretrain", "fewshot"}) {
    const Json& summed = optional(phases, name);
    std::string where;
    for (const Json& entry : optional(result, "starts")) {
      const double share = number(optional(entry, "share_worse"));
      if (text(entry, "model") == "good" && text(entry, "phase") == name && share > 0)
        where = fmt::format(" in {:.0f} of {}", share * number(entry, "count"),
                            counted(required(entry, "count"), "start"));
    }
    if (where.empty() && optional(summed, "worse") != true) continue;
    const auto [loss, label] = judged_by(summed);
    const auto figure = [&](const std::string& path) {
      return Cell::number(number(summed, path + ".value"), 3).ascii();
    };
    out += fmt::format("{} made the model worse{}: its {}{} went from {} to {}", phase_title(name),
                       where, where.empty() ? "" : "mean ", label, figure("untuned." + loss),
                       figure(loss));
    if (has_value(summed, "best." + loss))
      out += ", and was " + figure("best." + loss) + " at the best step";
    out += ". ";
  }
  return out;
}

Table baselines_table(const Json& result) {
  const Json summed = over_starts(result, "good");
  Table table{
      "baselines",
      std::string("The model at the start of each phase, at its best step and at its end. ") +
          (has_value(result, "starts") ? "These are means over the starts, with 95% intervals."
                                       : "± is one standard error."),
      {"phase", "model", "step", "loss", "held-out loss", "excess loss"}};
  for (const std::string name : {"pretrain", "fewshot"}) {
    const Json& phase = optional(summed, name);
    if (!has_value(phase, "untuned.loss")) continue;
    const auto add = [&](const char* label, const Json& losses, const Cell& step) {
      table.rows.push_back({name, label, step, cell(losses, "loss"), cell(losses, "held_out"),
                            has_value(phase, "excess") ? cell(losses, "excess") : Cell("")});
    };
    add("untuned", phase["untuned"], Cell::number(0));
    if (has_value(phase, "best.step")) add("best", phase["best"], cell(phase, "best.step"));
    add("last", phase, cell(phase, "steps"));
  }
  table.drop_empty_columns();
  return table;
}

}  // namespace warmstart::view
