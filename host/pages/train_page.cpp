// The pages of `train` and `sample`.
#include <cmath>

#include "host/estimate/linalg.hpp"
#include "host/io/array.hpp"
#include "host/pages/parts.hpp"

namespace warmstart::pages {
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

void add_curves(const SavedRun& run, const std::string& phase, Page& page) {
  Plot loss{{"step", Spacing::kLinear}, {"loss"}};
  Plot errors{{"step", Spacing::kLinear}, {"distance from the truth"}};
  Series gradient{"gradient norm"};
  Series noise{"standard error", Mark::kLine, 5};
  std::vector<std::string> models;
  Row::for_each(run, "history.csv", [&](const Row& row) {
    if (row.text("phase") != phase || row.number("start") != 0) return;
    if (models.empty() || models.back() != row.text("model")) {
      const auto colour = static_cast<int>(models.size());
      const std::string model = models.emplace_back(row.text("model"));
      const std::string prefix = run.result.contains("starts") ? model + ": " : "";
      loss.series.insert(loss.series.end(), {{prefix + "training", Mark::kLine, colour},
                                             {prefix + "held out", Mark::kDashed, colour}});
      errors.series.insert(errors.series.end(), {{prefix + "subspace", Mark::kLine, colour},
                                                 {prefix + "means", Mark::kDashed, colour}});
    }
    const double step = row.number("step");
    const auto add = [&](Series& series, const char* column) {
      if (const double value = row.number(column); std::isfinite(value)) series.add(step, value);
    };
    add(loss.series.end()[-2], "loss");
    add(loss.series.back(), "held_out");
    add(errors.series.end()[-2], "subspace_error");
    add(errors.series.back(), "means_error");
    if (models.size() > 1) return;
    add(gradient, "gradient_norm");
    add(noise, "gradient_stderr");
  });
  if (gradient.y.empty()) return;
  const std::string title = phase_title(phase);
  const Series guide = predicted_rate(gradient, noise.y.empty() ? 0 : noise.y.back(),
                                      number(run.result, phase + ".rate.predicted"));
  page.add(phase + "-loss", title + ": the loss.", loss);
  page.add(
      phase + "-gradient",
      title + (guide.x.empty()
                   ? ": the gradient."
                   : ": the gradient, with the linear rate that the final Hessian predicts."),
      {{"step", Spacing::kLinear}, {"gradient norm", Spacing::kLog}, {noise, gradient, guide}});
  page.add(phase + "-errors", title + ": the errors of the subspace and of the means.", errors);
}

/// As many equal blocks of samples.npy as there are labels.
void add_samples(const SavedRun& run, const std::vector<std::string>& labels, Page& page) {
  if (const std::optional<std::string> png = run.file("samples.png")) {
    page.figures.push_back(
        {"samples", "Generated images.",
         report::picture_svg(*png, labels.size() > 1 ? labels : std::vector<std::string>())});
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
               "Each phase at its end. ± is one standard error.",
               {"phase", "steps", "stop", "loss", "held-out loss", "subspace error", "means error",
                "fitted rate", "predicted rate"}};
  std::vector<std::string> labels;
  for (const std::string name : {"pretrain", "fewshot"}) {
    const Json& phase = at(run.result, name);
    if (phase.is_null()) continue;
    const std::string ending = at(phase, "converged") == true
                                   ? "converged"
                                   : (text(phase, "stop") == "diverged" ? "diverged" : "stopped");
    page.finding +=
        fmt::format("{}{} {} after {} steps, at a loss of {}.", page.finding.empty() ? "" : " ",
                    phase_title(name), ending, text(phase, "steps"), shown(phase, "loss"));
    add_curves(run, name, page);
    std::vector<Cell>& row = phases.rows.emplace_back(1, name);
    for (const char* key : {"steps", "stop", "loss", "held_out", "subspace_error", "means_error",
                            "rate.fitted", "rate.predicted"})
      row.push_back(cell(phase, key));
    if (phase.contains("generated") && !run.result.contains("starts")) labels.push_back(name);
  }
  page.add(std::move(phases));

  Table starts{
      "starts",
      "Medians over the starts. Steps are those of the runs that converged. The distances are from "
      "the first start's generated points, and from held-out ones, to the nearest training point.",
      {"model", "phase", "share converged", "steps", "loss", "held-out loss", "subspace error",
       "generated distance", "held-out distance"}};
  for (const Json& entry : at(run.result, "starts")) {
    std::vector<Cell>& row = starts.rows.emplace_back();
    for (const char* key :
         {"model", "phase", "share_converged", "steps.median", "loss.median", "held_out.median",
          "subspace_error.median", "first.generated.distance", "first.generated.held_out_distance"})
      row.push_back(cell(entry, key));
    if (at(entry, "first").contains("generated"))
      labels.push_back(text(entry, "model") + " " + text(entry, "phase"));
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

}  // namespace warmstart::pages
