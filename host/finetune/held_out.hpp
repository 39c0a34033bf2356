// How well a network does on inputs that it was not trained on.
#pragma once

#include "host/finetune/task.hpp"

namespace warmstart::finetune {

/// A mean over held-out rows, which has no value without rows, or an exact figure.
struct Score {
  std::optional<double> value = {};
  std::optional<double> error = {};       // the standard error over the rows
  std::optional<double> tail = {};        // a, if P(value > x) over the draws falls slowly, as x^-a
  std::optional<double> over_noise = {};  // the exact mean over the labels' noise, if it is known
};

Score mean_over_rows(const Vector& values);

/// What every trained network, and every limit of training, is measured by.
struct Scores {
  Score risk = {}, test_error = {}, accuracy = {};
  double loss = 0;  // on the training sample
};

/// Sets the test error and the accuracy of a network's `outputs` at these places in `held_out`.
void score_labels(const OtherInputs& held_out, const Vector& outputs,
                  const std::vector<Index>& places, Scores& scores);

/// A hash of each row.
using RowKeys = std::vector<std::uint64_t>;

/// Those of `x`, after the earlier `keys`.
RowKeys row_keys(const MatrixView& x, RowKeys keys = {});

/// Whether the two have more rows in common than chance explains. Independent draws of discrete
/// inputs match each other as often as held-out rows match among themselves.
bool share_rows(const RowKeys& held_out, RowKeys trained);

/// Removes the `places` in `held_out` whose rows are in the sample or in `pretraining`.
void drop_trained(std::vector<Index>& places, const Matrix& held_out, const Sample& sample,
                  const Matrix& pretraining);

}  // namespace warmstart::finetune
