// Real labels, and how well a network predicts those that it never saw.
#pragma once

#include "host/config/config.hpp"
#include "host/config/json.hpp"

namespace warmstart {

/// One for each of the `rows` of the table's key `inputs`. With `classes = [a, b]` in the table, a
/// becomes +1 and b becomes -1.
Vector read_labels(Section& table, const char* key, const char* inputs, Index rows, Config& config);

/// If the table's key `inputs` picks two classes of a labelled file, its missing `key` becomes
/// those rows' labels.
void default_to_file_labels(Section& table, const char* key, const char* inputs);

/// The mean of one value for each held-out row as `name`, and `name_stderr`. Null without rows.
Json mean_over_rows(const std::string& name, const Vector& values);

struct HeldOutLabels {
  /// `training` are the labels of the task's own inputs, or empty.
  HeldOutLabels(Vector labels, const Vector& training);

  /// `test_error` and `accuracy` of a network's outputs over these rows, with standard errors.
  [[nodiscard]] Json scores(const Vector& outputs, const std::vector<Index>& rows) const;

  Vector values;
  std::optional<double> threshold;  // halfway between the labels, if they take just two values
};

}  // namespace warmstart
