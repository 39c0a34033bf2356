// How `sample` shows its results.
#include <cmath>
#include "host/commands/sample/command.hpp"
#include "host/commands/sample_config.hpp"
#include "host/io/array.hpp"
#include "host/view/parts.hpp"
#include "host/view/terminal.hpp"

namespace warmstart::view {
namespace {

std::string sample_summary(const Json& result) {
  const Json& t = optional(result, "t");
  const std::string end = t.is_array() ? row("ends at t", number_text(t.at(0))) : "";
  return fmt::format("{} of dimension {} from the {} in {:.2f} s; their mean square length is {}\n",
                     counted(required(result, "count"), "sample"), text(result, "dim"),
                     text(result, "from"), number(result, "seconds"),
                     number_text(result, "mean_square")) +
         end + field_rows(result, sample_view().fields);
}

struct Cloud {
  Series series;
  Matrix points;  // one a row
};

/// At most `most` rows from the start of one of a file's equal blocks. Empty without the file.
Matrix rows_of_block(const SavedRun& run, const char* name, Index block, Index blocks, Index most) {
  const std::unique_ptr<std::istream> in = open_file(run, name);
  if (!in) return {};
  io::NpyRows file(*in, name);
  const Index rows = file.rows() / blocks;
  const Index taken = std::min({rows, most, std::max<Index>(2, 2'000'000 / file.columns())});
  const io::Array first = file.read(block * rows, taken);
  return Matrix::NullaryExpr(taken, file.columns(),
                             [&](Index i, Index j) { return first.at(i, j); });
}

/// Above two dimensions, in the plane where all the points vary most.
Plot plot_of_clouds(std::vector<Cloud> clouds) {
  std::erase_if(clouds, [](const Cloud& cloud) { return cloud.points.size() == 0; });
  if (clouds.empty()) return {};
  Matrix x(clouds[0].points.cols(), 0);
  for (const Cloud& cloud : clouds) x = beside(x, cloud.points.transpose());
  x.transposeInPlace();
  if (!std::isfinite(x.squaredNorm())) return {};
  Plot plot{{"first coordinate", Spacing::kLinear},
            {x.cols() == 1 ? "sample" : "second coordinate", Spacing::kLinear}};
  if (x.cols() > 2) {
    x.rowwise() -= x.colwise().mean().eval();
    Matrix directions = principal_directions(x, 2);
    directions.conservativeResizeLike(Matrix::Zero(x.cols(), 2));
    x = times(x, directions);
    plot.x.label = "first principal component";
    plot.y.label = "second principal component";
  }
  for (Index row = 0; const Cloud& cloud : clouds) {
    Series& series = plot.series.emplace_back(cloud.series);
    for (Index i = 0; i < cloud.points.rows(); ++i, ++row)
      series.add(x(row, 0), x.cols() > 1 ? x(row, 1) : static_cast<double>(i));
  }
  return plot;
}

void fill_sample(const SavedRun& run, Page& page) {
  page.finding =
      fmt::format("{} samples of dimension {} from the {} have a mean square length of {}.",
                  text(run.result, "count"), text(run.result, "dim"), text(run.result, "from"),
                  shown(run.result, "mean_square"));
  for (const auto& [name, words] :
       {std::pair{"memorized", "The memorised share is"},
        {"same_mode", "Two paths from one start end in the same mode with probability"}}) {
    if (has_value(run.result, name))
      page.finding += fmt::format(" {} {}.", words, shown(run.result, name));
  }
  if (has_value(run.result, "wasserstein"))
    page.finding +=
        " Their sliced Wasserstein distance from the data is " + wasserstein_text(run.result) + ".";
  add_samples(run, {""}, page);
  add_samples_beside_data(run, 0, 1, page);
}

}  // namespace

std::string memorized_text(const Json& holder) {
  const Json& chance = optional(holder, "memorized.chance");
  return interval_text(required(holder, "memorized")) +
         (chance.is_null() ? "" : "; of unseen data, " + number_text(chance));
}

std::string wasserstein_text(const Json& holder) {
  return number_text(holder, "wasserstein.value") + ", against " +
         number_text(holder, "wasserstein.floor") + " between true samples";
}

void add_samples(const SavedRun& run, const std::vector<std::string>& labels, Page& page) {
  if (const std::optional<std::string> png = run.file("samples.png")) {
    const bool named = !labels[0].empty();
    page.add("samples",
             named ? "Generated images. Each row is labelled with the model that drew it."
                   : "Generated images.",
             render::Picture{*png, named ? labels : std::vector<std::string>()});
    return;
  }
  const Index blocks = std::ssize(labels);
  std::vector<Cloud> clouds;
  clouds.reserve(labels.size());
  for (int k = 0; k < blocks; ++k)
    clouds.push_back({{labels[k], Mark::kCloud, k},
                      rows_of_block(run, "samples.npy", k, blocks, 3000 / blocks)});
  page.add("samples", fmt::format("{} of the samples.", blocks * clouds[0].points.rows()),
           plot_of_clouds(clouds));
}

void add_samples_beside_data(const SavedRun& run, Index block, Index blocks, Page& page) {
  constexpr Index kMostShown = 512;
  const Matrix truth = rows_of_block(run, kTrueSamplesFile, 0, 1, kMostShown);
  const Matrix training = rows_of_block(run, kTrainingSamplesFile, 0, 1, kMostShown);
  if (truth.size() + training.size() == 0) return;
  page.add(
      "samples-data", "Points that the last model generated, beside real ones.",
      plot_of_clouds({{{"true data", Mark::kCloud, Series::kGuide}, truth},
                      {{"generated", Mark::kCloud, 0},
                       rows_of_block(run, "samples.npy", block, blocks, kMostShown)},
                      {{"training points", training.rows() > 64 ? Mark::kCloud : Mark::kPoints, 1},
                       training}}));
}

const View& sample_view() {
  static const View view{
      .title = "Samples",
      .fields = {{.name = "same_mode",
                  .terminal = "in the same mode",
                  .sweep = {.label = "share of pairs in the same mode",
                            .figure = "same-mode",
                            .is_share = true}},
                 {.name = "memorized",
                  .terminal = "memorised",
                  .sweep = {.label = "memorised share",
                            .order = 1,
                            .figure = "memorized",
                            .is_share = true},
                  .text = memorized_text},
                 {.name = "wasserstein",
                  .terminal = "sliced Wasserstein",
                  .sweep = {.label = "sliced Wasserstein distance",
                            .order = 3,
                            .figure = "wasserstein",
                            .companions = {{"floor", "wasserstein.floor", Mark::kDashed, 6, true}}},
                  .text = wasserstein_text},
                 {.name = "mean_square",
                  .sweep = {.label = "mean square length", .order = 2, .figure = "mean-square"}}},
      .summary = sample_summary,
      .page = fill_sample};
  return view;
}

}  // namespace warmstart::view
