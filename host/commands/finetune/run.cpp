// From the repeats of a `finetune` file to its result and files.

#include "host/commands/finetune/command.hpp"
#include "host/commands/finetune/curve.hpp"
#include "host/commands/finetune/repeat.hpp"
#include "host/runtime/backends.hpp"
#include "host/runtime/machine.hpp"
#include "host/runtime/parallel.hpp"
#include "host/runtime/session.hpp"

namespace warmstart {
namespace {

Json network_json(const FinetuneExperiment& experiment) {
  Json json = {{"kind", name_of(experiment.kind)}, {"dim", experiment.dim}};
  if (experiment.kind == NetworkKind::kRelu) {
    json["width"] = experiment.width;
    return json;
  }
  const LinearSettings& linear = experiment.linear;
  json.update(
      {{"depth", linear.depth == finetune::kInfiniteDepth ? Json("inf")
                                                          : Json(static_cast<Index>(linear.depth))},
       {"frozen", linear.frozen},
       {"method", name_of(linear.dynamics)}});
  return json;
}

/// What the repeats add up to, in their order.
struct Tally {
  void add(std::vector<DrawOutcome> outcomes) {
    for (const DrawOutcome& outcome : outcomes) {
      ++draws;
      Json figures = outcome.result;
      figures.update(outcome.for_curve, true);
      curve.add(figures);
      for (const std::string& warning : outcome.warnings) ++warnings[warning];
    }
    ++repeats;
    if (!shown) shown = std::move(outcomes.back());
  }

  void keep(Archive& archive) {
    archive("clock", clock);
    if (archive.reading()) leaves_out_trained_rows = false;
    archive.if_present("leaves_out_trained_rows", leaves_out_trained_rows);
    archive("repeats", repeats);
    archive("curve", curve);
    archive("shown", shown);
    archive("draws", draws);
    archive.pairs("warnings", warnings);
  }

  Stopwatch clock;
  bool leaves_out_trained_rows = true;  // false in the checkpoints of earlier releases
  Index repeats = 0;
  Curve curve;
  std::optional<DrawOutcome> shown;
  std::int64_t draws = 0;
  nlohmann::ordered_map<std::string, std::int64_t> warnings;
};

/// Whether earlier releases, which measured risks on training rows and chose no cutoff, gave other
/// figures for a repeat of this experiment.
bool had_other_figures(const FinetuneExperiment& experiment) {
  if (!experiment.cutoffs.empty() || experiment.shares_rows) return true;
  const finetune::Task& task = experiment.task;
  if (!task.own_covariance || !task.target) return false;
  if (experiment.kind != NetworkKind::kRelu) return true;
  const OtherInputs& held_out = experiment.held_out;
  return !held_out.given &&
         (held_out.count == 0 || task.rows->rows() - experiment.counts.back() < kFewestSpareRows);
}

/// A ReLU network takes all threads for each step. Linear repeats take one each.
Tally run_repeats(const FinetuneExperiment& experiment, const RunOptions& run,
                  kernels::Backend& backend) {
  const bool relu = experiment.kind == NetworkKind::kRelu;
  const int threads = resolve_threads(run.threads);
  const auto workers = static_cast<int>(relu ? 1 : std::min<Index>(threads, experiment.repeats));
  require_memory(relu ? relu_repeat_bytes(experiment) : workers * linear_repeat_bytes(experiment),
                 "lower task.count, network.width or the dimension");
  // Some 40 figures a draw, and their copies in a checkpoint.
  require_memory(1000 * static_cast<double>(
                            experiment.counts.size() *
                            std::min<std::size_t>(experiment.repeats, finetune::Draws::kMostKept)),
                 "lower task.repeats, or give fewer values in task.count");
  const auto repeats = static_cast<double>(experiment.repeats);
  const Index round =
      workers * (workers == 1 ? 1 : std::clamp<Index>(experiment.repeats / 32 / workers, 1, 16));
  Tally tally;
  const Resumable resumable(checkpoints_of(run), "repeats",
                            [&](Archive& archive) { tally.keep(archive); });
  if (!std::exchange(tally.leaves_out_trained_rows, true) && had_other_figures(experiment)) {
    tally = {};
    checkpoints_of(run)->restore({});
  }
  while (tally.repeats < experiment.repeats) {
    const Index first = tally.repeats;
    const auto progress = [&](const std::string& stage, double share) {
      if (!run.progress || workers > 1) return;
      run.progress(repeats > 1 ? "repeats" : stage,
                   repeats > 1 ? static_cast<double>(first) / repeats : share);
    };
    if (run.progress && repeats > 1) run.progress("repeats", static_cast<double>(first) / repeats);
    // It marks where the saved state of one repeat ends.
    const Resumable inside(checkpoints_of(run), "repeat", [](Archive& /*archive*/) {});
    std::vector<std::vector<DrawOutcome>> outcomes(std::min(round, experiment.repeats - first));
    const auto run_one = [&](int i) {
      const Repeat repeat{{experiment.seed, static_cast<std::uint64_t>(first + i)},
                          threads,
                          progress,
                          workers == 1 ? checkpoints_of(run) : nullptr};
      outcomes[i] = relu ? run_relu_repeat(experiment, repeat, backend)
                         : run_linear_repeat(experiment, repeat);
    };
    if (workers == 1)
      run_one(0);
    else
      parallel_for(static_cast<int>(outcomes.size()), workers, run_one);
    for (std::vector<DrawOutcome>& repeat : outcomes) tally.add(std::move(repeat));
  }
  return tally;
}

FinishedRun run_finetune(Config config, const RunOptions& run) {
  const kernels::SerialBlas serial;
  if (config.root.contains("pairs")) return run_pairs(std::move(config), run);
  const FinetuneExperiment experiment = load_finetune_experiment(config);
  const bool relu = experiment.kind == NetworkKind::kRelu;
  const auto backend = relu ? backend_for(run) : cpu_backend_for(run);

  const auto tally = std::make_shared<Tally>(run_repeats(experiment, run, *backend));
  Json result = result_header();
  result.update({{"backend", backend->name()},
                 {"device", backend->device()},
                 {"precision", "double"},
                 {"seed", experiment.seed},
                 {"samples", experiment.held_out.count},
                 {"seconds", tally->clock.seconds()},
                 {"network", network_json(experiment)},
                 {"repeats", experiment.repeats}});
  if (!experiment.cutoffs.empty()) result["cutoff"] = experiment.cutoffs;
  result.update(tally->shown->result);
  if (tally->draws > 1)
    result["curve"] = tally->curve.json(experiment.repeats, !experiment.held_out.distribution);
  result["warnings"] = experiment.warnings;
  for (const auto& [warning, draws] : tally->warnings) {
    result["warnings"].push_back(
        draws == tally->draws ? warning
                              : fmt::format("in {} of {} draws, {}", draws, tally->draws, warning));
  }
  return {.result = std::move(result),
          .config = std::move(config),
          .files = [tally](RunFolder& folder, const Json& saved) {
            const DrawOutcome& shown = tally->shown.value();
            for (const auto& file : shown.matrices) folder.add_matrix(file.first, file.second);
            for (const auto& file : shown.vectors) folder.add_vector(file.first, file.second);
            folder.add_text("history.csv", shown.history);
            if (tally->draws > 1) folder.add_text("curve.csv", curve_csv(saved.at("curve")));
          }};
}

/// The means over the draws, at the largest count.
Json curve_columns(const Json& point) {
  return point.contains("curve") ? Json{{"curve", point["curve"].back()}} : Json::object();
}

}  // namespace

Command finetune_command() {
  return {.name = "finetune",
          .help = "Linear, deep linear or ReLU fine-tuning beside its theory",
          .keys = finetune_keys() + pairs_keys(),
          .files = {"history.csv", "curve.csv", "pairs.csv", "outputs.npy", "weights.npy",
                    "signs.npy", "ntk.npy", "ntk_final.npy"},
          .run = run_finetune,
          .view = &view::finetune_view(),
          .resumes = true,
          .limits = {"pretrain.steps"},
          .more_columns = curve_columns};
}

}  // namespace warmstart
