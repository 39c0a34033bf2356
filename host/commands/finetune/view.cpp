// The pages of `finetune`: simulation as points, and theory as lines.
#include "host/view/parts.hpp"

namespace warmstart::view {
namespace {

struct Shown {
  std::string label;
  std::string name;
  Mark mark;
  int colour;
};

std::vector<Shown> risks_of(const Json& result) {
  const bool relu = text(result, "network.kind") == "relu";
  // A linear network's theory and its run from scratch are both limits of the descent.
  return {
      {relu ? "fine-tuned" : "fine-tuned, after its steps", "simulated.risk",
       relu ? Mark::kMarkedLine : Mark::kPoints, 0},
      {"fine-tuned, at the limit", "theory.risk", Mark::kLine, 0},
      {relu ? "from scratch" : "from scratch, at the limit", "scratch.risk", Mark::kMarkedLine, 1},
      {"Theorem 4.2", "bounds.best", Mark::kDashed, 2},
      {"Theorem 6.1", "theory.risk_bound", Mark::kDashed, 0},
      {"Theorem 6.1, scratch", "scratch.risk_bound", Mark::kDashed, 1}};
}

void add_learning_curve(const Json& result, Page& page) {
  const Json& curve = at(result, "curve");
  Plot plot{{"training samples n"}, {"risk"}};
  Table table{"curve",
              fmt::format("Means over {} draws. ± is one standard error.", text(result, "repeats")),
              {"n"}};
  for (const Json& point : curve) table.rows.push_back({cell(point, "count")});
  for (const Shown& risk : risks_of(result)) {
    Series& series = plot.series.emplace_back(Series{risk.label, risk.mark, risk.colour});
    table.columns.push_back(risk.label);
    for (std::size_t i = 0; i < curve.size(); ++i) {
      add_point(series, number(curve[i], "count"), curve[i], risk.name);
      table.rows[i].push_back(cell(curve[i], risk.name));
    }
  }
  if (curve.size() > 1)
    page.add("risk",
             fmt::format("The risk against n{}.{}",
                         plot.has_bands() ? ", with 95% intervals over the draws" : "",
                         plot.draws(Mark::kDashed) ? " Dashed lines are bounds." : ""),
             plot);
  page.add(std::move(table));
}

void add_depths(const Json& result, const Json& last, Page& page) {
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
           fmt::format("The risk against depth at n = {}, with every layer free.",
                       text(result, "count")),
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
std::string finetune_finding(const Json& result, const Json& last) {
  const bool relu = text(result, "network.kind") == "relu";
  const bool simulated = !at(result, "simulated").is_null();
  const std::string start = fmt::format("With n = {}, fine-tuning reaches ", text(result, "count"));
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
        "Across {} pairs of tasks at n = {}, the risk follows {} most closely, with a squared "
        "correlation of {}.",
        text(tables[0], "pairs"), text(tables[0], "count"), best.key(), shown(*best));
  }
  page.add("pairs",
           fmt::format("How well each bound ranks the pairs at cutoff {}, with 95% intervals.",
                       shown(tables[0], "cutoff")),
           plot);
  page.add(std::move(table));
}

}  // namespace

void fill_finetune(const SavedRun& run, Page& page) {
  const Json& result = run.result;
  if (result.contains("tables")) return fill_pairs(result, page);
  const Json& last = at(result, "curve").empty() ? result : result.at("curve").back();
  page.finding = finetune_finding(result, last);
  add_learning_curve(result, page);
  add_depths(result, last, page);
  add_descent(run, page);
  Table summary =
      summary_table(result, {{"risk, simulated", "simulated.risk"},
                             {"risk at the limit", "theory.risk"},
                             {"risk from scratch", "scratch.risk"},
                             {"gain over scratch", "scratch.gain"},
                             {"bound of Theorem 4.2", "bounds.best"},
                             {"bound of Theorem 5.4, corrected", "bounds.corrected"},
                             {"leading term of Theorem 6.1", "theory.risk_bound"},
                             {"training loss", "simulated.loss"},
                             {"residual, simulated", "simulated.residual"},
                             {"residual, theory", "theory.residual"},
                             {"movement of the weights", "movement.total"},
                             {"its bound", "movement.total_bound"},
                             {"distance of the kernel from its limit", "kernel.end_gap"},
                             {"steps", "simulated.steps"},
                             {"step size", "simulated.step_size"}});
  summary.caption =
      fmt::format("The first draw, at n = {}. ± is one standard error.", text(result, "count"));
  page.add(std::move(summary));
}

}  // namespace warmstart::view
