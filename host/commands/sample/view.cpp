// How `sample` shows its results.
#include <cmath>
#include "host/commands/sample/command.hpp"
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
  add_samples(run, {""}, page);
}

}  // namespace

std::string memorized_text(const Json& holder) {
  const Json& chance = optional(holder, "memorized.chance");
  return interval_text(required(holder, "memorized")) +
         (chance.is_null() ? "" : "; of unseen data, " + number_text(chance));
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
  const std::unique_ptr<std::istream> in = open_file(run, "samples.npy");
  if (!in) return;
  io::NpyRows file(*in, "samples.npy");
  const Index block = file.rows() / std::ssize(labels);
  const Index each =
      std::min({block, 3000 / std::ssize(labels), std::max<Index>(2, 2'000'000 / file.columns())});
  Matrix x(each * std::ssize(labels), file.columns());
  for (Index k = 0; k < std::ssize(labels); ++k) {
    const io::Array first = file.read(k * block, each);
    x.middleRows(k * each, each) =
        Matrix::NullaryExpr(each, x.cols(), [&](Index i, Index j) { return first.at(i, j); });
  }
  if (each == 0 || !std::isfinite(x.squaredNorm())) return;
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
  for (Index i = 0; i < x.rows(); ++i) {
    if (i % each == 0)
      plot.series.push_back({labels[i / each], Mark::kCloud, static_cast<int>(i / each)});
    plot.series.back().add(x(i, 0), x.cols() > 1 ? x(i, 1) : static_cast<double>(i % each));
  }
  page.add("samples", fmt::format("{} of the samples.", x.rows()), plot);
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
                 {.name = "mean_square",
                  .sweep = {.label = "mean square length", .order = 2, .figure = "mean-square"}}},
      .summary = sample_summary,
      .page = fill_sample};
  return view;
}

}  // namespace warmstart::view
