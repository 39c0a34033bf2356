#include <cmath>

#include "host/bad_input.hpp"
#include "host/commands/problem_config.hpp"
#include "host/commands/sample/command.hpp"
#include "host/commands/sample_config.hpp"
#include "host/runtime/backends.hpp"
#include "host/runtime/machine.hpp"
#include "host/runtime/session.hpp"

namespace warmstart {
namespace {

Keys sample_keys() {
  return point_tables() + Keys{key::table("sample", {key::whole("count"), "from", "t",
                                                     key::whole("steps"), "denoise", "image"})};
}

enum class Origin { kData, kModel };
Names names_of(Origin /*tag*/) { return {"data", "model"}; }

/// The score has a term (c V V' - I / sigma^2) x, which pushes outwards once a |V| passes 1.
void warn_if_unbounded(const Model& model, const Reverse& reverse,
                       std::vector<std::string>& warnings) {
  const double norm = std::sqrt(eigenvalues(inner(model.basis, model.basis)).maxCoeff());
  if (norm * std::exp(-reverse.t_low) <= 1) return;
  warnings.push_back(fmt::format(
      "model.basis has norm {:.4g}, so below t = {:.2g} the model is no density and spreads its "
      "samples out; end sample.t there or later, or train with model.constraint = \"orthonormal\"",
      norm, std::log(norm)));
}

FinishedRun run_sample(Config config, const RunOptions& run) {
  const kernels::SerialBlas serial;
  Section root(config.root, "", sample_keys());
  Section table = root.child("sample");
  const Origin from = table.choice("from", root.has("data") ? Origin::kData : Origin::kModel);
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
  const bool points = data && data->points;
  const std::string named = data ? "data" : "model";
  const ProblemSize size{.dim = dimensions.dim.required(named),
                         .latent = points && !model ? 1 : dimensions.latent.required(named),
                         .data_modes = data ? data->means.rows : 1,
                         .model_modes = model ? model->modes : 1,
                         .latents = data ? data->count : 0,
                         .points = points ? data->points->rows() : 0};
  check_limits(size);
  require_memory(8.0 * static_cast<double>(size.latent * (4 * size.dim + size.latents)),
                 "lower data.dim or data.count");

  SampleOptions options{1000, {}};
  if (loss.t_high > loss.t_low) options.reverse = {loss.t_low, loss.t_high};
  const bool own_times = table.has("t");
  if (from == Origin::kData && own_times) {
    throw bad_input("sample.t is the range of the reverse process; for from = \"data\" set loss.t");
  }
  options = read_sample_options(table, options, size.dim);
  if (from == Origin::kData) table.erase("t");

  const Stopwatch clock;
  std::vector<std::string> warnings;
  if (estimate.sampler == Sampler::kSobol)
    warnings.emplace_back(
        "these samples are independent draws; estimate.sampler has no effect on them");
  if (estimate.control)
    warnings.emplace_back("sample estimates no mean, so estimate.control has no effect");
  const Data truth = data ? data->make(dimensions) : Data();
  const auto samples = std::make_shared<Matrix>();
  if (from == Origin::kData) {
    *samples = sample_data(truth, loss, options.count, seed, run);
  } else {
    const Model made = model->make(dimensions, truth, 0, warnings);
    *samples = sample_model(made, options.reverse, options.count, seed, run);
    if (model->center.size() > 0) samples->rowwise() += model->center.transpose();
    warn_if_unbounded(made, options.reverse, warnings);
    warn_if_started_early(made, options.reverse, warnings);
  }

  Json result = result_header();
  result.update({{"backend", backend->name()},
                 {"from", name_of(from)},
                 {"count", options.count},
                 {"dim", size.dim},
                 {"seed", seed},
                 {"seconds", clock.seconds()},
                 {"mean_square", samples->squaredNorm() / static_cast<double>(options.count)},
                 {"warnings", warnings}});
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
