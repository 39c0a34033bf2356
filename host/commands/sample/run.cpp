
#include "host/bad_input.hpp"
#include "host/commands/problem_config.hpp"
#include "host/commands/sample/command.hpp"
#include "host/commands/sample_config.hpp"
#include "host/commands/saved_model.hpp"
#include "host/models/score/generate.hpp"
#include "host/runtime/backends.hpp"
#include "host/runtime/machine.hpp"
#include "host/runtime/session.hpp"
#include "host/warn.hpp"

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
  std::shared_ptr<const ModelRecipe> model;
  if (root.has("data") || from == Origin::kData) {
    data.emplace(root.child("data"), config, dimensions);
  }
  if (root.has("model") || from == Origin::kModel) {
    model = read_model(root, config, dimensions, data ? &*data : nullptr);
  }
  const ProblemSize size = model ? model->checked_size(dimensions, data ? &*data : nullptr)
                                 : data_size(dimensions, &data.value());
  check_limits(size);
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
    warn(warnings, "these samples are independent draws; estimate.sampler has no effect on them");
  for (const auto& [key, value] :
       {std::pair{"control", estimate.control}, {"importance", estimate.importance}}) {
    if (value == true)
      warn(warnings, "sample estimates no mean, so estimate.{} has no effect", key);
  }
  const Data truth = data ? data->make(dimensions) : Data();
  Generated generated;
  if (from == Origin::kData) {
    generated.samples = sample_data(truth, loss, options.count, seed, run);
  } else {
    const Data training = size.points > 0 ? centred(truth, model->center) : truth;
    generated = generate(keys_of(root).family(), model->make(dimensions, training, 0, warnings),
                         {training, std::nullopt, loss, model->center}, options, seed, run);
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
  const auto files = [samples, generated, options](RunFolder& folder, const Json& /*result*/) {
    add_real_samples(folder, generated);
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
          .files = {"samples.npy", "samples.png", kTrueSamplesFile, kTrainingSamplesFile},
          .run = run_sample,
          .view = &view::sample_view(),
          .note_without_out = "Add --out DIR to keep the samples.",
          .note_on_samples = "warning: sample ignores --samples; use --set sample.count=N"};
}

}  // namespace warmstart
