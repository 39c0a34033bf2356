// The pages of `train` and `sample`.
#include <cmath>

#include "host/io/array.hpp"
#include "host/numerics/linalg.hpp"
#include "host/numerics/statistics.hpp"
#include "host/view/parts.hpp"

namespace warmstart::view {
namespace {

std::string phase_title(const std::string& phase) {
  return phase == "pretrain" ? "Pretraining" : "Few-shot training";
}

/// Through the last step that stands above the sampling noise, since the rate holds late in a run.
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
/// stays at its last value.
Series over_paths(Series series, const Paths& paths) {
  std::size_t steps = 0;
  for (const auto& path : paths) steps = std::max(steps, path.size());
  for (std::size_t step = 0; step < steps; ++step) {
    const Vector values = Vector::NullaryExpr(std::ssize(paths), [&](Index start) {
      return paths[start][std::min(step, paths[start].size() - 1)];
    });
    if (values.allFinite())
      series.add(static_cast<double>(step), median(values), values.minCoeff(), values.maxCoeff());
  }
  if (paths.size() == 1) series.low = series.high = {};
  return series;
}

void add_curves(const SavedRun& run, const std::string& phase, Page& page) {
  std::vector<std::string> models;
  std::map<std::pair<std::string, std::string>, Paths> columns;
  Row::for_each(run, "history.csv", [&](const Row& row) {
    if (row.text("phase") != phase) return;
    const std::string model(row.text("model"));
    if (std::ranges::count(models, model) == 0) models.push_back(model);
    for (const char* column : {"loss", "held_out", "subspace_error", "means_error", "gradient_norm",
                               "gradient_stderr"}) {
      Paths& paths = columns[{model, column}];
      if (paths.empty() || row.number("step") == 0) paths.emplace_back();
      paths.back().push_back(row.number(column));
    }
  });
  if (models.empty()) return;

  const auto plot_of = [&](const char* axis, const char* solid, const char* solid_column,
                           const char* dashed, const char* dashed_column) {
    Plot plot{{"step", Spacing::kLinear}, {axis}};
    for (int colour = 0; const std::string& model : models) {
      const std::string prefix = run.result.contains("starts") ? model + ": " : "";
      plot.series.push_back(
          over_paths({prefix + solid, Mark::kLine, colour}, columns[{model, solid_column}]));
      plot.series.push_back(
          over_paths({prefix + dashed, Mark::kDashed, colour++}, columns[{model, dashed_column}]));
    }
    return plot;
  };
  const std::string title = phase_title(phase);
  const std::size_t starts = columns[{models[0], "loss"}].size();
  const auto bands = [&](const Plot& plot) {
    if (starts == 1) return std::string();
    return fmt::format(" Lines are medians over {} starts{}.", starts,
                       plot.has_bands() ? ", and bands reach from the lowest to the highest" : "");
  };
  const Plot loss = plot_of("loss", "training", "loss", "held out", "held_out");
  page.add(phase + "-loss",
           title +
               (loss.draws(Mark::kDashed) ? ": the training loss and the held-out loss."
                                          : ": the loss.") +
               bands(loss),
           loss);

  const auto first = [&](Series series, const char* column) {
    return over_paths(std::move(series), {columns[{models[0], column}][0]});
  };
  const Series gradient = first({"gradient norm"}, "gradient_norm");
  const Series noise = first({"standard error", Mark::kLine, 5}, "gradient_stderr");
  const Series guide =
      predicted_rate(gradient, noise.y.empty() ? 0 : noise.y.back(),
                     gradient.y.empty() ? NAN : number(run.result, phase + ".rate.predicted"));
  page.add(
      phase + "-gradient",
      fmt::format("{}: the gradient{}{}.", title, starts > 1 ? " of the first start" : "",
                  guide.x.empty() ? "" : ", with the linear rate that the final Hessian predicts"),
      {{"step", Spacing::kLinear}, {"gradient norm", Spacing::kLog}, {noise, gradient, guide}});

  const Plot errors =
      plot_of("distance from the truth", "subspace", "subspace_error", "means", "means_error");
  page.add(phase + "-errors",
           title +
               (errors.draws(Mark::kDashed) ? ": the errors of the subspace and of the means."
                                            : ": the error of the subspace.") +
               bands(errors),
           errors);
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

/// As many equal blocks of samples.npy as there are labels.
void add_samples(const SavedRun& run, const std::vector<std::string>& labels, Page& page) {
  if (const std::optional<std::string> png = run.file("samples.png")) {
    page.figures.push_back(
        {"samples", "Generated images.",
         render::picture_svg(*png, labels.size() > 1 ? labels : std::vector<std::string>())});
    return;
  }
  std::optional<std::string> bytes = run.file("samples.npy");
  if (!bytes) return;
  const io::Array array = io::parse_npy(std::move(*bytes), "samples.npy");
  const Index block = array.rows() / std::ssize(labels);
  const Index each =
      std::min({block, 3000 / std::ssize(labels), std::max<Index>(2, 2'000'000 / array.columns())});
  Matrix x = Matrix::NullaryExpr(each * std::ssize(labels), array.columns(), [&](Index i, Index j) {
    return array.at(i / each * block + i % each, j);
  });
  if (each == 0 || !std::isfinite(x.squaredNorm())) return;
  Plot plot{{"first coordinate", Spacing::kLinear},
            {x.cols() == 1 ? "sample" : "second coordinate", Spacing::kLinear}};
  if (x.cols() > 2) {
    x.rowwise() -= x.colwise().mean().eval();
    // Subspace iteration from the first rows: a picture needs no more than rough directions.
    Matrix directions = x.topRows(std::min<Index>(2, x.rows())).transpose();
    for (int pass = 0; pass < 40; ++pass) {
      directions = inner(x, times(x, directions));
      directions.col(0).stableNormalize();
      if (directions.cols() == 1) continue;
      directions.col(1) -= directions.col(0).dot(directions.col(1)) * directions.col(0);
      directions.col(1).stableNormalize();
    }
    x = times(x, directions);
    plot.x.label = "first principal component";
    plot.y.label = "second principal component";
  }
  for (Index i = 0; i < x.rows(); ++i) {
    if (i % each == 0)
      plot.series.push_back({labels[i / each], Mark::kCloud, static_cast<int>(i / each)});
    plot.series.back().add(x(i, 0), x.cols() > 1 ? x(i, 1) : static_cast<double>(i % each));
  }
  page.add("samples", fmt::format("{} of the samples.", x.rows()), plot);
}

}  // namespace

void fill_train(const SavedRun& run, Page& page) {
  Table phases{"phases",
               fmt::format("Each phase{} at its end. ± is one standard error.",
                           run.result.contains("starts") ? " of the first start" : ""),
               {"phase", "steps", "stop", "loss", "held-out loss", "subspace error", "means error",
                "fitted rate", "predicted rate"}};
  std::vector<std::string> labels;
  for (const std::string name : {"pretrain", "fewshot"}) {
    const Json& phase = at(run.result, name);
    if (phase.is_null()) continue;
    page.finding += (page.finding.empty() ? "" : " ") + phase_finding(run.result, name);
    add_curves(run, name, page);
    std::vector<Cell>& row = phases.rows.emplace_back(1, name);
    for (const char* key : {"steps", "stop", "loss", "held_out", "subspace_error", "means_error",
                            "rate.fitted", "rate.predicted"})
      row.push_back(cell(phase, key));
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

void fill_sample(const SavedRun& run, Page& page) {
  page.finding =
      fmt::format("{} samples of dimension {} from the {} have a mean square length of {}.",
                  text(run.result, "count"), text(run.result, "dim"), text(run.result, "from"),
                  shown(run.result, "mean_square"));
  add_samples(run, {""}, page);
}

}  // namespace warmstart::view
