// From the repeats of a `finetune` file to its result and files.

#include "host/commands/finetune/command.hpp"
#include "host/commands/finetune/config.hpp"
#include "host/commands/finetune/result.hpp"
#include "host/finetune/curve.hpp"
#include "host/runtime/backends.hpp"
#include "host/runtime/machine.hpp"
#include "host/runtime/parallel.hpp"

namespace warmstart {
namespace {

Json network_json(const finetune::Experiment& experiment) {
  Json json = {{"kind", name_of(experiment.kind)}, {"dim", experiment.dim}};
  const finetune::LinearSettings& linear = experiment.linear;
  if (experiment.kind == finetune::NetworkKind::kRelu) {
    json["width"] = experiment.width;
    return json;
  }
  json["depth"] = std::isinf(linear.depth) ? Json("inf") : Json(std::lround(linear.depth));
  json.update({{"frozen", linear.frozen}, {"method", name_of(linear.dynamics)}});
  return json;
}

/// What the repeats add up to, in their order.
struct Tally {
  template <class Result>
  void add(const finetune::Experiment& experiment, std::vector<Result> repeat) {
    for (Result& draw : repeat) {
      ++draws;
      finetune::CurvePoint& point = curve[draw.count];
      const Json figures = written(experiment, draw, true).result;
      for_each_leaf(figures, [&](const std::string& name, const Json& value) {
        if (value.is_number()) point.add(name, value);
        if (value.is_boolean()) point.add(name, value ? 1 : 0);
      });
      for (const std::string& warning : draw.warnings) ++warnings[warning];
    }
    if (repeats++ == 0) shown = written(experiment, repeat.back(), false);
  }

  void keep(Archive& archive) {
    if (archive.reading()) upgraded = false;
    archive.if_present("upgraded", upgraded);
    archive("clock", clock);
    archive("repeats", repeats);
    archive("draws", draws);
    archive.pairs("curve.points", curve);
    archive("shown", shown);
    archive.pairs("warnings", warnings);
  }

  bool upgraded = true;  // false in a checkpoint that needs upgrade_checkpoint()
  Stopwatch clock;
  Index repeats = 0;
  std::int64_t draws = 0;
  std::map<std::int64_t, finetune::CurvePoint> curve;         // by count
  std::optional<WrittenDraw> shown;                           // the first repeat at the last count
  nlohmann::ordered_map<std::string, std::int64_t> warnings;  // with how many draws have each
};

/// A ReLU network takes all threads for each step. Linear repeats take one each.
Tally run_repeats(const FinetuneFile& file, const RunOptions& run, kernels::Backend& backend) {
  const finetune::Experiment& experiment = file.experiment;
  const bool relu = experiment.kind == finetune::NetworkKind::kRelu;
  const int threads = resolve_threads(run.threads);
  const auto workers = static_cast<int>(relu ? 1 : std::min<Index>(threads, experiment.repeats));
  require_memory(relu ? relu_repeat_bytes(experiment) : workers * linear_repeat_bytes(experiment),
                 "lower task.count, network.width or the dimension");
  // Some 40 figures a draw, and their copies in a checkpoint.
  require_memory(
      1000 * static_cast<double>(experiment.counts.size() *
                                 std::min<std::size_t>(experiment.repeats, Repeats::kMostKept)),
      "lower task.repeats, or give fewer values in task.count");
  const auto repeats = static_cast<double>(experiment.repeats);
  const Index round = workers * std::clamp<Index>(experiment.repeats / 32 / workers, 1, 16);
  Tally tally;
  Checkpoints* const checkpoints = checkpoints_of(run);
  const Resumable resumable(checkpoints, "repeats", [&](Archive& archive) { tally.keep(archive); });
  if (!tally.upgraded && !upgrade_checkpoint(file, *checkpoints)) tally = {};
  tally.upgraded = true;
  while (tally.repeats < experiment.repeats) {
    const std::uint64_t first = tally.repeats;
    const auto progress = [&](const std::string& stage, double share) {
      if (!run.progress) return;
      run.progress(repeats > 1 ? "repeats" : stage,
                   repeats > 1 ? static_cast<double>(first) / repeats : share);
    };
    if (repeats > 1) progress("", 0);
    // When this ends, so does whatever a checkpoint held of the repeat.
    const Resumable inside(checkpoints, "repeat", [](Archive& /*archive*/) {});
    if (workers == 1) {
      const finetune::Repeat repeat{{experiment.seed, first}, threads, progress, checkpoints};
      relu ? tally.add(experiment, run_relu(experiment, repeat, backend))
           : tally.add(experiment, run_linear(experiment, repeat));
      continue;
    }
    const auto count = static_cast<int>(std::min(round, experiment.repeats - tally.repeats));
    std::vector<std::vector<finetune::LinearResult>> results(count);
    parallel_for(count, workers, [&](int i) {
      results[i] = run_linear(experiment, {{experiment.seed, first + i}});
    });
    for (auto& repeat : results) tally.add(experiment, std::move(repeat));
  }
  return tally;
}

/// For each count, the result's own nesting with a summary in place of each number.
Json curve_json(const Tally& tally, bool same_rows, std::string& csv) {
  csv = "count,quantity,value,stderr,low,high,draws,median,median_low,median_high\n";
  Json points;
  for (const auto& [count, draws] : tally.curve) {
    Json& point = points.emplace_back(Json{{"count", count}});
    for (const finetune::Summary& summary : draws.summaries(tally.repeats, same_rows)) {
      Json& json = make_at(point, summary.name);
      json = {{"value", nullptr},       {"stderr", finite_json(summary.error)},
              {"low", nullptr},         {"high", nullptr},
              {"draws", summary.draws}, {"median", nullptr}};
      if (summary.mean) json.update(to_json(*summary.mean));
      if (summary.median) json["median"] = to_json(*summary.median);
      Json cells = {count, summary.name};
      for (const char* part :
           {"value", "stderr", "low", "high", "draws", "median.value", "median.low", "median.high"})
        cells.push_back(required(json, part));
      csv += csv_line(cells);
    }
  }
  return points;
}

FinishedRun run_finetune(Config config, const RunOptions& run) {
  const kernels::SerialBlas serial;
  if (config.root.contains("pairs")) return run_pairs(std::move(config), run);
  const FinetuneFile file = read_finetune_file(config);
  const finetune::Experiment& experiment = file.experiment;
  const bool relu = experiment.kind == finetune::NetworkKind::kRelu;
  const auto backend = relu ? backend_for(run) : cpu_backend_for(run);

  const auto tally = std::make_shared<Tally>(run_repeats(file, run, *backend));
  Json result = result_header();
  result.update({{"backend", backend->name()},
                 {"device", backend->device()},
                 {"precision", "double"},
                 {"seed", experiment.seed},
                 {"samples", experiment.held_out.count},
                 {"seconds", tally->clock.seconds()},
                 {"network", network_json(experiment)},
                 {"repeats", experiment.repeats}});
  if (!file.cutoffs.empty()) result["cutoff"] = file.cutoffs;
  result.update(tally->shown->result);
  std::string csv;
  if (tally->draws > 1)
    result["curve"] = curve_json(*tally, !experiment.held_out.distribution, csv);
  result["warnings"] = file.warnings;
  for (const auto& [warning, draws] : tally->warnings) {
    result["warnings"].push_back(
        draws == tally->draws ? warning
                              : fmt::format("in {} of {} draws, {}", draws, tally->draws, warning));
  }
  return {.result = std::move(result),
          .config = std::move(config),
          .files = [tally, csv](RunFolder& folder, const Json& /*result*/) {
            const WrittenDraw& shown = tally->shown.value();
            for (const auto& [name, matrix] : shown.matrices) folder.add_matrix(name, matrix);
            for (const auto& [name, vector] : shown.vectors) folder.add_vector(name, vector);
            folder.add_text("history.csv", shown.history);
            if (!csv.empty()) folder.add_text("curve.csv", csv);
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
