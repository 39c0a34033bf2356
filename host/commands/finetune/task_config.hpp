// [task] of a `finetune` file: the inputs, the teachers and the labels.
#pragma once

#include "host/config/config.hpp"
#include "host/finetune/held_out.hpp"
#include "host/finetune/task.hpp"

namespace warmstart {

struct TaskSettings {
  finetune::Task task;
  Index dim = 0;
  std::vector<Index> counts;  // ascending
  Index repeats = 1;
  bool normalize = false;                 // rows from any source get unit length
  std::map<std::string, double> cutoffs;  // of the teachers that were fitted, by name
  finetune::RowKeys source_rows;          // that task.source was fitted to
};

Keys task_keys();

/// The teachers and labels that the file gives; the caller knows which of them it needs.
TaskSettings read_task(Section table, Config& config, bool relu);

/// More inputs of the same task, one a row.
std::shared_ptr<const Matrix> read_more_inputs(Section& table, std::string_view key, Config& config,
                                               const TaskSettings& settings);

/// Losses and bounds take up to the eighth power of an entry, which must stay within float64.
void check_magnitude(const MatrixView& values, const std::string& key);

/// The constants of Theorem 4.2's g, from [theory].
void read_concentration(Section& theory, double& c, double& delta);

/// The least-squares teacher of these rows, at the table's `cutoff`, which joins
/// `settings.cutoffs`.
Vector fit_teacher(const finetune::Sample& sample, Section& table, const char* name,
                   TaskSettings& settings);

/// The share of the largest variance below which a fitted teacher drops a direction.
void check_cutoff(const Section& table, double cutoff);

}  // namespace warmstart
