// The pages of `finetune`: simulation as points, and theory as lines.
#include "host/commands/finetune/command.hpp"
#include "host/view/exponent.hpp"

namespace warmstart::view {
namespace {

/// A sweep tabulates the figure's mean over the repeats, and draws it if it has a `figure`.
Field swept_field(const std::string& name, const std::string& label, int order,
                  const std::string& figure = "", const std::vector<Companion>& companions = {}) {
  return {.name = name,
          .page = name == "simulated.risk" ? "risk, simulated" : label,
          .sweep = {label, order, figure, {"curve." + name + ".value"}, companions}};
}

/// The terminal sets these side by side, in summary.cpp.
Fields finetune_fields() {
  const Companion theory{"closed form", "theory.risk", Mark::kDashed, 6, true};
  const Companion bound{"Theorem 6.1", "theory.risk_bound", Mark::kDashed, 2};
  const auto scratch = [](const std::string& measure) {
    return Companion{"from scratch", "scratch." + measure, Mark::kMarkedLine, 1};
  };
  return {
      swept_field("simulated.risk", "risk", 0, "risk", {theory, scratch("risk"), bound}),
      swept_field("theory.risk", "risk at the limit", 0, "risk", {scratch("risk"), bound}),
      swept_field("scratch.risk", "risk from scratch", 0),
      swept_field("untuned.risk", "risk untuned", 0),
      swept_field("ridge.risk", "risk of the ridge", 0),
      {.name = "ridge.penalty", .page = "penalty of the ridge"},
      swept_field("simulated.test_error", "test error", -1, "test-error", {scratch("test_error")}),
      swept_field("scratch.test_error", "test error from scratch", -1),
      swept_field("untuned.test_error", "test error untuned", -1),
      swept_field("ridge.test_error", "test error of the ridge", -1),
      swept_field("simulated.accuracy", "test accuracy", -1, "accuracy", {scratch("accuracy")}),
      swept_field("scratch.accuracy", "test accuracy from scratch", -1),
      {.name = "scratch.gain", .page = "gain over scratch"},
      {.name = "bounds.best", .page = "bound of Theorem 4.2"},
      {.name = "bounds.corrected", .page = "bound of Theorem 5.4, corrected"},
      {.name = "theory.risk_bound", .page = "leading term of Theorem 6.1"},
      {.name = "simulated.loss", .page = "training loss"},
      {.name = "simulated.residual", .page = "residual, simulated"},
      {.name = "theory.residual", .page = "residual, theory"},
      {.name = "movement.total", .page = "movement of the weights"},
      {.name = "movement.total_bound", .page = "its bound at infinite width"},
      {.name = "kernel.end_gap", .page = "distance of the kernel from its limit"},
      {.name = "cutoff.source", .page = "cutoff of the source's fit"},
      {.name = "cutoff.target", .page = "cutoff of the target's fit"},
      {.name = "simulated.steps", .page = "steps"},
      {.name = "simulated.step_size", .page = "step size"}};
}

std::vector<Companion> runs_of(bool relu, const std::string& name) {
  // A linear network's theory and its run from scratch are both limits of the descent.
  std::vector<Companion> runs{{relu ? "fine-tuned" : "fine-tuned, after its steps",
                               "simulated." + name, relu ? Mark::kMarkedLine : Mark::kPoints, 0},
                              {"fine-tuned, at the limit", "theory." + name, Mark::kLine, 0},
                              {relu ? "from scratch" : "from scratch, at the limit",
                               "scratch." + name, Mark::kMarkedLine, 1},
                              {"untuned", "untuned." + name, Mark::kLine, 6},
                              {"ridge towards the source", "ridge." + name, Mark::kMarkedLine, 3}};
  if (name != "risk") return runs;
  runs.insert(runs.end(), {{"Theorem 4.2", "bounds.best", Mark::kDashed, 2},
                           {"Theorem 6.1", "theory.risk_bound", Mark::kDashed, 0},
                           {"Theorem 6.1, scratch", "scratch.risk_bound", Mark::kDashed, 1}});
  return runs;
}

void add_learning_curve(const Json& result, const std::string& name, const std::string& noun,
                        const std::string& figure, Table& exponents, Page& page) {
  const Centres centres(optional(result, "curve"), in_every_run({name}));
  const Json curve = centres.of(optional(result, "curve"));
  const std::string subject =
      fmt::format("The {} {} over {} with the same teachers", centres.word(), noun,
                  counted(required(result, "repeats"), "draw"));
  Plot plot{{"training samples n"}, {noun}};
  Table table{
      name == "risk" ? "curve" : "curve-" + figure, subject + ". Brackets are 95% intervals.", {}};
  add_column(table, "n", curve, "count");
  for (const Companion& run : runs_of(is_relu(result), name)) {
    add_column(table, name == "risk" ? run.label : noun + ", " + run.label, curve, run.name);
    Series& series = plot.series.emplace_back(Series{run.label, run.mark, run.colour});
    for (const Json& point : curve) add_point(series, number(point, "count"), point, run.name);
    if (name != "accuracy" && run.mark != Mark::kDashed && !run.name.starts_with("untuned"))
      add_exponent(exponents, noun + ", " + run.label, series, is_repeated(result));
  }
  if (plot.empty()) return;
  if (curve.size() > 1)
    page.add(
        figure,
        fmt::format("{}, against n{}.{}", subject, plot.has_bands() ? ", with 95% intervals" : "",
                    plot.draws(Mark::kDashed) ? " Dashed lines are bounds." : ""),
        plot);
  page.add(std::move(table));
}

std::string draws_text(const Json& result, const Centres& centres) {
  if (!is_repeated(result)) return "on one draw";
  return fmt::format("as {}s over {} draws", centres.word(), text(result, "repeats"));
}

void add_depths(const Json& result, Page& page) {
  std::vector<std::string> names{"simulated.risk"};
  const Json& limits = optional(result, "limits");
  for (const auto& limit : limits.items()) names.push_back("limits." + limit.key() + ".risk");
  const Centres centres(optional(result, "curve"), names);
  const Json last = centres.of(last_point(result));
  Plot plot{{"depth"},
            {"risk", Spacing::kLinear},
            {{"limit of the flow", Mark::kMarkedLine}, {"simulated", Mark::kPoints, 1}}};
  for (const auto& limit : limits.items()) {
    const auto x = static_cast<double>(plot.x.names.size());
    plot.x.names.push_back(limit.key() == "inf" ? "∞" : limit.key());
    add_point(plot.series[0], x, last, "limits." + limit.key() + ".risk");
    if (limit.key() == text(result, "network.depth") && number(result, "network.frozen") == 0)
      add_point(plot.series[1], x, last, "simulated.risk");
  }
  page.add("depth",
           fmt::format("The risk against depth at n = {}, with every layer free, {}.",
                       text(result, "count"), draws_text(result, centres)),
           plot);
}

void add_descent(const SavedRun& run, Page& page) {
  const bool relu = is_relu(run.result);
  Plot plot{{"step", Spacing::kLinear}, {relu ? "norm of the residual" : "risk"}};
  if (relu) {
    plot.series = {{"fine-tuning"},
                   {"from scratch", Mark::kLine, 1},
                   {"forecast from the kernel", Mark::kDashed, 6},
                   {"", Mark::kDashed, 6}};
  } else {
    plot.x = {"step", Spacing::kSymlog, {}, 1};
    plot.series = {{"descent"}, {"its limit", Mark::kDashed, 6}};
  }
  Plot loss{{"step", Spacing::kLinear}, {"training loss"}, {{}}};
  Row::for_each(run, "history.csv", [&](const Row& row) {
    const double step = row.number("step");
    const int scratch = row.text("run") == "scratch" ? 1 : 0;
    plot.series[scratch].add(step, row.number(relu ? "residual" : "risk"));
    plot.series[relu ? 2 + scratch : 1].add(
        step, relu ? row.number("predicted") : number(run.result, "theory.risk"));
    loss.series[0].add(step, row.number("loss"));
  });
  page.add("descent",
           fmt::format("Gradient descent on the first draw, at n = {}.", text(run.result, "count")),
           plot.empty() ? loss : plot);
}

/// Sets limit against limit, or one run against another of as many steps.
std::string finetune_finding(const Json& result) {
  const bool relu = is_relu(result);
  const std::string tuned = relu ? "simulated" : "theory";
  const bool labelled = has_value(result, tuned + ".test_error");
  const std::string measure = labelled ? "test_error" : "risk";
  const Centres centres(optional(result, "curve"), in_every_run({measure}));
  const Json last = centres.of(last_point(result));
  const auto scores = [&](const std::string& run) {
    const std::string accuracy = shown(last, run + ".accuracy");
    return shown(last, run + "." + measure) +
           (accuracy.empty() ? "" : " and an accuracy of " + accuracy);
  };
  const std::string noun = labelled ? "test error of " : "risk of ";
  std::string untuned = scores("untuned").empty()
                            ? ""
                            : "The untuned network has a " + noun + scores("untuned") + ".";
  if (required(result, "count") == 0) return untuned;
  const bool simulated = has_value(result, "simulated");
  const std::string loss = shown(last, simulated ? "simulated.loss" : "theory.loss");
  std::string out = fmt::format("With n = {}, and {}, fine-tuning reaches a ",
                                text(result, "count"), draws_text(result, centres));
  if (scores(tuned).empty()) return out + "training loss of " + loss + ".";
  out += noun + scores(tuned) + (relu ? "" : " at its limit");
  out += scores("scratch").empty() ? "." : ", against " + scores("scratch") + " from scratch.";
  if (!labelled && !relu && simulated)
    out += fmt::format(" After {} steps its risk is {}.", text(result, "simulated.steps"),
                       scores("simulated"));
  return untuned.empty() ? out : out + " " + untuned;
}

void fill_pairs(const Json& result, Page& page) {
  const Json& tables = required(result, "tables");
  const Json& names = required(tables.at(0), "r_squared");
  Plot plot{
      {"training samples n"}, {"squared correlation with the risk", Spacing::kLinear}, {}, true};
  for (const auto& name : names.items()) {
    Series& series = plot.series.emplace_back(
        Series{name.key(), Mark::kMarkedLine, static_cast<int>(plot.series.size())});
    for (const Json& entry : tables) {
      if (number(entry, "cutoff") == number(tables[0], "cutoff"))
        add_point(series, number(entry, "count"), entry, "r_squared." + name.key());
    }
  }
  const auto best = std::max_element(names.begin(), names.end(), [](const Json& a, const Json& b) {
    return number(a, "value") < number(b, "value");
  });
  if (best != names.end()) {
    page.finding = fmt::format(
        "Across {} pairs of tasks at n = {} and the cutoff {}, the risk follows {} most closely, "
        "with a squared correlation of {}.",
        text(tables[0], "pairs"), text(tables[0], "count"), shown(tables[0], "cutoff"), best.key(),
        shown(*best));
  }
  page.add("pairs",
           fmt::format("How well each bound ranks the pairs at cutoff {}{}.",
                       shown(tables[0], "cutoff"), plot.has_bands() ? ", with 95% intervals" : ""),
           plot);
  page.add(pairs_table(tables));
}

void fill_finetune(const SavedRun& run, Page& page) {
  const Json& result = run.result;
  if (result.contains("tables")) return fill_pairs(result, page);
  const std::string harm = finetune_harm(result);
  page.finding = harm + (harm.empty() ? "" : " ") + finetune_finding(result);
  Table exponents = exponent_table("exponents", is_repeated(result));
  add_learning_curve(result, "accuracy", "test accuracy", "accuracy", exponents, page);
  add_learning_curve(result, "test_error", "test error", "test-error", exponents, page);
  add_learning_curve(result, "risk", "risk", "risk", exponents, page);
  page.add(std::move(exponents));
  add_depths(result, page);
  add_descent(run, page);
  Table summary = summary_table(result, finetune_view().fields);
  summary.caption =
      fmt::format("The first draw, at n = {}. ± is one standard error.", text(result, "count"));
  page.add(std::move(summary));
}

}  // namespace

std::string finetune_harm(const Json& result) {
  const bool labelled = has_value(result, "untuned.test_error");
  const std::string measure = labelled ? "test_error" : "risk";
  const std::string tuned = (has_value(result, "simulated") ? "simulated." : "theory.") + measure;
  const Centres centres(optional(result, "curve"), in_every_run({measure}));
  const Json last = centres.of(last_point(result));
  Series both;
  for (const std::string& name : {"untuned." + measure, tuned}) add_point(both, 0, last, name);
  constexpr double kRounding = 1 + 1e-9;
  if (!(std::fmin(both.y[1], both.low[1]) > kRounding * std::fmax(both.y[0], both.high[0])) ||
      std::isnan(both.y[0] + both.y[1]))
    return "";
  return fmt::format("Fine-tuning made the network worse: {}, its {} went from {} to {}.",
                     draws_text(result, centres), labelled ? "test error" : "risk",
                     Cell::number(both.y[0], 3).ascii(), Cell::number(both.y[1], 3).ascii());
}

void add_column(Table& table, const std::string& label, const Json& entries,
                const std::string& name) {
  table.columns.push_back(label);
  table.rows.resize(entries.size());
  for (std::size_t i = 0; i < entries.size(); ++i) table.rows[i].push_back(cell(entries[i], name));
}

Table pairs_table(const Json& tables) {
  Table table{"pairs",
              "Squared correlation with the risk across pairs of tasks. ± is one standard error.",
              {}};
  add_column(table, "cutoff", tables, "cutoff");
  add_column(table, "n", tables, "count");
  for (const auto& bound : required(tables.at(0), "r_squared").items())
    add_column(table, bound.key(), tables, "r_squared." + bound.key());
  add_column(table, "share beating scratch", tables, "beats_scratch");
  return table;
}

std::vector<std::string> in_every_run(const std::vector<std::string>& measures) {
  std::vector<std::string> names;
  for (const std::string& measure : measures)
    names.insert(names.end(), {"simulated." + measure, "theory." + measure, "scratch." + measure});
  return names;
}

Centres::Centres(const Json& curve, const std::vector<std::string>& names) {
  for (const Json& point : curve) {
    for (const std::string& name : names) {
      const Json& figure = optional(point, name);
      medians = medians || (required(figure, "draws") > 1 && required(figure, "high").is_null() &&
                            has_value(figure, "median"));
    }
  }
}

Json Centres::of(Json part) const {
  if (part.contains("draws")) {
    const Json& centre = medians ? optional(part, "median") : part;
    if (required(centre, "value").is_null()) return nullptr;
    return {{"value", centre["value"]},
            {"low", required(centre, "low")},
            {"high", required(centre, "high")}};
  }
  if (part.is_structured()) {
    for (Json& inner : part) inner = of(std::move(inner));
  }
  return part;
}

const View& finetune_view() {
  static const View view{.title = "Fine-tuning",
                         .fields = finetune_fields(),
                         .summary = finetune_summary,
                         .page = fill_finetune,
                         .sweep_page = finetune_sweep,
                         .sweep_note = finetune_sweep_note,
                         .samples_are = "held-out inputs"};
  return view;
}

}  // namespace warmstart::view
