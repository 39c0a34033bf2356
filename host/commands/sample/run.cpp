#include <cmath>

#include "host/bad_input.hpp"
#include "host/commands/generate.hpp"
#include "host/commands/problem_config.hpp"
#include "host/commands/sample/command.hpp"
#include "host/runtime/backends.hpp"
#include "host/runtime/machine.hpp"
#include "host/runtime/session.hpp"

namespace warmstart {
namespace {

Keys sample_keys() {
  return point_tables() + Keys{key::table("sample", sample_table_keys() + Keys{"from"})};
}

enum class Origin { kData, kModel };
Names names_of(Origin /*tag*/) { return {"data", "model"}; }

/// A mode's score has a term (V B V' - I / sigma^2) x, which pushes outwards once a^2 L'(V'V - I) L
/// has an eigenvalue above sigma^2.
void warn_if_unbounded(const Model& model, const Reverse& reverse,
                       std::vector<std::string>& warnings) {
  if (model.features) return;
  double excess = 0;
  double norm = 0;
  for (const Part& part : parts_of(model)) {
    const Matrix own = model.basis.middleCols(part.column, part.width);
    const Matrix gram = inner(own, own);
    const Matrix over = gram - Matrix::Identity(part.width, part.width);
    norm = std::max(norm, std::sqrt(eigenvalues(gram).maxCoeff()));
    for (Index k = 0; k < (model.factors.empty() ? 1 : part.modes); ++k) {
      const Matrix factor = factor_of(model, part.row + k, part);
      excess = std::max(excess, eigenvalues(inner(factor, times(over, factor))).maxCoeff());
    }
  }
  const double earliest = std::log1p(excess) / 2;
  if (reverse.t_low >= earliest) return;
  warnings.push_back(fmt::format(
      "model.basis has norm {:.4g}, so below t = {:.2g} the model is no density and spreads its "
      "samples out; end sample.t there or later, or train with model.constraint = \"orthonormal\"",
      norm, earliest));
}

FinishedRun run_sample(Config config, const RunOptions& run) {
  const kernels::SerialBlas serial;
  Section root(config.root, "", sample_keys());
  Section table = root.child("sample");
  const Origin from = table.choice(
      "from", root.has("data") && !table.has("start") ? Origin::kData : Origin::kModel);
  const EstimateOptions estimate = read_estimate(root, 1);
  const std::uint64_t seed = estimate.seed;
  const Loss loss = read_loss(root, config, false);
  const auto backend = cpu_backend_for(run);

  Dimensions dimensions;
  std::optional<DataRecipe> data;
  std::optional<ModelRecipe> model;
  if (root.has("data") || from == Origin::kData) {
    data.emplace(root.child("data"), config, dimensions);
  }
  if (root.has("model") || from == Origin::kModel) {
    model.emplace(root, config, dimensions, data ? &*data : nullptr);
  }
  const ProblemSize size =
      checked_size(dimensions, data ? &*data : nullptr, model ? &*model : nullptr);
  require_memory(8.0 * static_cast<double>(size.latent * (4 * size.dim + size.latents)),
                 "lower data.dim or data.count");

  SampleOptions options{1000, {}};
  if (loss.t_high > loss.t_low) options.reverse = {loss.t_low, loss.t_high};
  const bool own_times = table.has("t");
  if (from == Origin::kData && own_times) {
    throw bad_input("sample.t is the range of the reverse process; for from = \"data\" set loss.t");
  }
  if (from == Origin::kData && table.has("start"))
    throw bad_input(
        "sample.start is where the reverse process begins; set sample.from = \"model\"");
  options = read_sample_options(table, config, options, size.dim);
  if (from == Origin::kData) table.erase("t");

  const Stopwatch clock;
  std::vector<std::string> warnings;
  if (estimate.sampler == Sampler::kSobol)
    warnings.emplace_back(
        "these samples are independent draws; estimate.sampler has no effect on them");
  for (const auto& [key, value] :
       {std::pair{"control", estimate.control}, {"importance", estimate.importance}}) {
    if (value == true)
      warnings.push_back(
          fmt::format("sample estimates no mean, so estimate.{} has no effect", key));
  }
  const Data truth = data ? data->make(dimensions) : Data();
  Generated generated;
  if (from == Origin::kData) {
    generated.samples = sample_data(truth, loss, options.count, seed, run);
  } else {
    const Model made = model->make(dimensions, truth, 0, warnings);
    const Data training = size.points > 0 ? centred(truth, model->center) : truth;
    generated = generate(made, {training, std::nullopt, model->center}, options, seed, run);
    warn_if_unbounded(made, options.reverse, warnings);
    add_reverse_warnings(made, model->center, options, warnings);
    if (made.features && made.features->embedding.size() > 0 && !own_times &&
        loss.t_high == loss.t_low) {
      warnings.emplace_back(
          "random features hold only at the times that they were trained on, and sample.t is at "
          "its default of [0.001, 8]; set it to the training's loss.t");
    }
  }
  const auto samples = std::make_shared<Matrix>(std::move(generated.samples));

  Json result = result_header();
  result.update({{"backend", backend->name()},
                 {"from", name_of(from)},
                 {"count", options.count},
                 {"dim", size.dim},
                 {"seed", seed},
                 {"seconds", clock.seconds()},
                 {"mean_square", samples->squaredNorm() / static_cast<double>(options.count)}});
  add_shares(result, generated, options);
  result["warnings"] = warnings;
  const auto files = [samples, options](RunFolder& folder, const Json& /*result*/) {
    folder.add_matrix("samples.npy", *samples);
    const Index shown = std::min<Index>(samples->rows(), 256);
    add_picture(folder, "samples.png", samples->topRows(shown), std::min<Index>(shown, 16),
                options);
  };
  return {.result = std::move(result), .config = std::move(config), .files = files};
}

}  // namespace

Command sample_command() {
  return {.name = "sample",
          .help = "Draw noisy data, or generate from a model",
          .keys = sample_keys(),
          .files = {"samples.npy", "samples.png"},
          .run = run_sample,
          .view = &view::sample_view(),
          .note_without_out = "Add --out DIR to keep the samples.",
          .note_on_samples = "warning: sample ignores --samples; use --set sample.count=N"};
}

}  // namespace warmstart
