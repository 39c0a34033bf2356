// A `finetune` file with [pairs]: every two-class task of a data set fine-tuned from every other.
#include "host/finetune/pairs.hpp"
#include "host/commands/finetune/command.hpp"
#include "host/commands/finetune/config.hpp"
#include "host/run/paths.hpp"
#include "host/runtime/backends.hpp"
#include "host/runtime/machine.hpp"

namespace warmstart {
namespace {

using finetune::PairsProtocol;
using finetune::PairsTable;

/// Also gives the label of each class.
PairsProtocol read_protocol(Config& config, std::vector<double>& labels) {
  Section root(config.root, "", pairs_keys());
  Section table = root.child("pairs");
  Section theory = root.child("theory");
  PairsProtocol protocol;
  table.ensure("cutoff", 1e-3);
  table.ensure("count", toml::array{10, 20, 30});
  protocol.cutoffs = table.numbers("cutoff");
  for (const double cutoff : protocol.cutoffs) check_cutoff(table, cutoff);
  protocol.counts = table.sizes("count");
  protocol.repeats = table.size("repeats", 20);
  protocol.seed = root.child("estimate").whole("seed", 0);
  protocol.concentration = read_concentration(theory);

  const LabelledFile file(table, "file", config);
  labels = file.classes();
  if (labels.size() < 4 || labels.size() > 32) {
    throw bad_input("the data have {} classes; give from 4 to 32 in pairs.classes", labels.size());
  }
  std::vector<Index> sizes;
  for (const double label : labels) {
    protocol.classes.push_back(file.rows({label}));
    sizes.push_back(protocol.classes.back().rows());
  }
  std::ranges::sort(sizes);
  if (protocol.counts.back() >= sizes[0] + sizes[1]) {
    throw table.wrong("count", fmt::format("fewer than {}, the rows of the two smallest classes, "
                                           "so that some are left to measure the risk",
                                           sizes[0] + sizes[1]));
  }
  const Index dim = protocol.classes[0].cols();
  table.ensure("ranks", dim < 10 ? toml::array{std::min<Index>(2, dim)} : toml::array{2, 10});
  protocol.ranks = table.sizes("ranks");
  if (protocol.ranks.back() > dim)
    throw table.wrong("ranks", fmt::format("ranks up to the dimension, {}", dim));
  const double tasks = static_cast<double>(labels.size() * (labels.size() - 1)) / 2;
  require_memory(8 * (tasks + 48) * std::pow(dim, 2) +
                     16 * tasks * tasks * static_cast<double>(protocol.repeats) *
                         static_cast<double>(protocol.cutoffs.size() * protocol.counts.size() *
                                             (4 + 2 * protocol.ranks.size())),
                 "take fewer pairs.classes or pairs.repeats");
  pin_paths(config, pairs_keys());  // the data set is too large to copy into the run
  return protocol;
}

Json table_json(const PairsTable& table, const std::vector<std::string>& columns) {
  Json json = {{"cutoff", table.cutoff},
               {"count", table.count},
               {"pairs", table.pairs.size()},
               {"teacher_norm", table.teacher_norm},
               {"beats_scratch", table.beats_scratch},
               {"beats_scratch_sharing", table.beats_scratch_sharing}};
  for (std::size_t i = 0; i < table.correlations.size(); ++i) {
    const std::string& name = columns[finetune::kDistance + i];
    const finetune::Jackknifed& squared = table.correlations[i];
    json["r_squared"][name] = {{"value", finite_json(squared.value)},
                               {"stderr", to_json(squared.error)},
                               {"low", to_json(squared.low)},
                               {"high", to_json(squared.high)}};
    json["median_ratio"][name] = finite_json(table.median_ratios[i]);
  }
  return json;
}

std::string pairs_csv(const std::vector<PairsTable>& tables,
                      const std::vector<std::string>& columns, const std::vector<double>& labels) {
  std::string text =
      "cutoff,count,source_plus,source_minus,target_plus,target_minus," + csv_line(columns);
  for (const PairsTable& table : tables) {
    for (Index i = 0; i < table.means.rows(); ++i) {
      const auto& [source, target] = table.pairs[i];
      Json cells = {table.cutoff,      table.count,       labels[source[0]],
                    labels[source[1]], labels[target[0]], labels[target[1]]};
      for (const double mean : table.means.row(i)) cells.push_back(finite_json(mean));
      text += csv_line(cells);
    }
  }
  return text;
}

}  // namespace

Keys pairs_keys() {
  using key::whole;
  return {key::table("pairs", key::with_file_keys({key::file("file"), "cutoff", whole("count"),
                                                   whole("ranks"), whole("repeats")})),
          key::table("theory", {"c", "delta"}), key::table("estimate", {whole("seed")})};
}

FinishedRun run_pairs(Config config, const RunOptions& run) {
  std::vector<double> labels;
  const PairsProtocol protocol = read_protocol(config, labels);
  const auto backend = cpu_backend_for(run);
  const Stopwatch clock;
  const std::vector<PairsTable> tables =
      compare_pairs(protocol, resolve_threads(run.threads), [&](double share) {
        if (run.progress) run.progress("pairs of tasks", share);
      });
  const std::vector<std::string> columns = finetune::pair_columns(protocol.ranks);
  Json result = result_header();
  result.update({{"backend", backend->name()},
                 {"device", backend->device()},
                 {"precision", "double"},
                 {"seed", protocol.seed},
                 {"seconds", clock.seconds()},
                 {"repeats", protocol.repeats}});
  for (const PairsTable& table : tables) result["tables"].push_back(table_json(table, columns));
  result["warnings"] = Json::array();
  if (std::ranges::any_of(tables, [](const PairsTable& table) { return table.means.hasNaN(); })) {
    result["warnings"].push_back(
        "some task varies in fewer directions than a rank, so that bound is null; lower "
        "pairs.ranks");
  }
  return {.result = std::move(result),
          .config = std::move(config),
          .files = [text = pairs_csv(tables, columns, labels)](RunFolder& folder,
                                                               const Json& /*result*/) {
            folder.add_text("pairs.csv", text);
          }};
}

}  // namespace warmstart
