// The page of a sweep of `finetune`.
#include "host/commands/finetune/command.hpp"
#include "host/finetune/curve.hpp"
#include "host/view/sweep_page.hpp"

namespace warmstart::view {
namespace {

void add_learning_curves(const SweepPage& sweep, const Json& points, const std::string& noun,
                         Page& page) {
  Plot plot{{"training samples n"}, {"risk"}};
  const std::vector<std::size_t> chosen = SweepPage::few_of(points.size());
  for (const std::size_t i : chosen) {
    const Json& curve = optional(points[i], "curve");
    if (curve.size() < 2) continue;
    Series simulated{sweep.settings(i, 0, &SweptKey::words), Mark::kMarkedLine,
                     static_cast<int>(plot.series.size() / 2)};
    Series theory{i == chosen.back() ? "closed form" : "", Mark::kDashed, 6};
    for (const Json& point : curve) {
      add_point(simulated, number(point, "count"), point, "simulated.risk");
      theory.add(number(point, "count"), number(optional(point, "theory.risk.value")));
    }
    plot.series.insert(plot.series.end(), {simulated, theory});
  }
  page.add("learning-curves" + sweep.suffix,
           fmt::format("The {} against n{}. The other figures are at the largest n.", noun,
                       plot.has_bands() ? ", with 95% intervals" : ""),
           plot);
}

/// One choice for all the points of a sweep.
Centres sweep_centres(const Json& points) {
  Json entries = Json::array();
  for (const Json& point : points) {
    for (const Json& entry : optional(point, "curve")) entries.push_back(entry);
  }
  return {entries, in_every_run({"risk", "test_error"})};
}

Support support_in(const Json& point, const std::string& name) {
  return finetune::support_of(name,
                              [&](const auto& other) { return number(optional(point, other)); });
}

/// A point as a sweep draws it. The figures of a single draw get the held-out rows' intervals.
Json with_intervals(Json point, const Centres& centres) {
  if (point.contains("curve")) point["curve"] = centres.of(point["curve"]);
  for (const std::string& name : in_every_run({"risk", "test_error", "accuracy"})) {
    if (!optional(point, name + "_stderr").is_number()) continue;
    make_at(point, name) =
        to_json(interval_over_rows(number(point, name), support_in(point, name)));
  }
  return point;
}

/// With `network`, the figures say which kind they are of, and how its `risk` is measured.
void risk_sweep(const Json& results, const Keys& keys, Page& page, const std::string& network = "",
                const std::string& risk = "", const std::string& suffix = "") {
  const Centres centres = sweep_centres(results);
  Json points = Json::array();
  for (const Json& result : results) points.push_back(with_intervals(result, centres));
  SweepPage sweep(points, keys, finetune_view().fields, page, last_point);
  sweep.spread =
      std::ranges::any_of(points, is_repeated)
          ? fmt::format("are 95% intervals of the {} over a point's repeats", centres.word())
          : "are 95% intervals over the held-out inputs, for one draw of the sample";
  sweep.support_of = support_in;
  sweep.own_data = std::ranges::any_of(points, is_repeated);
  sweep.compared = sweep.fields.empty() ? "" : sweep.fields[0].name;
  const std::string note = network.empty() ? "" : fmt::format(" of {} ({})", network, risk);
  sweep.suffix = suffix;
  if (!network.empty()) sweep.table_caption += " of " + network;
  for (Field& field : sweep.fields) {
    if (centres.medians) field.sweep.label.insert(0, "median ");
    field.sweep.is_error = field.name.ends_with(".risk") && !field.name.starts_with("untuned");
    if (field.name.ends_with(".risk")) field.sweep.noun = field.sweep.label + note;
    if (field.name == "theory.risk" && sweep.has("simulated.risk")) field.sweep.figure = "";
  }
  sweep.fill_ranked();
  add_learning_curves(sweep, points, centres.word() + (" risk" + note), page);
}

/// The two kinds measure their risks differently, so they share no ranking and no axis.
bool mixes_kinds(const Json& points) {
  const auto linear = [](const Json& point) {
    return point.contains("network") && !is_relu(point);
  };
  return std::ranges::any_of(points, is_relu) && std::ranges::any_of(points, linear);
}

}  // namespace

void finetune_sweep(const Json& points, const Keys& keys, Page& page) {
  if (!mixes_kinds(points)) return risk_sweep(points, keys, page);
  std::array<Json, 2> kinds;
  for (const Json& point : points) kinds[is_relu(point) ? 1 : 0].push_back(point);
  risk_sweep(kinds[0], keys, page, "a linear network", "mean squared error");
  const std::string first = page.finding;
  risk_sweep(kinds[1], keys, page, "a ReLU network", "absolute error, clipped at 1", "-relu");
  page.finding = first + " " + page.finding + " The two risks do not compare.";
}

std::string finetune_sweep_note(const Json& points) {
  std::string note;
  if (sweep_centres(points).medians)
    note = "\nRare draws carry some means, so the report has medians, and sweep.csv both.\n";
  if (!mixes_kinds(points)) return note;
  return note +
         "\nThe risks do not compare: ReLU's is the mean of min(|f - y|, 1), and a linear "
         "network's the mean squared error.\n";
}

}  // namespace warmstart::view
