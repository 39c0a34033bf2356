// `finetune`: linear, deep linear or ReLU fine-tuning beside its theory.
#pragma once

#include "host/view/parts.hpp"
#include "host/view/terminal.hpp"

namespace warmstart {

Command finetune_command();

/// A `finetune` file with [pairs].
Keys pairs_keys();
FinishedRun run_pairs(Config config, const RunOptions& run);

namespace view {

const View& finetune_view();
std::string finetune_summary(const Json& result);

/// A sentence if fine-tuning is clearly worse than the untuned network, at the largest count.
std::string finetune_harm(const Json& result);

void finetune_sweep(const Json& points, const Keys& keys, Page& page);
std::string finetune_sweep_note(const Json& points);

// These two also take a point of a sweep that failed.
inline bool is_relu(const Json& result) { return optional(result, "network.kind") == "relu"; }
inline bool is_repeated(const Json& result) { return number(optional(result, "repeats")) > 1; }

/// The figures at the largest count: the summaries over the repeats, or the one draw.
inline const Json& last_point(const Json& result, const std::string& /*name*/ = "") {
  return is_repeated(result) && result.contains("curve") ? result["curve"].back() : result;
}

/// Adds a column with the figure of that name in each of the `entries`.
void add_column(Table& table, const std::string& label, const Json& entries,
                const std::string& name);

/// A row for each of the `tables` in a result of [pairs].
Table pairs_table(const Json& tables);

/// The names of measures, such as "risk", in the three runs of a result.
std::vector<std::string> in_every_run(const std::vector<std::string>& measures);

/// What is shown of a learning curve: means, or medians if the mean of any of the named figures
/// has no upper end at some count.
struct Centres {
  Centres(const Json& curve, const std::vector<std::string>& names);

  /// That curve or a part of it, with just the centre's `value`, `low` and `high` for each figure.
  [[nodiscard]] Json of(Json part) const;

  [[nodiscard]] const char* word() const { return medians ? "median" : "mean"; }

  bool medians = false;
};

}  // namespace view
}  // namespace warmstart
