#include "host/finetune/experiment.hpp"

#include "host/bad_input.hpp"

namespace warmstart::finetune {

void hold_out(Experiment& experiment, Index count) {
  OtherInputs& inputs = experiment.held_out;
  inputs.purpose = kernels::Purpose::kHeldOut;
  inputs.count = count;
  if (!experiment.task.own_covariance) {
    inputs.distribution = experiment.task.gaussian_inputs();
    return;
  }
  inputs.first_spare = experiment.counts.back() + experiment.pretraining.spare_rows();
  const Index spare = experiment.task.rows->rows() - inputs.first_spare;
  inputs.count = spare >= kFewestRiskRows ? std::min(count, spare) : 0;
}

void find_shared_rows(Experiment& experiment, const RowKeys& source_rows) {
  const Task& task = experiment.task;
  const OtherInputs& pretraining = experiment.pretraining;
  const auto& given = experiment.held_out.given;
  if (!given && !(task.samples_risk() && pretraining.given)) return;
  const RowKeys held_out = row_keys(given ? *given : *task.rows);
  // A saved run keeps that teacher, and not its rows, so it could not leave them out again.
  if (experiment.held_out.labels && share_rows(held_out, source_rows)) {
    throw bad_input(
        "task.source is fitted to rows of task.held_out; hold out other rows, or pretrain on "
        "these as pretrain.inputs, which leaves them out of the test");
  }
  RowKeys trained = given && task.rows ? row_keys(*task.rows) : RowKeys();
  if (pretraining.given) trained = row_keys(pretraining.given->topRows(pretraining.count), trained);
  experiment.shares_rows = share_rows(held_out, trained);
}

}  // namespace warmstart::finetune
