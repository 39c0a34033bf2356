// The pages of `finetune`: simulation as points, and theory as lines.
#include "host/commands/finetune/centres.hpp"
#include "host/commands/finetune/command.hpp"
#include "host/commands/finetune/curve.hpp"
#include "host/view/sweep_page.hpp"
#include "host/view/terminal.hpp"

namespace warmstart::view {
namespace {

/// The terminal sets these side by side, in summary.cpp.
Fields finetune_fields() {
  const Companion theory{"closed form", "theory.risk", Mark::kDashed, 6, true};
  const Companion scratch{"from scratch", "scratch.risk", Mark::kMarkedLine, 1};
  const Companion bound{"Theorem 6.1", "theory.risk_bound", Mark::kDashed, 2};
  return {{.name = "simulated.risk",
           .page = "risk, simulated",
           .sweep = {.label = "risk",
                     .figure = "risk",
                     .columns = {"curve.simulated.risk.value"},
                     .companions = {theory, scratch, bound}}},
          {.name = "theory.risk",
           .page = "risk at the limit",
           .sweep = {.label = "risk at the limit",
                     .figure = "risk",
                     .columns = {"curve.theory.risk.value"},
                     .companions = {scratch, bound}}},
          {.name = "scratch.risk",
           .page = "risk from scratch",
           .sweep = {.label = "risk from scratch", .columns = {"curve.scratch.risk.value"}}},
          {.name = "simulated.test_error",
           .page = "test error",
           .sweep = {.label = "test error",
                     .order = -1,
                     .figure = "test-error",
                     .columns = {"curve.simulated.test_error.value"},
                     .companions = {{"from scratch", "scratch.test_error", Mark::kMarkedLine, 1}}}},
          {.name = "scratch.test_error",
           .page = "test error from scratch",
           .sweep = {.label = "test error from scratch",
                     .order = -1,
                     .columns = {"curve.scratch.test_error.value"}}},
          {.name = "simulated.accuracy",
           .page = "test accuracy",
           .sweep = {.label = "test accuracy",
                     .order = -1,
                     .figure = "accuracy",
                     .columns = {"curve.simulated.accuracy.value"},
                     .companions = {{"from scratch", "scratch.accuracy", Mark::kMarkedLine, 1}}}},
          {.name = "scratch.accuracy",
           .page = "test accuracy from scratch",
           .sweep = {.label = "test accuracy from scratch",
                     .order = -1,
                     .columns = {"curve.scratch.accuracy.value"}}},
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

/// A number that every run has, and a learning curve follows.
struct Measure {
  std::string name, noun, figure, table;
};

std::vector<Companion> runs_of(const Json& result, const std::string& name) {
  const bool relu = text(result, "network.kind") == "relu";
  // A linear network's theory and its run from scratch are both limits of the descent.
  std::vector<Companion> runs{{relu ? "fine-tuned" : "fine-tuned, after its steps",
                               "simulated." + name, relu ? Mark::kMarkedLine : Mark::kPoints, 0},
                              {"fine-tuned, at the limit", "theory." + name, Mark::kLine, 0},
                              {relu ? "from scratch" : "from scratch, at the limit",
                               "scratch." + name, Mark::kMarkedLine, 1}};
  if (name != "risk") return runs;
  runs.insert(runs.end(), {{"Theorem 4.2", "bounds.best", Mark::kDashed, 2},
                           {"Theorem 6.1", "theory.risk_bound", Mark::kDashed, 0},
                           {"Theorem 6.1, scratch", "scratch.risk_bound", Mark::kDashed, 1}});
  return runs;
}

void add_learning_curve(const Json& result, const Measure& measure, Page& page) {
  const Centres centres(at(result, "curve"), in_every_run(measure.name));
  Json curve = Json::array();
  for (const Json& point : at(result, "curve")) curve.push_back(centres.of(point));
  const std::string subject =
      fmt::format("The {} {} over {} with the same teachers", centres.word(), measure.noun,
                  counted(result.at("repeats"), "draw"));
  Plot plot{{"training samples n"}, {measure.noun}};
  Table table{measure.table, subject + ". Brackets are 95% intervals.", {"n"}};
  for (const Json& point : curve) table.rows.push_back({cell(point, "count")});
  for (const Companion& risk : runs_of(result, measure.name)) {
    Series& series = plot.series.emplace_back(Series{risk.label, risk.mark, risk.colour});
    table.columns.push_back(measure.name == "risk" ? risk.label : measure.noun + ", " + risk.label);
    for (std::size_t i = 0; i < curve.size(); ++i) {
      add_point(series, number(curve[i], "count"), curve[i], risk.name);
      table.rows[i].push_back(cell(curve[i], risk.name));
    }
  }
  if (plot.empty()) return;
  if (curve.size() > 1)
    page.add(
        measure.figure,
        fmt::format("{}, against n{}.{}", subject, plot.has_bands() ? ", with 95% intervals" : "",
                    plot.draws(Mark::kDashed) ? " Dashed lines are bounds." : ""),
        plot);
  page.add(std::move(table));
}

/// At the largest count: the centres over the repeats, or the one draw.
Json last_point(const Json& result, const Centres& centres) {
  return number(result, "repeats") > 1 ? centres.of(result.at("curve").back()) : result;
}

std::string draws_text(const Json& result, const Centres& centres) {
  if (!(number(result, "repeats") > 1)) return "on one draw";
  return fmt::format("as {}s over {} draws", centres.word(), text(result, "repeats"));
}

void add_depths(const Json& result, Page& page) {
  std::vector<std::string> names{"simulated.risk"};
  for (const auto& limit : at(result, "limits").items())
    names.push_back("limits." + limit.key() + ".risk");
  const Centres centres(at(result, "curve"), names);
  const Json last = last_point(result, centres);
  Plot plot{{"depth"},
            {"risk", Spacing::kLinear},
            {{"limit of the flow", Mark::kMarkedLine}, {"simulated", Mark::kPoints, 1}}};
  for (const auto& limit : at(result, "limits").items()) {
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
  const bool relu = text(run.result, "network.kind") == "relu";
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
  const bool labelled =
      !at(result, "simulated.test_error").is_null() || !at(result, "theory.test_error").is_null();
  const Centres centres(at(result, "curve"), in_every_run(labelled ? "test_error" : "risk"));
  const Json last = last_point(result, centres);
  const bool relu = text(result, "network.kind") == "relu";
  const bool simulated = !at(result, "simulated").is_null();
  const std::string start = fmt::format("With n = {}, and {}, fine-tuning reaches ",
                                        text(result, "count"), draws_text(result, centres));
  const auto scores = [&](const std::string& run) {
    const std::string accuracy = shown(last, run + ".accuracy");
    return shown(last, run + ".test_error") +
           (accuracy.empty() ? "" : " and an accuracy of " + accuracy);
  };
  if (const std::string tuned = scores(relu ? "simulated" : "theory"); !tuned.empty()) {
    const std::string scratch = scores("scratch");
    return fmt::format("{}a test error of {}{}{}.", start, tuned, relu ? "" : " at its limit",
                       scratch.empty() ? "" : ", against " + scratch + " from scratch");
  }
  const std::string risk = shown(last, relu ? "simulated.risk" : "theory.risk");
  if (risk.empty())
    return start + "a training loss of " +
           shown(last, simulated ? "simulated.loss" : "theory.loss") + ".";
  const std::string scratch = shown(last, "scratch.risk");
  return fmt::format("{}a risk of {}{}{}.{}", start, risk, relu ? "" : " at its limit",
                     scratch.empty() ? "" : ", against " + scratch + " from scratch",
                     relu || !simulated ? ""
                                        : fmt::format(" After {} steps its risk is {}.",
                                                      text(result, "simulated.steps"),
                                                      shown(last, "simulated.risk")));
}

void fill_pairs(const Json& result, Page& page) {
  const Json& tables = result.at("tables");
  const Json& names = at(tables.at(0), "r_squared");
  Table table{"pairs",
              "Squared correlation with the risk across pairs of tasks. ± is one standard error.",
              {"cutoff", "n"}};
  Plot plot{
      {"training samples n"}, {"squared correlation with the risk", Spacing::kLinear}, {}, true};
  for (const auto& name : names.items()) {
    table.columns.push_back(name.key());
    Series& series = plot.series.emplace_back(
        Series{name.key(), Mark::kMarkedLine, static_cast<int>(plot.series.size())});
    for (const Json& entry : tables) {
      if (at(entry, "cutoff") == at(tables[0], "cutoff"))
        add_point(series, number(entry, "count"), entry, "r_squared." + name.key());
    }
  }
  table.columns.emplace_back("share beating scratch");
  for (const Json& entry : tables) {
    std::vector<Cell>& row =
        table.rows.emplace_back(std::vector{cell(entry, "cutoff"), cell(entry, "count")});
    for (const auto& name : names.items()) row.push_back(cell(entry, "r_squared." + name.key()));
    row.push_back(cell(entry, "beats_scratch"));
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
  page.add(std::move(table));
}

void fill_finetune(const SavedRun& run, Page& page) {
  const Json& result = run.result;
  if (result.contains("tables")) return fill_pairs(result, page);
  page.finding = finetune_finding(result);
  add_learning_curve(result, {"accuracy", "test accuracy", "accuracy", "curve-accuracy"}, page);
  add_learning_curve(result, {"test_error", "test error", "test-error", "curve-test-error"}, page);
  add_learning_curve(result, {"risk", "risk", "risk", "curve"}, page);
  add_depths(result, page);
  add_descent(run, page);
  Table summary = summary_table(result, finetune_view().fields);
  summary.caption =
      fmt::format("The first draw, at n = {}. ± is one standard error.", text(result, "count"));
  page.add(std::move(summary));
}

void add_learning_curves(const SweepPage& sweep, const Json& points, const std::string& noun,
                         Page& page) {
  Plot plot{{"training samples n"}, {"risk"}};
  const std::vector<std::size_t> chosen = SweepPage::few_of(points.size());
  for (const std::size_t i : chosen) {
    if (at(points[i], "curve").size() < 2) continue;
    Series simulated{sweep.settings(i, 0, &SweptKey::words), Mark::kMarkedLine,
                     static_cast<int>(plot.series.size() / 2)};
    Series theory{i == chosen.back() ? "closed form" : "", Mark::kDashed, 6};
    for (const Json& point : points[i]["curve"]) {
      add_point(simulated, number(point, "count"), point, "simulated.risk");
      theory.add(number(point, "count"), number(point, "theory.risk.value"));
    }
    plot.series.insert(plot.series.end(), {simulated, theory});
  }
  page.add("learning-curves" + sweep.suffix,
           fmt::format("The {} against n{}. The other figures are at the largest n.", noun,
                       plot.has_bands() ? ", with 95% intervals" : ""),
           plot);
}

/// A point's centres over its draws, at the largest count.
const Json& curve_part(const Json& point, const std::string& /*name*/) {
  return point.contains("curve") && number(point, "repeats") > 1 ? point.at("curve").back() : point;
}

/// One choice for all the points of a sweep.
Centres sweep_centres(const Json& points) {
  std::vector<std::string> names = in_every_run("risk");
  for (const std::string& name : in_every_run("test_error")) names.push_back(name);
  Json entries = Json::array();
  for (const Json& point : points) {
    for (const Json& entry : at(point, "curve")) entries.push_back(entry);
  }
  return {entries, names};
}

/// A point as a sweep draws it. The figures of a single draw get the held-out rows' intervals.
Json with_intervals(Json point, const Centres& centres) {
  if (point.contains("curve")) {
    for (Json& entry : point["curve"]) entry = centres.of(std::move(entry));
  }
  for (const char* measure : {"risk", "test_error", "accuracy"}) {
    for (const std::string& name : in_every_run(measure)) {
      if (!at(point, name + "_stderr").is_number()) continue;
      make_at(point, name) =
          to_json(finetune::interval_over_rows(number(point, name), quantity_of(point, name)));
    }
  }
  return point;
}

/// Absent if rare draws carry it.
std::optional<Interval> mean_over_seeds(const Json& point, const std::string& name,
                                        const std::vector<double>& values) {
  finetune::Draws draws;
  for (const double value : values) draws.add(value);
  const Interval mean = draws.mean_interval(quantity_of(point, name));
  return mean.high ? std::optional(mean) : std::nullopt;
}

/// With `network`, the figures say which kind they are of, and how its `risk` is measured.
void risk_sweep(const Json& results, const Keys& keys, Page& page, const std::string& network = "",
                const std::string& risk = "", const std::string& suffix = "") {
  const Centres centres = sweep_centres(results);
  Json points = Json::array();
  for (const Json& result : results) points.push_back(with_intervals(result, centres));
  SweepPage sweep(points, keys, finetune_view().fields, page, curve_part);
  const bool repeated =
      std::ranges::any_of(points, [](const Json& point) { return number(point, "repeats") > 1; });
  sweep.spread =
      repeated ? fmt::format("are 95% intervals of the {} over a point's repeats", centres.word())
               : "are 95% intervals over the held-out inputs, for one draw of the sample";
  sweep.mean_of = mean_over_seeds;
  const std::string note = network.empty() ? "" : fmt::format(" of {} ({})", network, risk);
  sweep.suffix = suffix;
  if (!network.empty()) sweep.table_caption += " of " + network;
  for (Field& field : sweep.fields) {
    if (centres.medians) field.sweep.label.insert(0, "median ");
    if (field.name.ends_with(".risk")) field.sweep.noun = field.sweep.label + note;
    if (field.name == "theory.risk" && sweep.has("simulated.risk")) field.sweep.figure = "";
  }
  sweep.fill_ranked();
  add_learning_curves(sweep, points, (centres.medians ? "median risk" : "mean risk") + note, page);
}

bool is_relu(const Json& point) { return text(point, "network.kind") == "relu"; }

/// The two kinds measure their risks differently, so they share no ranking and no axis.
bool mixes_kinds(const Json& points) {
  return std::ranges::any_of(points, is_relu) && std::ranges::any_of(points, [](const Json& point) {
           return point.contains("network") && !is_relu(point);
         });
}

void finetune_sweep(const Json& points, const Keys& keys, Page& page) {
  if (!mixes_kinds(points)) return risk_sweep(points, keys, page);
  std::array<Json, 2> kinds;
  for (const Json& point : points) kinds[is_relu(point) ? 1 : 0].push_back(point);
  risk_sweep(kinds[0], keys, page, "a linear network", "mean squared error");
  const std::string first = page.finding;
  risk_sweep(kinds[1], keys, page, "a ReLU network", "absolute error, clipped at 1", "-relu");
  page.finding = first + " " + page.finding + " The two risks do not compare.";
}

std::string risks_note(const Json& points) {
  std::string note;
  if (sweep_centres(points).medians)
    note =
        "\nRare draws carry some of these means, so the report has medians, and sweep.csv both.\n";
  if (!mixes_kinds(points)) return note;
  return note +
         "\nThe risks do not compare: ReLU's is the mean of min(|f - y|, 1), and a linear "
         "network's the mean squared error.\n";
}

}  // namespace

const View& finetune_view() {
  static const View view{.title = "Fine-tuning",
                         .fields = finetune_fields(),
                         .summary = finetune_summary,
                         .page = fill_finetune,
                         .sweep_page = finetune_sweep,
                         .sweep_note = risks_note,
                         .samples_are = "held-out inputs"};
  return view;
}

}  // namespace warmstart::view
