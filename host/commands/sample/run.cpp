#include <cmath>

#include "host/bad_input.hpp"
#include "host/commands/generate.hpp"
#include "host/commands/problem_config.hpp"
#include "host/commands/sample/command.hpp"
#include "host/commands/saved_model.hpp"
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

FinishedRun run_sample(Config config, const RunOptions& run) {
  const kernels::SerialBlas serial;
  load_saved_model(config);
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
  // Given starts are taken to be at the loss's last time.
  if (loss.t_high > loss.t_low) options.reverse.t_high = loss.t_high;
  if (from == Origin::kData && table.has("start"))
    throw bad_input(
        "sample.start is where the reverse process begins; set sample.from = \"model\"");
  options = read_sample_options(table, config, options, size.dim);
  if (from == Origin::kData && options.own_times)
    throw bad_input("sample.t is the range of the reverse process; for from = \"data\" set loss.t");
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
    const Data training = size.points > 0 ? centred(truth, model->center) : truth;
    Model made = model->make(dimensions, training, 0, warnings);
    if (made.features && made.features->t_high == 0)
      std::tie(made.features->t_low, made.features->t_high) = std::pair(loss.t_low, loss.t_high);
    generated = generate(made, {training, std::nullopt, model->center}, options, seed, run);
    merge_warnings(warnings, generated.warnings);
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
  if (from == Origin::kModel) result["t"] = {generated.t_low, generated.t_high};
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
