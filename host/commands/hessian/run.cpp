#include "host/commands/hessian/command.hpp"
#include "host/commands/hessian/network.hpp"
#include "host/commands/hessian/parts.hpp"
#include "host/commands/problem_config.hpp"
#include "host/commands/spectrum.hpp"
#include "host/models/families.hpp"
#include "host/runtime/machine.hpp"

namespace warmstart {
namespace {

/// The default of estimate.samples, where it is only a limit.
constexpr std::uint64_t kSamplesUnderRules = 1'000'000'000'000;

Keys hessian_keys() { return point_tables() + Keys{stop_table(), spectrum_table(), "sweep"}; }

Json problem_json(const Problem& problem) {
  const Model& model = problem.model;
  Json json = {
      {"loss", name_of(problem.loss.kind)},
      {"t", {problem.loss.t_low, problem.loss.t_high}},
      {"weighting", name_of(problem.loss.weighting)},
      {"times", problem.loss.times == Times::kListed ? "listed" : name_of(problem.loss.times)},
      {"dim", dim_of(model)}};
  if (model.features) {
    json.update({{"family", "features"}, {"width", model.features->projection.rows()}});
  } else {
    json.update(
        {{"latent_dim", model.basis.cols()}, {"modes", model.symmetric ? 2 : model.means.rows()}});
  }
  if (model.subspaces.size() > 1) json["subspaces"] = model.subspaces.size();
  json["points"] = problem.data.points.rows() + problem.data.latents.rows();
  return json;
}

/// The ends of the D highest eigenvalues of m E[phi phi'], in which form papers show them.
Json upper_bulk_json(const Features& features, const std::vector<Eigenvalue>& eigenvalues) {
  const Index width = features.projection.rows();
  const Index first = std::max<Index>(width - features.projection.cols(), 0);
  return {{"from", eigenvalues[first].value * real(width) / 2},
          {"to", eigenvalues.back().value * real(width) / 2}};
}

Json score_json(const PointExperiment& experiment, const HessianResult& result) {
  Json json =
      hessian_json(result, experiment.estimate, {{"problem", problem_json(experiment.problem)}});
  if (const auto& features = experiment.problem.model.features; features && !result.matrix_free)
    json["upper_bulk"] = upper_bulk_json(*features, result.hessian.eigenvalues);
  std::vector<std::string> warnings = experiment.warnings;
  merge_warnings(warnings, result.warnings);
  json["warnings"] = warnings;
  return json;
}

FinishedRun run_hessian(Config config, const RunOptions& run) {
  if (config.network || config.root.contains("network")) return run_network(std::move(config), run);
  const int threads = resolve_threads(run.threads);
  PointExperiment experiment = load_hessian_experiment(config, threads);
  const auto result =
      std::make_shared<HessianResult>(hessian(experiment.problem, experiment.estimate, run));
  return {
      .result = score_json(experiment, *result),
      .config = std::move(config),
      .files = [result](RunFolder& folder,
                        const Json& /*result*/) { add_hessian_files(*result, folder); },
      .product = any_product(result, std::move(experiment.problem), experiment.estimate, threads)};
}

}  // namespace

Command hessian_command() {
  return {.name = "hessian",
          .help = "Loss, gradient, Hessian spectrum and verdict at a point",
          .keys = hessian_keys(),
          .files = {"gradient.npy", "gradient_stderr.npy", "hessian.npy", "squared.npy",
                    "cross.npy", "density.csv", "lowest_vectors.npy", "highest_vectors.npy",
                    "exact_eigenvalues.npy"},
          .run = run_hessian,
          .view = &view::hessian_view(),
          .resumes = true};
}

PointExperiment load_hessian_experiment(Config& config, int threads) {
  Section root(config.root, "", hessian_keys());
  const Stopping stop = read_stopping(root);
  const bool terms = root.child("estimate").flag("terms", false);
  const bool closed_form = root.child("estimate").flag("closed_form", true);
  PointExperiment experiment =
      read_point(root, config, stop.any() ? kSamplesUnderRules : kAutoSamples, threads, stop);
  experiment.estimate.spectrum = read_spectrum(root);
  experiment.estimate.terms = terms;
  experiment.estimate.closed_form = closed_form;
  return experiment;
}

}  // namespace warmstart
