// A key whose value is a matrix: a list of rows, a path, or a table that picks rows of a file.
#pragma once

#include "host/config/config.hpp"
#include "host/io/array.hpp"
#include "host/numerics/linalg.hpp"

namespace warmstart {

/// Whether the key holds one of those forms. One of its declared words is not a path.
bool holds_matrix(const Section& section, std::string_view key);

/// A flat list or a one-dimensional array becomes a column. Every entry is finite. A matrix
/// from a file also joins `config.inputs`.
std::shared_ptr<const Matrix> read_matrix(Section& section, std::string_view key, Config& config);

/// The same for one row or one column.
Vector read_vector(Section& section, std::string_view key, Config& config);

/// The table's `held_out`, which is of use only on the training rows' scale and about their origin.
/// So it takes the `divide` and the centre of the table's key `training`, unless it gives its own.
std::shared_ptr<const Matrix> read_held_out_like(Section& table, const char* training,
                                                 Config& config);

/// Matrices of one shape, each under the last: from a list of them, a file with three axes, or one
/// matrix that has all their rows.
struct Stack {
  std::shared_ptr<const Matrix> rows;
  Index rows_each;  // 0 if they came as one matrix
};
Stack read_stack(Section& section, std::string_view key, Config& config);

/// A file of rows and a file with a label for each: the table's `key`, labels, classes and divide.
class LabelledFile {
 public:
  LabelledFile(Section& table, std::string_view key, Config& config);

  /// The table's classes in their order, or else every label, ascending.
  [[nodiscard]] const std::vector<double>& classes() const { return classes_; }

  /// Of the rows that have one of these labels.
  [[nodiscard]] Matrix rows(const std::vector<double>& classes) const;
  [[nodiscard]] Vector labels(const std::vector<double>& classes) const;

 private:
  [[nodiscard]] std::vector<Index> places(std::vector<double> classes) const;

  std::string key_;
  std::string file_;
  double divisor_;
  io::Array array_;
  Vector labels_;
  std::vector<double> classes_;
};

}  // namespace warmstart
