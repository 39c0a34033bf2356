// The figures of a phase's history.
#include <cmath>
#include "host/commands/train/command.hpp"
#include "host/numerics/statistics.hpp"
#include "host/view/parts.hpp"

namespace warmstart::view {
namespace {

/// The rate holds late in a run, so the line passes through the last step that is clear of the
/// noise.
Series predicted_rate(const Series& gradient, double noise, double rate) {
  Series guide{fmt::format("predicted rate, {:.4g} a step", rate), Mark::kDashed, Series::kGuide};
  if (std::isnan(rate)) return guide;
  std::size_t last = 0;
  while (last + 1 < gradient.y.size() && gradient.y[last + 1] > 3 * noise) ++last;
  for (const double step : gradient.x)
    guide.add(step, gradient.y[last] * std::pow(rate, step - gradient.x[last]));
  return guide;
}

/// One column of history.csv for one model and phase, by start and then by step.
using Paths = std::vector<std::vector<double>>;

/// The median over the starts, in a band from the lowest to the highest. A start that has stopped
/// stays at its last value. `steps` has the step of each row.
Series over_paths(Series series, const Paths& paths, const std::vector<double>& steps) {
  std::size_t rows = 0;
  for (const auto& path : paths) rows = std::max(rows, path.size());
  for (std::size_t row = 0; row < rows; ++row) {
    const Vector values = Vector::NullaryExpr(std::ssize(paths), [&](Index start) {
      return paths[start][std::min(row, paths[start].size() - 1)];
    });
    if (values.allFinite())
      series.add(steps[row], median(values), values.minCoeff(), values.maxCoeff());
  }
  if (paths.size() == 1) series.low = series.high = {};
  return series;
}

/// The first start's eigenvalues by step: from spectrum.csv, or else just the `largest`.
void add_spectrum_curves(const SavedRun& run, const std::string& phase, const Series& largest,
                         const Series& limit, Page& page) {
  constexpr int kMostRanks = 6;
  std::map<std::string, Plot> plots;
  Row::for_each(run, "spectrum.csv", [&](const Row& row) {
    const double rank = row.number("rank");
    if (row.text("phase") != phase || row.number("start") != 0 || row.text("model") != "good" ||
        !(rank >= 1 && rank <= kMostRanks))
      return;
    const std::string end(row.text("end"));
    Plot& plot = plots
                     .try_emplace(end, Plot{{"step", Spacing::kLinear},
                                            {"eigenvalue", Spacing::kLinear},
                                            {},
                                            end == "lowest"})
                     .first->second;
    while (static_cast<double>(plot.series.size()) < rank) {
      const int place = static_cast<int>(plot.series.size());
      plot.series.push_back(
          {place == 0 ? end : fmt::format("number {}", place + 1), Mark::kMarkedLine, place});
    }
    plot.series[static_cast<int>(rank) - 1].add(row.number("step"), row.number("value"),
                                                row.number("low"), row.number("high"));
  });
  Plot& top = plots
                  .try_emplace(
                      "highest",
                      Plot{{"step", Spacing::kLinear}, {"eigenvalue", Spacing::kLinear}, {largest}})
                  .first->second;
  if (!top.empty()) top.series.push_back(limit);
  for (const char* end : {"lowest", "highest"}) {
    const Plot& plot = plots[end];
    page.add(phase + "-" + end,
             fmt::format("{}: the Hessian's {} eigenvalues{}{}.{}", phase_title(phase), end,
                         has_value(run.result, "starts") ? " for the first start" : "",
                         plot.has_bands() ? ", with 95% intervals" : "",
                         plot.draws(Mark::kDashed) ? " Steps are unstable above the dashed line, "
                                                     "which is 2/η for plain descent with step η."
                                                   : ""),
             plot);
  }
}

}  // namespace

std::string phase_title(const std::string& phase) {
  return phase == "pretrain" ? "Pretraining" : "Few-shot training";
}

void add_curves(const SavedRun& run, const std::string& phase, Page& page) {
  std::vector<std::string> models;
  std::map<std::pair<std::string, std::string>, Paths> columns;
  Row::for_each(run, "history.csv", [&](const Row& row) {
    if (row.text("phase") != phase) return;
    const std::string model(row.text("model"));
    if (std::ranges::count(models, model) == 0) models.push_back(model);
    for (const char* column :
         {"step", "loss", "held_out", "subspace_error", "means_error", "gradient_norm",
          "gradient_stderr", "excess", "largest", "stable_below"}) {
      Paths& paths = columns[{model, column}];
      if (paths.empty() || row.number("step") == 0) paths.emplace_back();
      paths.back().push_back(row.number(column));
    }
  });
  if (models.empty()) return;

  const std::string title = phase_title(phase);
  const std::size_t starts = columns[{models[0], "loss"}].size();
  const auto steps = [&](const std::string& model) -> const std::vector<double>& {
    return *std::ranges::max_element(columns[{model, "step"}], {}, &std::vector<double>::size);
  };
  const bool features = is_of_features(run.result);
  const render::Axis by_step{"step", features ? Spacing::kLog : Spacing::kLinear};
  struct Line {
    const char *label, *column, *caption;  // the caption is for when this line is the last drawn
  };
  const auto add_figure = [&](const char* name, const char* axis, Line solid, Line dashed) {
    Plot plot{by_step, {axis}};
    for (int colour = 0; const std::string& model : models) {
      const std::string prefix = has_value(run.result, "starts") ? model + ": " : "";
      plot.series.push_back(over_paths({prefix + solid.label, Mark::kLine, colour},
                                       columns[{model, solid.column}], steps(model)));
      plot.series.push_back(over_paths({prefix + dashed.label, Mark::kDashed, colour++},
                                       columns[{model, dashed.column}], steps(model)));
    }
    std::string caption = title + ": " + (plot.draws(Mark::kDashed) ? dashed : solid).caption;
    if (starts > 1)
      caption +=
          fmt::format(" Lines are medians over {} starts{}.", starts,
                      plot.has_bands() ? ", and bands reach from the lowest to the highest" : "");
    page.add(phase + name, caption, plot);
  };
  add_figure("-loss", "loss", {"training", "loss", "the loss."},
             {"held out", "held_out", "the training loss and the held-out loss."});

  if (features || has_value(run.result, phase + ".target_error"))
    add_figure("-excess", "excess loss",
               {"excess", "excess", "the score loss against the true mixture."}, {"", "", ""});

  const auto first = [&](Series series, const char* column) {
    return over_paths(std::move(series), {columns[{models[0], column}][0]},
                      columns[{models[0], "step"}][0]);
  };
  const Series gradient = first({"gradient norm"}, "gradient_norm");
  const Series noise = first({"standard error", Mark::kLine, 5}, "gradient_stderr");
  const Series guide = predicted_rate(
      gradient, noise.y.empty() ? 0 : noise.y.back(),
      gradient.y.empty() || features ? NAN : number(run.result, phase + ".rate.predicted"));
  page.add(
      phase + "-gradient",
      fmt::format("{}: the gradient{}{}.", title, starts > 1 ? " of the first start" : "",
                  guide.x.empty() ? "" : ", with the linear rate that the final Hessian predicts"),
      {by_step, {"gradient norm", Spacing::kLog}, {noise, gradient, guide}});

  add_figure("-errors", "distance from the truth",
             {"subspace", "subspace_error", "the error of the subspace."},
             {"means", "means_error", "the errors of the subspace and of the means."});
  add_spectrum_curves(run, phase, first({"highest", Mark::kMarkedLine}, "largest"),
                      first({"limit of stability", Mark::kDashed, 6}, "stable_below"), page);
}

}  // namespace warmstart::view
