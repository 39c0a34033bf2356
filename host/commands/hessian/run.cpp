#include "host/commands/hessian/command.hpp"
#include "host/commands/hessian/network.hpp"
#include "host/commands/spectrum.hpp"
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
      {"dim", keys_of(model).family().dim(model)}};
  if (!is_default(keys_of(model))) json["family"] = keys_of(model).name();
  json["points"] = problem.data.points.rows() + problem.data.latents.rows();
  return json;
}

FinishedRun run_hessian(Config config, const RunOptions& run) {
  if (config.network || config.root.contains("network")) return run_network(std::move(config), run);
  const int threads = resolve_threads(run.threads);
  PointExperiment experiment = load_hessian_experiment(config, threads);
  const auto result =
      std::make_shared<HessianResult>(hessian(experiment.problem, experiment.estimate, run));
  const FamilyKeys& keys = keys_of(experiment.problem.model);
  Json json =
      hessian_json(*result, experiment.estimate, {{"problem", problem_json(experiment.problem)}});
  keys.add_to_hessian(experiment.problem.model, *result, json);
  const Family& family = keys.family();
  return {.result = std::move(json),
          .config = std::move(config),
          .files = [result](RunFolder& folder,
                            const Json& /*result*/) { add_hessian_files(*result, folder); },
          .product =
              family.product(result, std::move(experiment.problem), experiment.estimate, threads)};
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
