// A `finetune` file, read into an experiment.
#pragma once

#include "host/bad_input.hpp"
#include "host/config/matrix_config.hpp"
#include "host/finetune/experiment.hpp"

namespace warmstart {
namespace finetune {
inline Names names_of(NetworkKind /*tag*/) { return {"linear", "deep-linear", "relu"}; }
inline Names names_of(Init /*tag*/) { return {"balanced", "gaussian"}; }
inline Names names_of(Dynamics /*tag*/) { return {"auto", "layers", "recursion", "flow"}; }
}  // namespace finetune

Keys finetune_keys();

/// Whether these settings, not yet read, were saved by a release that had no words for
/// pretrain.inputs, or belong to its checkpoint.
bool from_earlier_release(const Config& config);

struct FinetuneFile {
  /// A warning, not an error, so that one file serves for several kinds of network.
  void ignore(const Section& table, const Names& keys, const std::string& reason);

  Config& config;
  bool earlier_release = from_earlier_release(config);
  Section root{config.root, "", finetune_keys()};
  Section task = root.child("task"), network = root.child("network");
  Section descent = root.child("descent"), pretrain = root.child("pretrain");
  Section theory = root.child("theory"), estimate = root.child("estimate");

  finetune::Experiment experiment = {};
  bool normalize = false;                      // rows from any source get unit length
  std::map<std::string, double> cutoffs = {};  // of the teachers that were fitted, by name
  finetune::RowKeys source_rows = {};          // that task.source was fitted to
  std::vector<std::string> warnings = {};
};

FinetuneFile read_finetune_file(Config& config);

/// Makes the restored checkpoint of an earlier release one of ours. Returns false, and drops it, if
/// that release gave other figures for this file.
bool upgrade_checkpoint(const FinetuneFile& file, Checkpoints& checkpoints);

/// The inputs, and the teachers that the file gives.
void read_task(FinetuneFile& file);

/// The labels that the file gives, with the inputs that they belong to.
void read_all_labels(FinetuneFile& file);

void read_pretraining_inputs(FinetuneFile& file);
void read_held_out(FinetuneFile& file);
finetune::Concentration read_concentration(Section& theory);

/// One sample a row, of the task's dimension once that is known.
std::shared_ptr<const Matrix> read_rows(FinetuneFile& file, Section& table, std::string_view key);

/// The least-squares teacher of these rows, at the table's `cutoff`.
Vector fit_teacher(FinetuneFile& file, Section& table, const char* name,
                   const finetune::Sample& sample);

/// The share of the largest variance below which a fitted teacher drops a direction.
void check_cutoff(const Section& table, double cutoff);

/// Losses and bounds take up to the eighth power of an entry, which must stay within float64.
inline constexpr double kSmallestEntry = 1e-30, kLargestEntry = 1e30;
void check_magnitude(const MatrixView& values, const std::string& key);

/// With `classes = [a, b]` in the table, a becomes +1 and b becomes -1.
Vector as_two_classes(const Section& table, std::string_view key, Vector labels);

}  // namespace warmstart
